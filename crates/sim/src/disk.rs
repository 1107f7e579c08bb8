//! One file that all ranks see, on a disk that is slow, moves bytes in parts, and can fail.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use muster_engine::{Buffer, Process};
use muster_io::{Direction, FileSystem, Job, Kind, OpenFlags, Storage};

use crate::Rank;
use crate::network::lock;

/// A read or a write that the disk was asked for.
#[derive(Clone, Debug)]
pub struct Call {
    pub process: Process,
    pub direction: Direction,
    pub range: Range<u64>,
    /// The process had taken a revocation or the news of a death off the network by then.
    pub after_stop: bool,
}

/// What befalls the first call of a process that touches an offset from `offset` on.
#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    pub process: Process,
    pub offset: u64,
    /// `None` kills the process.
    pub error: Option<io::ErrorKind>,
}

pub struct Platter {
    pub bytes: Vec<u8>,
    pub kind: Kind,
    pub lustre_layout: Option<Vec<u8>>,
    /// The most bytes that one call moves.
    pub longest_call: usize,
    pub mishap: Option<Mishap>,
    pub calls: Vec<Call>,
}

#[derive(Clone)]
pub struct Disk(Arc<Mutex<Platter>>);

impl Disk {
    pub fn holding(bytes: Vec<u8>) -> Self {
        let (lustre_layout, mishap, calls) = Default::default();
        let (kind, longest_call) = (Kind::Plain, usize::MAX);
        Self(Arc::new(Mutex::new(Platter {
            bytes,
            kind,
            lustre_layout,
            longest_call,
            mishap,
            calls,
        })))
    }

    pub fn platter(&self) -> MutexGuard<'_, Platter> {
        lock(&self.0)
    }

    /// The disk as one rank has it. Every name is that of its one file.
    pub fn mounted_by(&self, rank: &Rank) -> Arc<dyn FileSystem> {
        Arc::new(Mount { disk: self.clone(), rank: rank.clone() })
    }
}

#[derive(Clone)]
struct Mount {
    disk: Disk,
    rank: Rank,
}

impl Mount {
    /// The range that a call may move.
    fn begin(&self, direction: Direction, offset: u64, len: usize) -> io::Result<Range<usize>> {
        let (process, mut platter) = (self.rank.process, self.disk.platter());
        let range = offset..offset + len.min(platter.longest_call) as u64;
        let (after_stop, is_dead) = {
            let network = lock(&self.rank.world.network);
            (network.stopped[process.index()], network.dead[process.index()])
        };
        if is_dead {
            return Err(io::ErrorKind::Other.into());
        }
        platter.calls.push(Call { process, direction, range: range.clone(), after_stop });
        match platter.mishap.take_if(|it| it.process == process && it.offset < range.end) {
            None => Ok(range.start as usize..range.end as usize),
            Some(Mishap { error: Some(kind), .. }) => Err(kind.into()),
            Some(_) => {
                self.rank.exit();
                Err(io::ErrorKind::Other.into())
            }
        }
    }
}

impl FileSystem for Mount {
    fn kind(&self, _path: &Path) -> Kind {
        self.disk.platter().kind
    }

    fn open(&self, _path: &Path, _flags: OpenFlags) -> io::Result<Box<dyn Storage>> {
        Ok(Box::new(self.clone()))
    }

    fn delete(&self, _path: &Path) -> io::Result<()> {
        self.set_size(0)
    }

    fn host_name(&self) -> String {
        format!("h{}", self.rank.engine.host())
    }
}

impl Storage for Mount {
    fn read_at(&self, offset: u64, bytes: &Buffer) -> io::Result<usize> {
        let (range, platter) =
            (self.begin(Direction::Read, offset, bytes.size())?, self.disk.platter());
        let found =
            platter.bytes.get(range.start..range.end.min(platter.bytes.len())).unwrap_or_default();
        bytes.write(found);
        Ok(found.len())
    }

    fn write_at(&self, offset: u64, bytes: &Buffer) -> io::Result<usize> {
        let range = self.begin(Direction::Write, offset, bytes.size())?;
        self.allocate(range.end as u64)?;
        bytes.items(0..range.len()).read(&mut self.disk.platter().bytes[range.clone()]);
        Ok(range.len())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.platter().bytes.len() as u64)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.disk.platter().bytes.resize(size as usize, 0);
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.set_size(size.max(self.size()?))
    }

    /// Nothing is cached.
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// A job runs in one step, so it is alone anyway.
    fn lock(&self, _range: Range<u64>, _exclusive: bool) -> io::Result<()> {
        Ok(())
    }

    fn unlock(&self, _range: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn lustre_layout(&self) -> Option<Vec<u8>> {
        self.disk.platter().lustre_layout.clone()
    }

    fn run(&self, job: Job) {
        let rank = self.rank.clone();
        let later = self.rank.spawn(async move {
            rank.pause(300).await;
            job();
        });
        self.rank.engine.release(later).expect("it was just made");
    }
}

//! One rank's opening of a file: whole reads and writes, with errors that say what failed.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_engine::{Buffer, Comm, Engine, RequestId};
use parking_lot::Mutex;

use crate::{Direction, Error, Kind, Result, Storage};

/// The most that one system call moves, so that a stop notice is heeded soon.
const LONGEST_CALL: usize = 16 << 20;

pub(crate) fn failure(
    rank: usize,
    cause: io::Error,
    doing: impl Into<String>,
    path: &Path,
) -> Error {
    Error::System { rank, cause: cause.into(), doing: doing.into(), path: path.to_owned() }
}

/// The communicator of the collective call that a read or a write is for, if there is one.
pub(crate) type Stop<'a> = Option<&'a Comm>;

pub(crate) struct Disk {
    pub storage: Box<dyn Storage>,
    pub path: PathBuf,
    pub kind: Kind,
    rank: usize,
    is_readable: bool,
    /// Something has changed since the last sync.
    dirty: AtomicBool,
    /// The storage's locks do not keep this process's own threads apart.
    locker: Mutex<()>,
}

impl Disk {
    pub fn new(
        storage: Box<dyn Storage>,
        path: PathBuf,
        kind: Kind,
        rank: usize,
        is_readable: bool,
    ) -> Self {
        Self {
            storage,
            path,
            kind,
            rank,
            is_readable,
            dirty: false.into(),
            locker: Mutex::default(),
        }
    }

    pub fn failure(&self, cause: io::Error, doing: impl Into<String>) -> Error {
        failure(self.rank, cause, doing, &self.path)
    }

    /// Moves all of `bytes`, or as many as a read finds.
    pub fn transfer(
        &self,
        direction: Direction,
        offset: u64,
        bytes: &Buffer,
        stop: Stop,
    ) -> Result<usize> {
        let mut done = 0;
        while done < bytes.size() {
            if stop.is_some_and(Comm::is_stopped) {
                return Err(muster_engine::Error::Revoked.into());
            }
            let (at, part) =
                (offset + done as u64, bytes.items(done..bytes.size().min(done + LONGEST_CALL)));
            let (moved, doing) = match direction {
                Direction::Read => (self.storage.read_at(at, &part), "reading"),
                Direction::Write => {
                    let moved = self.storage.write_at(at, &part);
                    self.dirty.store(true, Ordering::Release);
                    let stuck = || io::Error::from(io::ErrorKind::WriteZero);
                    (moved.and_then(|len| if len > 0 { Ok(len) } else { Err(stuck()) }), "writing")
                }
            };
            match moved
                .map_err(|cause| self.failure(cause, format!("{doing} at offset {at} of")))?
            {
                0 => break,
                len => done += len,
            }
        }
        Ok(done)
    }

    /// Runs `work` under a lock on `range`, if atomic mode or the file system demands one.
    pub fn guarded<R>(
        &self,
        range: Range<u64>,
        direction: Direction,
        atomic: bool,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if range.is_empty() || !atomic && self.kind != Kind::Nfs {
            return work();
        }
        let _alone = self.locker.lock();
        let failure =
            |cause| self.failure(cause, format!("locking from offset {} of", range.start));
        // Only a file that is open for reading can have a shared lock.
        let exclusive = direction == Direction::Write || !self.is_readable;
        self.storage.lock(range.clone(), exclusive).map_err(failure)?;
        let (result, unlocked) = (work(), self.storage.unlock(range.clone()));
        result.and_then(|value| unlocked.map(|()| value).map_err(failure))
    }

    pub fn size(&self) -> Result<u64> {
        // An NFS client asks the server again only under a lock.
        self.guarded(0..1, Direction::Read, false, || {
            self.storage.size().map_err(|cause| self.failure(cause, "finding the size of"))
        })
    }

    pub fn resize(&self, size: u64, resize: fn(&dyn Storage, u64) -> io::Result<()>) -> Result {
        self.dirty.store(true, Ordering::Release);
        resize(&*self.storage, size)
            .map_err(|cause| self.failure(cause, format!("making {size} bytes of")))
    }

    pub fn sync(&self) -> Result {
        match self.dirty.swap(false, Ordering::AcqRel) {
            true => self.storage.sync().map_err(|cause| self.failure(cause, "syncing")),
            false => Ok(()),
        }
    }

    /// Starts `work` beside the caller, or else does it `here`.
    pub fn start<R: Send + 'static>(
        self: &Arc<Self>,
        engine: &Arc<Engine>,
        here: bool,
        work: impl FnOnce(&Self) -> Result<R> + Send + 'static,
    ) -> Result<Errand<R>> {
        let errand = Errand { id: engine.start_errand()?, result: Arc::default() };
        let (id, result) = (errand.id, Arc::clone(&errand.result));
        let (disk, engine) = (Arc::clone(self), Arc::clone(engine));
        let job = move || {
            *result.lock() = Some(work(&disk));
            // A close that follows must be what closes the file.
            drop(disk);
            engine.complete_from_outside(id);
        };
        if here {
            job()
        } else {
            self.storage.run(Box::new(job))
        }
        Ok(errand)
    }
}

/// Work that the disk's own thread does. The memory that it uses must be kept until it has ended.
#[must_use]
pub(crate) struct Errand<R> {
    id: RequestId,
    result: Arc<Mutex<Option<Result<R>>>>,
}

impl<R> Errand<R> {
    pub async fn end(self, engine: &Engine) -> Result<R> {
        engine.join(self.id).await?;
        self.result.lock().take().expect("the result comes before the completion")
    }
}

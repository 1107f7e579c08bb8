//! Which stream goes where, and with what label.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::sink::Sink;
use super::{Label, OutputOptions};
use crate::Error;

/// One rank's standard output or standard error.
pub struct Route {
    /// `None` until the rank starts, and after the stream's end.
    pub pipe: Option<PipeReader>,
    pub label: Vec<u8>,
    pub sink: usize,
    /// A file of this stream's own, which gets it unlabelled.
    pub copy: Option<usize>,
}

pub struct Routes {
    /// Standard output and standard error of rank 0, then of rank 1, and so on. Last, our own.
    pub(super) routes: Vec<Route>,
    pub(super) sinks: Vec<Sink>,
    pub(super) own_stderr: usize,
    pub(super) timestamps: bool,
    /// Sinks by device and inode. Two names for one file must share one notion of the open line.
    known: HashMap<(u64, u64), usize>,
}

impl Routes {
    /// Opens all destinations, so that a bad one is found before any rank starts.
    pub fn open(options: &OutputOptions, ranks: usize, host: &str) -> Result<Self, Error> {
        let timestamps = options.timestamps;
        let mut all = Self {
            routes: Vec::new(),
            sinks: Vec::new(),
            own_stderr: 0,
            timestamps,
            known: HashMap::new(),
        };
        let own_stdout = all.add("standard output", io::stdout().as_fd().try_clone_to_owned())?;
        all.own_stderr = all.add("standard error", io::stderr().as_fd().try_clone_to_owned())?;
        for rank in 0..ranks {
            for (name, files, own) in [
                ("stdout", &options.stdout_files, own_stdout),
                ("stderr", &options.stderr_files, all.own_stderr),
            ] {
                let sink = match files {
                    Some(pattern) => all.add_file(pattern.expand(rank, host).as_ref())?,
                    None => own,
                };
                let mut copy = None;
                if let Some(top) = &options.copy_directory {
                    let directory = top.join(format!("1/rank.{rank}"));
                    fs::create_dir_all(&directory)
                        .map_err(Error::system(format!("make {}", directory.display())))?;
                    copy = Some(all.add_file(&directory.join(name))?);
                }
                let label = match &options.label {
                    Label::None => Vec::new(),
                    Label::Pattern(pattern) => pattern.expand(rank, host).into_vec(),
                    Label::Tag => format!("[1,{rank}]<{name}>: ").into_bytes(),
                };
                all.routes.push(Route { pipe: None, label, sink, copy });
            }
        }
        Ok(all)
    }

    pub fn connect(&mut self, rank: usize, stdout: PipeReader, stderr: Option<PipeReader>) {
        self.routes[2 * rank].pipe = Some(stdout);
        self.routes[2 * rank + 1].pipe = stderr;
    }

    /// Adds a last stream, for what mpiexec itself says while the job runs.
    pub(super) fn connect_own(&mut self, pipe: PipeReader) {
        self.routes.push(Route {
            pipe: Some(pipe),
            label: Vec::new(),
            sink: self.own_stderr,
            copy: None,
        });
    }

    fn add_file(&mut self, path: &Path) -> Result<usize, Error> {
        self.add(&path.display().to_string(), File::create(path).map(OwnedFd::from))
    }

    fn add(&mut self, name: &str, opened: io::Result<OwnedFd>) -> Result<usize, Error> {
        let identified = opened.and_then(|fd| Ok((rustix::fs::fstat(&fd)?, fd)));
        let (stat, fd) = identified.map_err(Error::system(format!("write to {name}")))?;
        Ok(*self.known.entry((stat.st_dev, stat.st_ino)).or_insert_with(|| {
            self.sinks.push(Sink::new(name.to_owned(), fd));
            self.sinks.len() - 1
        }))
    }
}

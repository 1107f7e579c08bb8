//! Which stream goes where, and with what label.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::SystemTime;

use super::sink::Sink;
use super::{Label, OutputOptions};
use crate::processes::Exit;
use crate::{Error, own_line};

/// One rank's standard output or standard error.
pub struct Route {
    /// `None` until the rank starts, and after the stream's end.
    pub pipe: Option<PipeReader>,
    pub label: Vec<u8>,
    pub sink: usize,
    /// A file of this stream's own, which gets it unlabelled.
    pub copy: Option<usize>,
}

#[derive(Default)]
pub struct Routes {
    /// Standard output and standard error of rank 0, then of rank 1, and so on. Then those of
    /// the jobs that are spawned on each host. Last, our own.
    pub(super) routes: Vec<Route>,
    pub(super) sinks: Vec<Sink>,
    own_stderr: usize,
    timestamps: bool,
    /// About destinations that have failed. They are said last.
    complaints: String,
    /// Sinks by device and inode. Two names for one file must share one notion of the open line.
    known: HashMap<(u64, u64), usize>,
}

impl Routes {
    /// Opens all destinations, so that a bad one is found before any rank starts. `hosts` has each
    /// rank's, and `daemons` each host once.
    pub fn open(options: &OutputOptions, hosts: &[&str], daemons: &[&str]) -> Result<Self, Error> {
        let mut all = Self { timestamps: options.timestamps, ..Self::default() };
        let own_stdout = all.add("standard output", io::stdout().as_fd().try_clone_to_owned())?;
        all.own_stderr = all.add("standard error", io::stderr().as_fd().try_clone_to_owned())?;
        all.sinks.iter_mut().for_each(|sink| sink.is_shared = options.is_spawned);
        let streams = [
            ("stdout", &options.stdout_files, own_stdout),
            ("stderr", &options.stderr_files, all.own_stderr),
        ];
        let job = 1 + u8::from(options.is_spawned);
        for (rank, host) in hosts.iter().enumerate() {
            for (name, files, own) in streams {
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
                    Label::Tag => format!("[{job},{rank}]<{name}>: ").into_bytes(),
                };
                all.routes.push(Route { pipe: None, label, sink, copy });
            }
        }
        for host in daemons {
            for (_, files, own) in streams {
                // A spawned job labels its own lines. Its ranks have no files of their own.
                let file = files.as_ref().filter(|it| it.expand(0, host) == it.expand(1, host));
                let sink = file.map_or(Ok(own), |it| all.add_file(it.expand(0, host).as_ref()))?;
                all.routes.push(Route { pipe: None, label: Vec::new(), sink, copy: None });
            }
        }
        Ok(all)
    }

    /// Sends all output of a host's ranks, and of the jobs that they spawn, to the head.
    pub fn relay(ranks: usize, socket: TcpStream) -> Result<Self, Error> {
        let mut all = Self::default();
        // One for each kind of stream, so that a prompt on one does not hold up the other.
        for socket in [socket.try_clone().map_err(Error::system("copy a socket"))?, socket] {
            let mut sink = Sink::new("mpiexec".to_owned(), socket.into());
            sink.is_relay = true;
            all.sinks.push(sink);
        }
        let route = |index| Route { pipe: None, label: Vec::new(), sink: index % 2, copy: None };
        all.routes.extend((0..2 * (ranks + 1)).map(route));
        Ok(all)
    }

    /// Writes a stream's text with its label. This and the next two return the status with which
    /// the job is to end, if the destination fails.
    pub(super) fn write(&mut self, index: usize, text: &[u8]) -> Option<u8> {
        let route = &self.routes[index];
        let mut label = if self.timestamps { timestamp().into_bytes() } else { Vec::new() };
        label.extend_from_slice(&route.label);
        let result = self.sinks[route.sink].put(index, &label, text);
        self.check(route.sink, result)
    }

    pub(super) fn copy(&mut self, index: usize, text: &[u8]) -> Option<u8> {
        let sink = self.routes[index].copy?;
        let result = self.sinks[sink].put(index, &[], text);
        self.check(sink, result)
    }

    pub(super) fn write_own(&mut self, lines: &str) -> Option<u8> {
        let result = self.sinks[self.own_stderr].put_own(lines);
        self.check(self.own_stderr, result)
    }

    pub(super) fn conclude(mut self, last_words: &str) {
        // With standard error closed there is nowhere left to complain.
        let _ = self.sinks[self.own_stderr].put_own(&(self.complaints + last_words));
    }

    fn check(&mut self, sink: usize, result: io::Result<()>) -> Option<u8> {
        let error = result.err()?;
        // A reader that has seen enough, like `head`, ends a pipeline silently.
        if error.kind() == io::ErrorKind::BrokenPipe {
            return Some(Exit::Signal(libc::SIGPIPE).status());
        }
        let name = &self.sinks[sink].name;
        self.complaints += &own_line(&format_args!("cannot write to {name}: {error}"));
        Some(1)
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

fn timestamp() -> String {
    format!("[{}] ", humantime::format_rfc3339_millis(SystemTime::now()))
}

//! Spawning: each spawn is a job with an `mpiexec` of its own.
//!
//! The root's daemon starts that `mpiexec`, or the root itself if it has none. Its standard input
//! is a [`Channel`] from its starter, on which comes one [`Start`]. That brings a stream socket
//! from the root, on which the two trade [`Note`]s.

mod note;

use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use muster_transport::abroad::Key;
use muster_transport::net::{Uninherited, above_stdio};
pub use note::{Note, Order, Program, pack, unpack};
use rustix::net::SocketType;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Membership;
use crate::wire::{self, Channel, Message, Request, first_word};

/// Makes `mpiexec` that of a spawn.
pub const FLAG: &str = "--muster-spawn";

/// Comes with the root's socket and one more descriptor.
#[derive(Debug, PartialEq, Eq)]
pub enum Start {
    /// That is a file with what the new job inherits.
    ByDaemon,
    /// That is the root's tether.
    ByRoot,
}

impl Message for Start {
    fn encode(&self) -> String {
        format!("{} {}", wire::VERSION, if *self == Self::ByRoot { "root" } else { "daemon" })
    }

    fn decode(text: &str) -> Option<Self> {
        [Self::ByDaemon, Self::ByRoot].into_iter().find(|start| start.encode() == text)
    }
}

/// What the end of a spawned job means for the job that spawned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It must end too, with this status. The cause has been printed.
    Fatal(u8),
    /// Some rank lived to its end.
    Survived(u8),
    /// Nothing: the spawn failed, or all ranks died where jobs outlive that.
    Void,
}

impl Message for Ending {
    fn encode(&self) -> String {
        match self {
            Self::Fatal(status) => format!("fatal {status}"),
            Self::Survived(status) => format!("survived {status}"),
            Self::Void => "void".to_owned(),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        match first_word(text) {
            ("fatal", status) => status.parse().ok().map(Self::Fatal),
            ("survived", status) => status.parse().ok().map(Self::Survived),
            (word, _) => (word == "void").then_some(Self::Void),
        }
    }
}

/// The key of the port at which the root waits for a world with this secret. The root has it from
/// that world's `mpiexec`, so it never crosses a network.
pub fn key(world_secret: &[u8; 32]) -> Key {
    let digest = Sha256::new().chain_update("parent").chain_update(world_secret).finalize();
    Key(u128::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes")))
}

/// A pipe that each `mpiexec` which this process has started watches. If it closes empty, this
/// process has died, and they end their jobs.
#[derive(Default)]
pub(crate) struct Tether(OnceLock<(PipeReader, Option<Uninherited>, PipeWriter)>);

impl Tether {
    fn end(&self) -> io::Result<&PipeReader> {
        if self.0.get().is_none() {
            let (reader, writer) = io::pipe()?;
            let (reader, writer) = (above_stdio(reader.into())?, above_stdio(writer.into())?);
            self.0
                .get_or_init(|| (reader.into(), Uninherited::mark(writer.as_fd()), writer.into()));
        }
        Ok(&self.0.wait().0)
    }

    pub fn release(&self) {
        // An empty pipe with a reader takes a byte.
        _ = self.0.get().map(|(.., writer)| (&*writer).write_all(&[0]));
    }
}

impl Membership {
    /// Has an `mpiexec` started for so many ranks, and gives the socket on which it awaits its
    /// [`Order`].
    pub fn start_mpiexec(&self, ranks: usize) -> io::Result<OwnedFd> {
        let (ours, theirs) = wire::socket_pair(SocketType::STREAM)?;
        if let Some(daemon) = self.daemon() {
            return daemon.send(&Request::Spawn(ranks), &[theirs.as_fd()]).map(|()| ours);
        }
        let ((starter, input), path) = (Channel::pair()?, own_mpiexec()?);
        starter.send(&Start::ByRoot, &[theirs.as_fd(), self.tether.end()?.as_fd()])?;
        let child = Command::new(&path).arg(FLAG).stdin(input.0).spawn();
        let explain = |cause| io::Error::other(format!("cannot run {}: {cause}", path.display()));
        // It forks and exits at once, so that the program has no child that it does not know of.
        // A program that collects all children itself may get there first.
        _ = child.map_err(explain)?.wait();
        Ok(ours)
    }
}

/// That of the install which this library was loaded from. A Rust program is its own.
fn own_mpiexec() -> io::Result<PathBuf> {
    let (maps, here) = (std::fs::read("/proc/self/maps")?, own_mpiexec as *const () as usize);
    let holds_this_code = |line: &&[u8]| {
        let text = String::from_utf8_lossy(line);
        let mut bounds = text.split(['-', ' ']).map_while(|it| usize::from_str_radix(it, 16).ok());
        bounds.next().zip(bounds.next()).is_some_and(|(start, end)| (start..end).contains(&here))
    };
    let line = maps.split(|&byte| byte == b'\n').find(holds_this_code).unwrap_or_default();
    let library = &line[line.iter().position(|&byte| byte == b'/').unwrap_or(line.len())..];
    let library = Path::new(OsStr::from_bytes(library));
    if std::env::current_exe().is_ok_and(|program| program == library) {
        return Ok(library.into());
    }
    let prefix = library.ancestors().nth(2);
    Ok(prefix.ok_or_else(|| io::Error::other("cannot find Muster's install"))?.join("bin/mpiexec"))
}

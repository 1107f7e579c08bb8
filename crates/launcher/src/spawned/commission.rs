//! A spawned job's connections to its root, and to whatever started its `mpiexec`.

use std::cell::Cell;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Instant;

use muster_bootstrap::spawn::{Ending, Note};
use muster_bootstrap::wire::{Channel, Request};

use crate::Error;
use crate::events::{Event, Watch, readable};
use crate::head::Head;

enum Starter {
    Daemon(Channel),
    /// With its tether.
    Root(OwnedFd),
}

#[derive(Clone)]
pub struct Commission(Rc<Inner>);

struct Inner {
    root: UnixStream,
    starter: Starter,
    is_committed: Cell<bool>,
    /// The root has nothing more to say.
    is_settled: Cell<bool>,
}

impl Commission {
    pub fn of_daemon(root: OwnedFd, daemon: Channel) -> Self {
        Self::new(root, Starter::Daemon(daemon))
    }

    pub fn of_root(root: OwnedFd, tether: OwnedFd) -> Self {
        Self::new(root, Starter::Root(tether))
    }

    fn new(root: OwnedFd, starter: Starter) -> Self {
        let (is_committed, is_settled) = Default::default();
        Self(Rc::new(Inner { root: root.into(), starter, is_committed, is_settled }))
    }

    pub fn daemon(&self) -> Option<&Channel> {
        match &self.0.starter {
            Starter::Daemon(channel) => Some(channel),
            Starter::Root(_) => None,
        }
    }

    pub fn is_committed(&self) -> bool {
        self.0.is_committed.get()
    }

    pub fn read(&self) -> Result<Note, Error> {
        let note = Note::read(|room| (&self.0.root).read_exact(room));
        note.map_err(Error::system("hear the root of the spawn"))
    }

    pub fn write(&self, note: &Note) {
        // If the root has gone, the next read shows it.
        let _ = (&self.0.root).write_all(&note.encode());
    }

    pub fn watch(&self) -> Option<Watch<'_>> {
        let fd = match &self.0.starter {
            _ if self.0.is_settled.get() => return None,
            _ if !self.is_committed() => self.0.root.as_fd(),
            Starter::Root(tether) => tether.as_fd(),
            Starter::Daemon(_) => return None,
        };
        Some(readable(Event::Root, fd))
    }

    /// Acts on what [`Self::watch`] has found.
    pub fn hear(&self, head: &mut Head) {
        let goes_on = match &self.0.starter {
            Starter::Root(tether) if self.is_committed() => {
                rustix::io::ioctl_fionread(tether).is_ok_and(|bytes| bytes > 0)
            }
            _ if !matches!(self.read(), Ok(Note::Commit)) => false,
            _ if head.commit() => {
                self.0.is_committed.set(true);
                return self.write(&Note::Committed);
            }
            // It is ending, and the root will hear why.
            _ => true,
        };
        self.0.is_settled.set(true);
        if !goes_on {
            head.abandon(Instant::now());
        }
    }

    /// `cause` is for a root that still waits.
    pub fn conclude(&self, cause: &str, ending: Option<Ending>) {
        if !self.is_committed() {
            self.write(&Note::Failed(cause.to_owned()));
        }
        // With the daemon gone this process is about to be killed.
        let _ = self.daemon().zip(ending).map(|(to, ending)| to.send(&Request::Ended(ending), &[]));
    }
}

//! Waiting for descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::Error;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Console,
    Output,
    /// The process that has joined as the rank with this local index.
    Member(usize),
    /// The socket on which that process is watched.
    Line(usize),
    Callers,
    /// `muster status`.
    Asker,
    /// The thread that writes the trace.
    Traced,
    /// Another thread has something for this one.
    Mail,
    /// The connection to this host's daemon.
    Link(usize),
    /// The `mpiexec` of a job that was spawned here.
    Offspring,
    /// The root of the spawn that this job is.
    Root,
}

pub type Watch<'a> = (Event, PollFd<'a>);

pub fn readable(event: Event, fd: BorrowedFd) -> Watch {
    (event, PollFd::from_borrowed_fd(fd, PollFlags::IN))
}

pub fn timeout(deadline: Option<Instant>) -> Option<Timespec> {
    Timespec::try_from(deadline?.saturating_duration_since(Instant::now())).ok()
}

/// The events whose descriptors are ready, in the order given.
pub fn wait(watched: Vec<Watch>, deadline: Option<Instant>) -> Result<Vec<Event>, Error> {
    let (events, mut fds): (Vec<_>, Vec<_>) = watched.into_iter().unzip();
    retry_on_intr(|| poll(&mut fds, timeout(deadline).as_ref()))
        .map_err(Error::system("wait for the ranks"))?;
    let ready = events.into_iter().zip(&fds).filter(|(_, fd)| !fd.revents().is_empty());
    let mut events: Vec<_> = ready.map(|(event, _)| event).collect();
    events.dedup();
    Ok(events)
}

/// A channel between threads whose receiving end can be polled.
pub struct Mailbox<T> {
    items: mpsc::Receiver<T>,
    bell: UnixDatagram,
}

pub fn mailbox<T: Send>() -> io::Result<(impl Fn(T) + Clone + Send, Mailbox<T>)> {
    let ((sender, items), (ringer, bell)) = (mpsc::channel(), UnixDatagram::pair()?);
    ringer.set_nonblocking(true)?;
    bell.set_nonblocking(true)?;
    let ringer = Arc::new(ringer);
    let post = move |item| {
        // The receiver may have gone, and a full bell is ringing already.
        let _ = sender.send(item);
        let _ = ringer.send(&[0]);
    };
    Ok((post, Mailbox { items, bell }))
}

impl<T> Mailbox<T> {
    pub fn take_all(&self) -> Vec<T> {
        while self.bell.recv(&mut [0]).is_ok() {}
        self.items.try_iter().collect()
    }

    /// Blocks. `None` once all senders have gone.
    pub fn next(&self) -> Option<T> {
        self.items.recv().ok()
    }

    pub fn watch(&self) -> Watch<'_> {
        readable(Event::Mail, self.bell.as_fd())
    }
}

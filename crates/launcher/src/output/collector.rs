//! The thread that writes the output of a job with several daemons. They have made whole lines of
//! it already. A slow reader blocks this thread, and through TCP the daemons' output threads.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};

use super::Routes;
use crate::events::timeout;
use crate::protocol::Piece;
use crate::protocol::frames::Inbox;

/// A daemon's connection, which does not block, and its world ranks.
pub type Source = (Arc<TcpStream>, Vec<u32>);

struct Feed {
    socket: Arc<TcpStream>,
    ranks: Vec<u32>,
    inbox: Inbox,
    /// Its next piece waits for another stream's line to end, until this time at most.
    held: Option<Instant>,
    ended: bool,
}

impl Feed {
    fn route(&self, stream: u32) -> Option<usize> {
        Some(2 * *self.ranks.get(stream as usize / 2)? as usize + stream as usize % 2)
    }
}

struct Collector {
    all: Routes,
    supervisor: UnixStream,
}

pub fn run(all: Routes, sources: Vec<Source>, supervisor: UnixStream) {
    let feed =
        |(socket, ranks)| Feed { socket, ranks, inbox: Inbox::default(), held: None, ended: false };
    let mut feeds = Vec::from_iter(sources.into_iter().map(feed));
    let mut this = Collector { all, supervisor };
    let mut last_words = None;
    while last_words.is_none() || !feeds.is_empty() {
        let ready = this.wait(&feeds, last_words.is_none());
        this.write_own();
        let mut ready = ready.into_iter();
        for feed in feeds.iter_mut().filter(|feed| feed.held.is_none()) {
            feed.ended = ready.next() == Some(true) && feed.inbox.fill(&*feed.socket).is_err();
        }
        if last_words.is_none() && ready.next() == Some(true) {
            last_words = Some(io::read_to_string(&this.supervisor).unwrap_or_default());
        }
        // A stream that ends its line frees the sink for those before it.
        while feeds.iter_mut().fold(false, |moved, feed| this.forward(feed) | moved) {}
        feeds.retain(|feed| !feed.ended);
    }
    this.write_own();
    this.all.conclude(&last_words.unwrap_or_default());
}

impl Collector {
    /// Which are ready, of the feeds that are not held and then the supervisor.
    fn wait(&self, feeds: &[Feed], for_supervisor: bool) -> Vec<bool> {
        let open = feeds.iter().filter(|feed| feed.held.is_none()).map(|feed| feed.socket.as_fd());
        let own = self.all.routes.last().and_then(|route| route.pipe.as_ref()).map(AsFd::as_fd);
        let fds = open.chain(for_supervisor.then(|| self.supervisor.as_fd())).chain(own);
        let mut fds = Vec::from_iter(fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        // After a failure nothing counts as ready, and we come back.
        let _ = poll(&mut fds, timeout(feeds.iter().filter_map(|feed| feed.held).min()).as_ref());
        fds.iter().map(|fd| !fd.revents().is_empty()).collect()
    }

    fn write_own(&mut self) {
        let Some(pipe) = self.all.routes.last().and_then(|route| route.pipe.as_ref()) else {
            return;
        };
        let waiting = rustix::io::ioctl_fionread(pipe).unwrap_or(0);
        let lines = io::read_to_string(pipe.take(waiting)).unwrap_or_default();
        let failure = self.all.write_own(&lines);
        self.report(failure);
    }

    /// Writes what a feed has brought, as far as it may. Returns whether there was anything.
    fn forward(&mut self, feed: &mut Feed) -> bool {
        let mut moved = false;
        feed.held = None;
        while !feed.ended {
            let Some(next) = feed.inbox.peek::<Piece>().transpose() else { return moved };
            let Some((index, text)) =
                next.ok().and_then(|it| Some((feed.route(it.stream)?, it.text)))
            else {
                feed.ended = true;
                break;
            };
            let sink = &mut self.all.sinks[self.all.routes[index].sink];
            if text.is_empty() {
                sink.release(index);
            } else if let Some(until) =
                sink.claimed_against(index).filter(|&at| Instant::now() < at)
            {
                feed.held = Some(until);
                return moved;
            } else {
                let failure = self.all.copy(index, text).or(self.all.write(index, text));
                self.report(failure);
            }
            feed.inbox.advance();
            moved = true;
        }
        moved
    }

    fn report(&mut self, failure: Option<u8>) {
        // The supervisor outlives this thread.
        let _ = self.supervisor.write_all(failure.as_slice());
    }
}

//! The head's end of a daemon's control connection. It never blocks.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::TcpStream;
use std::rc::Rc;

use rustix::event::{PollFd, PollFlags};

use crate::protocol::Report;
use crate::protocol::frames::Inbox;

pub struct Link {
    stream: TcpStream,
    inbox: Inbox,
    /// A frame for all hosts is in memory once.
    outbox: VecDeque<Rc<[u8]>>,
    /// How much of the first frame has gone.
    sent: usize,
}

impl Link {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, inbox: Inbox::default(), outbox: VecDeque::new(), sent: 0 }
    }

    pub fn watch(&self) -> PollFd<'_> {
        let writing = if self.outbox.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        PollFd::new(&self.stream, PollFlags::IN | writing)
    }

    pub fn send(&mut self, frame: Rc<[u8]>) {
        self.outbox.push_back(frame);
        self.flush();
    }

    /// A failure shows when reading, after all that the daemon had said.
    fn flush(&mut self) {
        while let Some(frame) = self.outbox.front() {
            let Ok(count) = self.stream.write(&frame[self.sent..]) else { return };
            self.sent += count;
            if self.sent == frame.len() {
                self.sent = 0;
                self.outbox.pop_front();
            }
        }
    }

    /// Moves what can be moved, in both directions.
    pub fn serve(&mut self, mut deliver: impl FnMut(Report)) -> io::Result<()> {
        self.flush();
        self.inbox.fill(&self.stream)?;
        while let Some(report) = self.inbox.take()? {
            deliver(report);
        }
        Ok(())
    }
}

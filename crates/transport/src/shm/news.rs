//! What a rank learns through its mailbox: rings that peers have opened, and deaths.

use std::sync::atomic::Ordering;

use super::ring::Reader;
use super::{Access, Peer, SharedMemory};
use crate::Process;

impl Peer {
    /// False if it was known to be dead.
    fn bury(&mut self) -> bool {
        self.access = Access::Denied;
        !std::mem::replace(&mut self.known_dead, true)
    }
}

impl SharedMemory {
    /// Takes a rank for dead, whether or not the segment says so yet.
    pub(crate) fn bury(&mut self, rank: Process) {
        self.read_news();
        if self.peers[rank.index()].bury() {
            self.dying.push(rank);
        }
    }

    /// Takes in new rings, and returns a death to report.
    #[inline]
    pub(super) fn heed_news(&mut self) -> Option<Process> {
        let news = self.segment.mailbox(self.me).news.load(Ordering::Acquire);
        if news != self.news_seen {
            self.news_seen = news;
            self.read_news();
        }
        if self.dying.is_empty() { None } else { self.next_death() }
    }

    #[cold]
    fn read_news(&mut self) {
        for (rank, peer) in self.segment.ranks().zip(&mut self.peers) {
            // Death first: a ring that the peer opened with its last breath is then seen too.
            if self.segment.mailbox(rank).dead.load(Ordering::Acquire) && peer.bury() {
                self.dying.push(rank);
            }
            if peer.reader.is_none()
                && self.segment.opened(self.me)[rank.index()].load(Ordering::Acquire)
            {
                peer.reader = Some(self.readers.len());
                // SAFETY: only `me` reads this ring, and `peer.reader` keeps it to one reader.
                let ring = unsafe { self.segment.ring(rank, self.me) };
                self.readers.push((rank, Reader::new(ring)));
            }
        }
    }

    /// A dead peer whose frames have all been read.
    #[cold]
    fn next_death(&mut self) -> Option<Process> {
        let has_frames = |dead: Process| {
            self.readers.iter().any(|(from, reader)| *from == dead && reader.is_ready())
        };
        let index = self.dying.iter().position(|&dead| !has_frames(dead))?;
        Some(self.dying.remove(index))
    }
}

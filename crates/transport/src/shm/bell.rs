//! A futex in the segment on which a rank's threads sleep.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::thread::futex;

use super::Segment;
use crate::{Doorbell, Process};

const ARMED: u32 = 1;

#[repr(C)]
pub(crate) struct Bell {
    /// The low bit says that someone may sleep; the rest counts rings, so that a thread which arms
    /// the bell anew cannot hide a ring from another. Many write this word, but none ever waits
    /// for another to finish.
    word: AtomicU32,
    /// While the rank sleeps on descriptors, where a futex cannot wake it, this names a socket
    /// among them.
    knocker: AtomicU64,
}

impl Bell {
    pub fn arm(&self) -> u32 {
        self.word.fetch_or(ARMED, Ordering::SeqCst) | ARMED
    }

    pub fn sleep(&self, ticket: u32, limit: Duration) -> bool {
        let limit = crate::net::poller::timespec(limit);
        // Whether it was rung, timed out or interrupted, the word tells all that matters.
        _ = futex::wait(&self.word, futex::Flags::empty(), ticket, Some(&limit));
        self.has_rung(ticket)
    }

    pub fn has_rung(&self, ticket: u32) -> bool {
        self.word.load(Ordering::SeqCst) != ticket
    }

    #[inline]
    pub fn is_armed(&self) -> bool {
        self.word.load(Ordering::Relaxed) & ARMED != 0
    }

    /// Has each ring from now on send a datagram to [`knocker`] of this name, or to none for 0.
    pub fn forward_to(&self, name: u64) {
        self.knocker.store(name, Ordering::SeqCst);
    }

    #[inline]
    pub fn ring(&self) {
        // The compiler must not look at the bell before it has stored what the ring is about.
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        let word = self.word.load(Ordering::Relaxed);
        if word & ARMED != 0 {
            self.wake(word);
        }
    }

    #[cold]
    fn wake(&self, word: u32) {
        let next = word.wrapping_add(1);
        if self.word.compare_exchange(word, next, Ordering::SeqCst, Ordering::Relaxed).is_ok() {
            _ = futex::wake(&self.word, futex::Flags::empty(), i32::MAX as u32);
            if let name @ 1.. = self.knocker.load(Ordering::SeqCst) {
                // If this fails, the sleep's time limit makes up for it.
                _ = knock(name);
            }
        }
    }
}

/// One rank's [`Bell`], which keeps the segment mapped.
pub(crate) struct RankBell {
    pub(super) segment: Arc<Segment>,
    pub(super) rank: Process,
}

impl RankBell {
    #[inline]
    pub fn get(&self) -> &Bell {
        &self.segment.mailbox(self.rank).bell
    }
}

impl Doorbell for RankBell {
    fn arm(&self) -> u32 {
        self.get().arm()
    }

    fn sleep(&self, ticket: u32, limit: Duration) -> bool {
        self.get().sleep(ticket, limit)
    }

    fn ring(&self) {
        self.get().ring();
    }
}

/// A datagram socket, and the abstract address that `name` stands for.
pub(crate) fn knocker(name: u64) -> io::Result<(std::os::fd::OwnedFd, SocketAddrUnix)> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
    let address = SocketAddrUnix::new_abstract_name(format!("muster-bell-{name:x}").as_bytes())?;
    Ok((crate::net::above_stdio(socket)?, address))
}

/// A shared socket would fill up with the datagrams that stopped ranks have not read.
fn knock(name: u64) -> io::Result<usize> {
    let (socket, address) = knocker(name)?;
    Ok(rustix::net::sendto(socket, &[0], SendFlags::NOSIGNAL, &address)?)
}

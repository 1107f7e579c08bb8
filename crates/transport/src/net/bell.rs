//! A doorbell that a network rings too.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::poller::timespec;
use crate::Doorbell;
use crate::shm::{RankBell, bell};

/// One sleeper at a time keeps watch: it waits for the network's descriptor, and for a datagram
/// that a ring of the mailbox's bell sends. The others wait for the end of that watch.
pub(super) struct NetworkBell {
    pub mailbox: RankBell,
    network: Arc<OwnedFd>,
    knocker: OwnedFd,
    name: u64,
    is_watched: Mutex<bool>,
    watch_ended: Condvar,
    woken: AtomicBool,
}

impl NetworkBell {
    pub fn new(mailbox: RankBell, network: Arc<OwnedFd>) -> io::Result<Self> {
        let name = u64::from_ne_bytes(super::random()?) | 1;
        let (knocker, address) = bell::knocker(name)?;
        rustix::net::bind(&knocker, &address)?;
        let (is_watched, watch_ended, woken) = Default::default();
        Ok(Self { mailbox, network, knocker, name, is_watched, watch_ended, woken })
    }

    /// Whether the network has woken a sleeper since the last call.
    #[inline]
    pub fn take_woken(&self) -> bool {
        self.woken.load(Ordering::Relaxed) && self.woken.swap(false, Ordering::Acquire)
    }

    fn watch(&self, ticket: u32, limit: Duration) {
        let bell = self.mailbox.get();
        let mut files = [&*self.network, &self.knocker].map(|it| PollFd::new(it, PollFlags::IN));
        bell.forward_to(self.name);
        if !bell.has_rung(ticket) {
            // A signal only ends the sleep early.
            _ = rustix::event::poll(&mut files, Some(&timespec(limit)));
        }
        bell.forward_to(0);
        let [network, knocker] = files.map(|file| !file.revents().is_empty());
        if knocker {
            _ = rustix::io::read(&self.knocker, &mut [0]);
        }
        if network {
            self.woken.store(true, Ordering::Release);
            bell.ring();
        }
    }
}

impl Doorbell for NetworkBell {
    fn arm(&self) -> u32 {
        self.mailbox.arm()
    }

    fn sleep(&self, ticket: u32, limit: Duration) -> bool {
        let (bell, start) = (self.mailbox.get(), Instant::now());
        let lock = || self.is_watched.lock().unwrap_or_else(PoisonError::into_inner);
        let waits = |is_watched: &mut bool| *is_watched && !bell.has_rung(ticket);
        let waited = self.watch_ended.wait_timeout_while(lock(), limit, waits);
        let (mut is_watched, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if !*is_watched && !bell.has_rung(ticket) {
            *is_watched = true;
            drop(is_watched);
            self.watch(ticket, limit.saturating_sub(start.elapsed()));
            *lock() = false;
            self.watch_ended.notify_all();
        }
        bell.has_rung(ticket)
    }

    #[inline]
    fn ring(&self) {
        self.mailbox.ring();
    }
}

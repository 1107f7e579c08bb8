//! A doorbell that a network rings too.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::poller::timespec;
use crate::Doorbell;
use crate::shm::{RankBell, bell};

/// The networks that a process may have.
#[derive(Clone, Copy)]
pub(crate) enum Network {
    /// Within its world.
    Home,
    Abroad,
}

/// One sleeper at a time keeps watch: it waits for the networks' descriptors, and for a datagram
/// that a ring of the mailbox's bell sends. The others wait for the end of that watch.
pub struct NetworkBell {
    pub(super) mailbox: RankBell,
    networks: [OnceLock<Arc<OwnedFd>>; 2],
    woken: [AtomicBool; 2],
    knocker: OwnedFd,
    name: u64,
    is_watched: Mutex<bool>,
    watch_ended: Condvar,
}

impl NetworkBell {
    pub(crate) fn new(mailbox: RankBell) -> io::Result<Self> {
        let name = u64::from_ne_bytes(super::random()?) | 1;
        let (knocker, address) = bell::knocker(name)?;
        rustix::net::bind(&knocker, &address)?;
        let (networks, is_watched, watch_ended, woken) = Default::default();
        Ok(Self { mailbox, networks, knocker, name, is_watched, watch_ended, woken })
    }

    /// It counts from the next sleep on.
    pub(super) fn attach(&self, network: Network, descriptor: Arc<OwnedFd>) {
        self.networks[network as usize].get_or_init(|| descriptor);
    }

    /// Whether the network has woken a sleeper since the last call.
    #[inline]
    pub(super) fn take_woken(&self, network: Network) -> bool {
        let woken = &self.woken[network as usize];
        woken.load(Ordering::Relaxed) && woken.swap(false, Ordering::Acquire)
    }

    fn watch(&self, ticket: u32, limit: Duration) {
        let bell = self.mailbox.get();
        let [home, abroad] = self.networks.each_ref().map(|network| match network.get() {
            Some(descriptor) => PollFd::new(&**descriptor, PollFlags::IN),
            None => PollFd::new(&self.knocker, PollFlags::empty()),
        });
        let mut files = [home, abroad, PollFd::new(&self.knocker, PollFlags::IN)];
        bell.forward_to(self.name);
        if !bell.has_rung(ticket) {
            // A signal only ends the sleep early.
            _ = rustix::event::poll(&mut files, Some(&timespec(limit)));
        }
        bell.forward_to(0);
        let [networks @ .., knocker] = files.map(|file| !file.revents().is_empty());
        if knocker {
            _ = rustix::io::read(&self.knocker, &mut [0]);
        }
        for (woken, _) in self.woken.iter().zip(networks).filter(|&(_, is_ready)| is_ready) {
            woken.store(true, Ordering::Release);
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

//! What an engine can tell of its own work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use muster_watch::Depths;

use crate::Engine;

/// Levels, and then totals since the start. The library's own traffic counts too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub requests: usize,
    pub posted_receives: usize,
    pub unexpected_messages: usize,
    pub unexpected_total: u64,
    pub announced_total: u64,
    pub deaths: usize,
    pub sleeps: u64,
    pub asleep: Duration,
}

impl Engine {
    /// The time that it takes grows with the requests.
    pub fn counters(&self) -> Counters {
        self.with(|state| {
            let Depths { requests, posted_receives, unexpected_messages } = state.depths();
            Counters {
                requests,
                posted_receives,
                unexpected_messages,
                deaths: state.peers.dead.len(),
                sleeps: self.patience.sleeps.load(Relaxed),
                asleep: Duration::from_nanos(self.patience.asleep.load(Relaxed)),
                ..state.totals
            }
        })
    }
}

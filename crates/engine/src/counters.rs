//! What an engine can tell of its own work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::Engine;
use crate::request::Phase;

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
            let is_posted = |&index: &u32| state.requests[index].phase == Phase::Posted;
            Counters {
                requests: state.requests.live(),
                posted_receives: state.requests.indices().filter(is_posted).count(),
                unexpected_messages: state.arrivals.len(),
                deaths: state.peers.dead.len(),
                sleeps: self.patience.sleeps.load(Relaxed),
                asleep: Duration::from_nanos(self.patience.asleep.load(Relaxed)),
                ..state.totals
            }
        })
    }
}

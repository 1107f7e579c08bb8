//! What a network knows of its job, and whom it has given up on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::auth::{Party, Secret};
use crate::{Directory, Process};

/// Tells the launcher that a rank cannot be reached, and why.
pub type Reporter = Box<dyn Fn(Process, &str) + Send>;

/// A broken connection mostly means a death, of which the launcher will know the real cause. It
/// gets this long to find out first.
const BENEFIT_OF_DOUBT: Duration = Duration::from_millis(300);

pub struct Job {
    pub(crate) me: Process,
    pub(crate) secret: Secret,
    pub(crate) directory: Arc<Directory>,
    /// How long a peer's host may stay silent.
    pub(crate) patience: Option<Duration>,
    reporter: Reporter,
    /// Peers with which there will be no new connection.
    lost: FxHashSet<Process>,
    dead: FxHashSet<Process>,
    suspicions: Vec<(Process, String, Instant)>,
}

impl Job {
    /// A silent host is reported after half of `failure_time`, or never if that is zero.
    pub fn new(
        me: Process,
        secret: Secret,
        directory: Arc<Directory>,
        failure_time: Duration,
        reporter: Reporter,
    ) -> Self {
        let patience = (!failure_time.is_zero()).then_some(failure_time / 2);
        let (lost, dead, suspicions) = Default::default();
        Self { me, secret, directory, patience, reporter, lost, dead, suspicions }
    }

    /// The peer that `party` is, if a connection with it is welcome.
    pub(crate) fn admit(&self, party: Party) -> Option<Process> {
        let Party::Rank(rank) = party else { return None };
        let peer = Process(rank);
        (peer.index() < self.directory.size() && peer != self.me && !self.is_lost(peer))
            .then_some(peer)
    }

    pub(crate) fn is_lost(&self, peer: Process) -> bool {
        self.lost.contains(&peer)
    }

    pub(crate) fn is_dead(&self, peer: Process) -> bool {
        self.dead.contains(&peer)
    }

    /// Gives up on a peer. With a reason, it is reported once, unless it turns out to be dead.
    pub(crate) fn lose(&mut self, peer: Process, reason: Option<String>) {
        if self.lost.insert(peer) {
            self.suspicions.extend(reason.map(|reason| (peer, reason, Instant::now())));
        }
    }

    /// Reports that this process itself cannot go on.
    pub(crate) fn give_up(&mut self, reason: String) {
        self.lose(self.me, Some(reason));
    }

    /// False if the death was known.
    pub(crate) fn bury(&mut self, peer: Process) -> bool {
        self.lost.insert(peer);
        self.suspicions.retain(|(suspect, ..)| *suspect != peer);
        self.dead.insert(peer)
    }

    /// Makes the reports that are due. True if some are left.
    pub(crate) fn report(&mut self, now: Instant) -> bool {
        let due = self.suspicions.extract_if(.., |(.., since)| now - *since >= BENEFIT_OF_DOUBT);
        due.for_each(|(peer, reason, _)| (self.reporter)(peer, &reason));
        !self.suspicions.is_empty()
    }
}

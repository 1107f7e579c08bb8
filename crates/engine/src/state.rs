//! Everything that the engine's lock protects.

use std::sync::Arc;

use muster_transport::{Board, Transport};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::comm::Comms;
use crate::dynamic::{Ties, Worlds};
use crate::fault::{Agreements, Releases, Revocation};
use crate::p2p::{Arrival, Peers, Posted, Spares, Unexpected};
use crate::request::{Phase, Requests};
use crate::watch::{Complaint, Critic, Observer};
use crate::{Config, Counters, Error, Failure, Outcome, RequestId, Result, Status};

pub(crate) struct State {
    pub config: Config,
    pub transport: Box<dyn Transport>,
    /// Missing while a collective has it.
    pub board: Option<Board>,
    /// A message of up to this size is one frame.
    pub small: usize,
    pub peers: Peers,
    pub requests: Requests,
    pub comms: Comms,
    pub posted: Posted,
    pub unexpected: Unexpected,
    /// Messages that came before their receive, claimed by a matched probe or not.
    pub arrivals: Slab<Arrival>,
    pub spares: Spares,
    /// Some member has died or some communicator is revoked. Until then nothing checks for either.
    /// What else needs the slow paths sets it too.
    pub troubled: bool,
    /// By context. They are kept, to be passed on after later deaths.
    pub revocations: FxHashMap<u64, Revocation>,
    pub agreements: Agreements,
    pub releases: Releases,
    /// Those that are counted as they happen.
    pub totals: Counters,
    pub worlds: Worlds,
    pub ties: Ties,
    pub observer: Option<Arc<dyn Observer>>,
    pub critic: Option<Critic>,
    pub is_strict: bool,
    pub checks_collectives: bool,
    /// A collective may have failed, and so have left messages.
    pub excuses_leftovers: bool,
    pub is_finalizing: bool,
    /// As the engine's.
    pub is_one_crowd: bool,
    /// The job goes on after a death.
    pub expects_deaths: bool,
    /// A mismatch that may be due to a death of which this process has yet to hear.
    pub withheld: Option<Complaint>,
}

impl State {
    pub fn new(mut transport: Box<dyn Transport>, config: Config, is_one_crowd: bool) -> Self {
        Self {
            board: transport.take_board(),
            small: transport.fragment(config.process, 0).min(config.eager_limit),
            peers: Peers::new(&config),
            requests: Requests::default(),
            comms: Comms::new(&config),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            arrivals: Slab::new(),
            spares: Spares::new(config.world_size),
            troubled: false,
            revocations: FxHashMap::default(),
            agreements: Agreements::default(),
            releases: Releases::default(),
            totals: Counters::default(),
            worlds: Worlds::new(&config),
            ties: Ties::default(),
            observer: None,
            critic: None,
            is_strict: false,
            checks_collectives: true,
            excuses_leftovers: false,
            is_finalizing: false,
            is_one_crowd,
            expects_deaths: false,
            withheld: None,
            transport,
            config,
        }
    }

    /// Sends what there is room for and handles one event. False if nothing moved.
    #[inline]
    pub fn step(&mut self) -> bool {
        let sent = self.peers.has_backlog() && self.flush_backlog();
        self.receive_event() | sent
    }

    /// How the request ended, if it has.
    #[inline(always)]
    pub fn outcome(&self, index: u32) -> Option<Outcome> {
        let request = &self.requests[index];
        (request.phase == Phase::Done).then(|| Outcome {
            status: request.status,
            failure: request.error.as_ref().map(|error| self.failure(error, request.comm)),
        })
    }

    #[cold]
    fn failure(&self, error: &Error, comm: u32) -> Box<Failure> {
        Box::new(Failure { error: error.clone(), comm: self.comms[comm].comm.clone() })
    }

    /// Removes the request if it has ended.
    #[inline(always)]
    pub fn take(&mut self, index: u32) -> Option<Outcome> {
        let outcome = self.outcome(index)?;
        self.requests.remove(index);
        Some(outcome)
    }

    #[inline(always)]
    pub fn take_id(&mut self, id: RequestId) -> Result<Option<Outcome>> {
        let index = self.requests.find(id)?;
        Ok(self.take(index).or_else(|| self.troubled.then(|| self.take_if_interrupted(index))?))
    }

    #[cold]
    fn take_if_interrupted(&mut self, index: u32) -> Option<Outcome> {
        self.interruption(index)?;
        self.catch_up();
        self.take(index).or_else(|| self.pending_failure(index))
    }

    /// As [`Self::take`], for a caller that cannot leave the request posted.
    #[inline(always)]
    pub fn take_or_give_up(&mut self, index: u32) -> Option<Outcome> {
        if self.interruption(index).is_some() {
            self.catch_up();
            self.give_up_if_interrupted(index);
        }
        self.take(index)
    }

    /// What to report of a wildcard receive that a death has interrupted. It stays posted.
    #[inline]
    pub fn pending_failure(&self, index: u32) -> Option<Outcome> {
        let error = Error::ProcFailedPending(self.interruption(index)?);
        Some(Outcome {
            status: Status::EMPTY,
            failure: Some(self.failure(&error, self.requests[index].comm)),
        })
    }
}

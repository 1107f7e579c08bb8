//! Everything that the engine's lock protects.

use muster_transport::Transport;
use slab::Slab;

use crate::comm::Comms;
use crate::p2p::{Arrival, Peers, Posted, Unexpected};
use crate::request::{Phase, Requests};
use crate::{Config, Failure, Outcome, RequestId, Result};

pub(crate) struct State {
    pub config: Config,
    pub transport: Box<dyn Transport>,
    /// A message of up to this size is one frame.
    pub small: usize,
    pub peers: Peers,
    pub requests: Requests,
    pub comms: Comms,
    pub posted: Posted,
    pub unexpected: Unexpected,
    /// Messages that came before their receive, claimed by a matched probe or not.
    pub arrivals: Slab<Arrival>,
    /// Some process has died or some communicator is revoked. Until then nothing checks for either.
    pub troubled: bool,
}

impl State {
    pub fn new(transport: Box<dyn Transport>, config: Config) -> Self {
        Self {
            small: transport.fragment(0).min(config.eager_limit),
            peers: Peers::new(&config),
            requests: Requests::default(),
            comms: Comms::new(config.process),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            arrivals: Slab::new(),
            troubled: false,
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
    fn failure(&self, error: &crate::Error, comm: u32) -> Box<Failure> {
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
        Ok(self.take(self.requests.find(id)?))
    }
}

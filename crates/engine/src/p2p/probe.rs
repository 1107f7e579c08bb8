//! Probes, and the receipt of messages that they have claimed.

use std::sync::Arc;

use super::{Key, Source, pattern};
use crate::buffer::Region;
use crate::request::Phase;
use crate::state::State;
use crate::watch::Focus;
use crate::{Buffer, Comm, Engine, Error, Process, RequestId, Result, Status};

/// A message that a matched probe has hidden from everything else. It is a receive that has no
/// buffer yet, or `None` if it is from `MPI_PROC_NULL`.
#[derive(Clone, Copy, Debug)]
pub struct Message(pub Option<RequestId>);

type Found = (Message, Status);

impl State {
    /// One look for a message. With `claim`, it leaves the queue.
    #[inline(always)]
    fn look(&mut self, comm: &Comm, pattern: Option<Key>, claim: bool) -> Option<Result<Found>> {
        let Some(pattern) = pattern else {
            let revoked = self.is_revoked(comm.slot);
            return Some(if revoked {
                Err(Error::Revoked)
            } else {
                Ok((Message(None), Status::NULL))
            });
        };
        let found = self.probe(comm.slot, pattern).transpose().or_else(|| {
            let dead = self.suspect(comm.slot, pattern)?;
            Some(self.look_again(comm.slot, pattern, dead))
        })?;
        Some(found.and_then(|arrival| {
            let message = claim.then(|| self.claim(comm, arrival)).transpose()?;
            Ok((Message(message), self.arrivals[arrival as usize].status()))
        }))
    }

    /// The last look of a wildcard that may be waiting for `dead`.
    #[cold]
    fn look_again(&mut self, comm: u32, pattern: Key, dead: Process) -> Result<u32> {
        self.catch_up();
        self.probe(comm, pattern)?.ok_or(Error::ProcFailed(dead))
    }

    #[inline(always)]
    fn claim(&mut self, comm: &Comm, arrival: u32) -> Result<RequestId> {
        self.requests.check_room()?;
        self.unexpected.remove(arrival);
        Ok(self.hide(comm, arrival))
    }

    /// Gives a request to a message that is in no queue.
    #[inline(always)]
    pub(super) fn hide(&mut self, comm: &Comm, arrival: u32) -> RequestId {
        let receive =
            self.requests.insert(Phase::Claimed, comm.slot, Key::default(), Region::default());
        self.requests[receive].arrival = arrival;
        self.requests.id(receive)
    }
}

impl Engine {
    pub fn probe(&self, comm: &Comm, source: Source, tag: Option<i32>) -> Result<Status> {
        let pattern = pattern(comm, source, tag);
        Ok(self
            .wait_state(Focus::Probe(pattern.unwrap_or_default()), |state| {
                state.look(comm, pattern, false)
            })?
            .1)
    }

    pub fn iprobe(&self, comm: &Comm, source: Source, tag: Option<i32>) -> Result<Option<Status>> {
        let pattern = pattern(comm, source, tag);
        let found = self.test_state(|state| state.look(comm, pattern, false)).transpose()?;
        Ok(found.map(|(_, status)| status))
    }

    #[inline(always)]
    pub fn mprobe(&self, comm: &Comm, source: Source, tag: Option<i32>) -> Result<Found> {
        let pattern = pattern(comm, source, tag);
        match pattern.and_then(|pattern| self.claim_next(comm, pattern)) {
            Some((id, status)) => Ok((Message(Some(id)), status)),
            None => self.await_claim(comm, pattern),
        }
    }

    #[inline(never)]
    fn await_claim(&self, comm: &Comm, pattern: Option<Key>) -> Result<Found> {
        self.wait_state(Focus::Probe(pattern.unwrap_or_default()), |state| {
            state.look(comm, pattern, true)
        })
    }

    pub fn improbe(&self, comm: &Comm, source: Source, tag: Option<i32>) -> Result<Option<Found>> {
        let pattern = pattern(comm, source, tag);
        self.test_state(|state| state.look(comm, pattern, true)).transpose()
    }

    /// The communicator of a message that has not been received yet.
    pub fn comm_of(&self, message: Message) -> Option<Arc<Comm>> {
        self.with(|state| {
            let receive = state.requests.find_claimed(message.0?).ok()?;
            Some(Arc::clone(&state.comms[state.requests[receive].comm].comm))
        })
    }

    #[inline]
    pub fn imrecv(&self, message: Message, buffer: &Buffer) -> Result<RequestId> {
        let Some(id) = message.0 else { return self.irecv(self.own(), Source::Null, None, buffer) };
        self.with(|state| {
            let receive = state.requests.find_claimed(id)?;
            let request = &mut state.requests[receive];
            request.region = Region::new(buffer);
            let (arrival, comm) = (request.arrival, request.comm);
            if state.is_revoked(comm) {
                state.requests.fail(receive, Error::Revoked);
                state.discard(arrival);
            } else {
                state.deliver(arrival, receive);
            }
            Ok(id)
        })
    }
}

//! Ends the requests that a death or a revocation has doomed.

use crate::p2p::{Class, Key};
use crate::request::Phase;
use crate::state::State;
use crate::{Comm, Engine, Error, Process};

impl Engine {
    /// Marks `comm` as revoked in this process: its pending and later operations end with an error.
    pub fn revoke_locally(&self, comm: &Comm) {
        self.with(|state| {
            state.troubled = true;
            state.comms[comm.slot].revoked = true;
            state.end_doomed_requests();
        });
    }
}

impl State {
    /// Why an operation with this envelope that has not matched never will.
    #[inline]
    pub(crate) fn doom(&self, comm: u32, key: Key) -> Option<Error> {
        if self.troubled { self.look_for_doom(comm, key) } else { None }
    }

    #[cold]
    fn look_for_doom(&self, comm: u32, key: Key) -> Option<Error> {
        let entry = &self.comms[comm];
        if entry.revoked {
            return Some(Error::Revoked);
        }
        let dead = match key.peer() {
            // Survivors talk on. A collective or a wildcard may depend on any member.
            Some(peer) if !key.class().is_collective() => self.peers.is_dead(peer).then_some(peer),
            _ => entry.dead_member,
        };
        dead.map(Error::ProcFailed)
    }

    #[inline]
    pub(crate) fn is_revoked(&self, comm: u32) -> bool {
        self.troubled && self.comms[comm].revoked
    }

    /// Whether even a message that has arrived must not be received. What a failed collective has
    /// left would pass for the data of the next one with its tag.
    #[inline]
    pub(crate) fn is_closed(&self, comm: u32, class: Class) -> bool {
        self.troubled && {
            let entry = &self.comms[comm];
            entry.revoked || class.is_collective() && entry.dead_member.is_some()
        }
    }

    #[cold]
    pub(crate) fn on_death(&mut self, dead: Process) {
        self.troubled = true;
        self.peers.bury(dead);
        self.comms.note_death(dead);
        self.end_doomed_requests();
    }

    fn end_doomed_requests(&mut self) {
        // Blocked probes have no request, and look again after any event.
        self.requests.events += 1;
        for index in self.requests.indices() {
            let request = &self.requests[index];
            let dead_peer = request.key.peer().filter(|&peer| self.peers.is_dead(peer));
            match (request.phase, dead_peer) {
                (Phase::Free | Phase::Claimed | Phase::Task | Phase::External | Phase::Done, _) => {
                }
                // No answer will come, and no write to the buffer either.
                (Phase::Announced | Phase::Recalled | Phase::Moving, Some(peer)) => {
                    self.requests.fail(index, Error::ProcFailed(peer));
                }
                _ => {
                    if let Some(error) = self.doom(request.comm, request.key) {
                        self.withdraw(index, Some(error));
                    }
                }
            }
        }
        for context in self.comms.troubled_contexts() {
            self.discard_unwanted(context);
        }
    }
}

//! Deaths and revocations: the requests that they end, and how survivors recover (ULFM).

mod agreement;
mod fragile;
mod notice;
mod recovery;
mod release;
mod revoke;
mod roster;

pub(crate) use agreement::Agreements;
pub(crate) use fragile::Fragility;
pub(crate) use notice::{Notice, is_revocation};
pub(crate) use release::Releases;
pub(crate) use revoke::Revocation;

use crate::engine::BATCH;
use crate::p2p::{Class, Key};
use crate::request::Phase;
use crate::state::State;
use crate::{Error, Process};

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
            _ if key.class().is_collective() => self.dead_participant(comm, key),
            _ if entry.fragility != Fragility::None => entry.dead_member,
            // Survivors talk on.
            peer => peer.filter(|&peer| self.peers.is_dead(peer)),
        };
        dead.map(Error::ProcFailed)
    }

    /// A dead process among those that the collective with this envelope depends on.
    fn dead_participant(&self, comm: u32, key: Key) -> Option<Process> {
        let entry = &self.comms[comm];
        if key.class() != Class::Subgroup {
            return entry.dead_member;
        }
        let (_, group) = entry.subgroups.iter().find(|(tag, _)| *tag == key.tag())?;
        self.peers.dead.iter().copied().find(|&dead| group.contains(dead))
    }

    /// A dead process, not acknowledged yet, that a wildcard may be waiting for.
    #[inline]
    pub(crate) fn suspect(&self, comm: u32, pattern: Key) -> Option<Process> {
        if self.troubled && pattern.peer().is_none() { self.look_for_suspect(comm) } else { None }
    }

    #[cold]
    fn look_for_suspect(&self, comm: u32) -> Option<Process> {
        let entry = &self.comms[comm];
        let mut fresh = self.dead_members(&entry.comm).skip(entry.acknowledged);
        fresh.find(|&dead| entry.comm.peers().contains(dead))
    }

    /// The [suspect](Self::suspect) of a request, if it is a receive that has not matched.
    #[inline]
    pub(crate) fn interruption(&self, index: u32) -> Option<Process> {
        if self.troubled { self.look_for_interruption(index) } else { None }
    }

    #[cold]
    fn look_for_interruption(&self, index: u32) -> Option<Process> {
        let request = &self.requests[index];
        match request.phase {
            Phase::Posted => self.suspect(request.comm, request.key),
            _ => self.look_for_interruption(self.receive_of(index)?),
        }
    }

    /// Handles a batch of what has come. False if there was nothing.
    ///
    /// A wildcard does this before it is told of a death. Its message may be there, and a program
    /// that only tries again would otherwise never make progress.
    #[cold]
    pub(crate) fn catch_up(&mut self) -> bool {
        (0..BATCH).take_while(|_| self.step()).count() > 0
    }

    /// Ends an interrupted receive whose caller could not leave it posted.
    #[cold]
    pub(crate) fn give_up_if_interrupted(&mut self, index: u32) {
        if let Some(dead) = self.interruption(index).filter(|_| !self.requests[index].stays) {
            self.withdraw(index, Some(Error::ProcFailed(dead)));
        }
    }

    #[inline]
    pub(crate) fn is_revoked(&self, comm: u32) -> bool {
        self.troubled && self.comms[comm].revoked
    }

    /// Whether even a message that has arrived must not be received. What a failed collective has
    /// left would pass for the data of the next one with its tag.
    #[inline]
    pub(crate) fn is_closed(&self, comm: u32, key: Key) -> bool {
        self.troubled
            && (self.comms[comm].revoked
                || key.class().is_collective() && self.dead_participant(comm, key).is_some())
    }

    #[cold]
    pub(crate) fn on_death(&mut self, dead: Process) {
        self.peers.bury(dead);
        self.excuses_leftovers |= self.comms.iter().any(|entry| entry.comm.contains(dead));
        self.ties.forget(dead);
        // The end of a job that has disconnected must not slow this one down.
        self.troubled |= self.comms.note_death(dead);
        self.mend_revocations();
        self.mend_agreements();
        self.mend_releases();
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
                    } else if request.waiter.is_some() {
                        self.give_up_if_interrupted(index);
                    }
                }
            }
        }
        for slot in self.comms.stopped_slots() {
            self.veto_if_stopped(slot);
            self.discard_unwanted(self.comms[slot].comm.context());
        }
    }
}

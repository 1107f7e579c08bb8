//! What a program calls to learn of deaths and to go on without the dead.

use std::sync::Arc;

use super::roster::Roster;
use crate::state::State;
use crate::watch::{Complaint, Focus};
use crate::{Comm, Engine, Error, Group, Process, Result};

impl State {
    /// In the order in which this process learnt of their deaths.
    pub(super) fn dead_members(&self, comm: &Comm) -> impl Iterator<Item = Process> {
        self.peers.dead.iter().copied().filter(|&dead| comm.contains(dead))
    }
}

impl Engine {
    /// The members of either group that are known to be dead. The order only grows at its end.
    pub fn failed(&self, comm: &Comm) -> Group {
        self.progress();
        self.with(|state| Group::of(state.dead_members(comm)))
    }

    /// Acknowledges the first `count` known deaths, and returns how many are acknowledged now.
    pub fn ack_failed(&self, comm: &Comm, count: usize) -> usize {
        self.progress();
        self.with(|state| {
            let known = state.dead_members(comm).count();
            let acknowledged = &mut state.comms[comm.slot].acknowledged;
            *acknowledged = count.min(known).max(*acknowledged);
            *acknowledged
        })
    }

    /// The AND of the flags, on an intercommunicator of the remote group's. Every survivor gets an
    /// error if a death was not acknowledged by all of them.
    pub async fn agree(&self, comm: &Comm, flag: u32) -> (u32, Result<()>) {
        let value = self.reach_agreement(comm, flag, u64::MAX).await;
        let side = comm.remote_group().map_or(0, |remote| {
            let roster = self.with(|state| Roster::of(comm, &state.worlds));
            usize::from(!roster.0[0].contains(remote.process(0)))
        });
        let fresh = value.dead.iter().find(|dead| !value.acknowledged.contains(dead));
        (value.flags[side], fresh.map_or(Ok(()), |&dead| Err(Error::ProcFailed(dead))))
    }

    /// The communicator without its dead, or `None` if the whole remote group is among them.
    pub async fn shrink(&self, comm: &Comm) -> Option<Arc<Comm>> {
        let own = self.ticket();
        let value = self.reach_agreement(comm, u32::MAX, own.number).await;
        let dead = Group::of(value.dead);
        let remote = comm.remote_group().map(|remote| remote.difference(&dead));
        self.enter(value.ticket, comm.group().difference(&dead), remote)
    }

    /// Blocks until every survivor has called this. Until then peers may need this process to
    /// serve sends that it has let go of, and to answer for agreements that it has left.
    ///
    /// Processes of other worlds count for as long as they share a communicator with this one.
    ///
    /// Where ranks may die, one that has returned must be declared dead: others may be waiting
    /// for it in the agreement.
    pub fn finalize(&self) {
        self.with(|state| {
            state.is_finalizing = true;
            state.announce_leaving();
        });
        let all_live = match self.block_on(self.closing_barrier()) {
            Ok(()) => {
                self.with(State::review_leftovers);
                true
            }
            Err(error) => {
                if let Error::Mismatch { text, .. } = error {
                    self.with(|state| state.complain_of_mismatch(Complaint::Fatal(text)));
                }
                let value = self.block_on(self.reach_agreement(self.world(), u32::MAX, u64::MAX));
                self.wait_state(Focus::Outside, |state| (!state.peers.has_backlog()).then_some(()));
                value.dead.is_empty()
            }
        };
        self.with(|state| {
            state.withheld.take().filter(|_| all_live).into_iter().for_each(|it| state.complain(it))
        });
        self.wait_state(Focus::Outside, |state| state.may_leave().then_some(()));
        self.with(|state| state.transport.leave());
        self.wait_state(Focus::Outside, |state| state.transport.is_flushed().then_some(()));
    }
}

//! Communicators of the library's own, on which nothing waits after a death or a revocation.
//!
//! An agreement would wait for every survivor, also for one whose program has turned to recovery
//! instead. So a member that learns of the trouble enters its next agreement at once, with a veto.
//! No member is more than one agreement behind another, so all that are under way then end, and
//! all members still get the same result from each.

use std::sync::Arc;

use crate::state::State;
use crate::{Comm, Engine, Error, Result};

/// How a member's death affects a communicator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fragility {
    /// Survivors talk on.
    None,
    /// It fails every message.
    Messages,
    /// It fails [`Engine::agree_or_stop`] too. After the veto this becomes `Messages`.
    Agreements,
}

impl Engine {
    /// For an intracommunicator that has seen no agreement, and that all members treat alike.
    pub fn make_fragile(&self, comm: &Comm) {
        self.with(|state| {
            state.comms[comm.slot].fragility = Fragility::Agreements;
            state.veto_if_stopped(comm.slot);
        });
    }

    /// The AND of the flags on a fragile communicator, or an error at all members.
    pub async fn agree_or_stop(&self, comm: &Comm, flag: u32) -> Result<u32> {
        let entered = self.with(|state| match state.comms[comm.slot].dead_member {
            Some(dead) => Err(Error::ProcFailed(dead)),
            None if state.is_revoked(comm.slot) => Err(Error::Revoked),
            None => Ok(state.enter_agreement(comm, flag, u64::MAX)),
        });
        let value = self.await_decision(entered?).await;
        match (value.dead.first(), value.flags) {
            (Some(&dead), _) => Err(Error::ProcFailed(dead)),
            (None, [_, 0]) => Err(Error::Revoked),
            (None, [flag, _]) => Ok(flag),
        }
    }
}

impl State {
    pub(super) fn veto_if_stopped(&mut self, slot: u32) {
        let entry = &mut self.comms[slot];
        if entry.fragility == Fragility::Agreements && entry.comm.is_stopped() {
            entry.fragility = Fragility::Messages;
            let comm = Arc::clone(&entry.comm);
            // The flag of the side that an intracommunicator lacks carries it.
            self.contribute(&comm, [u32::MAX, 0], u64::MAX, None);
        }
    }
}

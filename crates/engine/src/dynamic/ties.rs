//! Which processes of other worlds still need this one.
//!
//! An exit looks like a death, which fails the collectives of every communicator that holds the
//! process. So a process stays in `MPI_Finalize` until each foreigner has freed all communicators
//! that they share, or is finalizing too.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::coll::Call;
use crate::fault::Notice;
use crate::request::Phase;
use crate::state::State;
use crate::watch::Focus;
use crate::{Comm, Engine, Process, Result};

#[derive(Default)]
struct Tie {
    /// Contexts that this process has made and the other has not freed.
    shared: FxHashSet<u64>,
    /// Contexts that the other has freed before this process had made them.
    early: FxHashSet<u64>,
    is_leaving: bool,
}

/// With the living foreigners that this process has been introduced to.
#[derive(Default)]
pub(crate) struct Ties(FxHashMap<Process, Tie>);

impl Ties {
    pub(super) fn add(&mut self, process: Process) {
        self.0.entry(process).or_default();
    }

    pub fn forget(&mut self, dead: Process) {
        self.0.remove(&dead);
    }

    /// Whether there is no way to reach it.
    #[inline]
    pub fn is_stranger(&self, process: Process) -> bool {
        process.is_foreign() && !self.0.contains_key(&process)
    }

    pub fn on_freed(&mut self, from: Process, context: u64) {
        if let Some(tie) = self.0.get_mut(&from)
            && !tie.shared.remove(&context)
        {
            tie.early.insert(context);
        }
    }

    pub fn on_leaving(&mut self, from: Process) {
        self.0.entry(from).and_modify(|tie| tie.is_leaving = true);
    }
}

fn foreigners(comm: &Comm) -> impl Iterator<Item = Process> {
    let members = comm.spans_worlds().then(|| comm.members());
    members.into_iter().flatten().filter(|member| member.is_foreign())
}

impl State {
    /// A communicator has got its context.
    pub(crate) fn tie(&mut self, comm: &Comm) {
        for member in foreigners(comm) {
            if let Some(tie) = self.ties.0.get_mut(&member)
                && !tie.early.remove(&comm.context())
            {
                tie.shared.insert(comm.context());
            }
        }
    }

    /// Nothing here uses it any more.
    pub(crate) fn untie(&mut self, comm: &Comm) {
        if comm.is_ready() {
            foreigners(comm).for_each(|to| self.notify(to, &Notice::Freed(comm.context())));
        }
    }

    pub(crate) fn announce_leaving(&mut self) {
        let all = Vec::from_iter(self.ties.0.keys().copied());
        all.into_iter().for_each(|to| self.notify(to, &Notice::Leaving));
    }

    pub(crate) fn may_leave(&self) -> bool {
        self.ties.0.iter().all(|(&process, tie)| {
            (tie.is_leaving || tie.shared.is_empty()) && !self.peers.has_backlog_for(process)
        })
    }
}

impl Engine {
    /// What `MPI_Comm_disconnect` does before it frees: waits for all members, and for the
    /// operations that the program has let go of.
    pub fn quiesce(&self, comm: &Comm) -> Result<()> {
        self.barrier_of(comm, Call::Disconnect)?;
        self.wait_state(Focus::Any, |state| {
            let is_running = |index| {
                let request = &state.requests[index];
                request.comm == comm.slot && request.released && request.phase != Phase::Free
            };
            let is_used = state.requests.uses_comm(comm.slot);
            (!is_used || !state.requests.indices().any(is_running)).then_some(())
        });
        Ok(())
    }
}

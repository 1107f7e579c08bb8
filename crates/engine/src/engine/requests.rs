//! The calls on requests: start, wait, test, cancel and release.

use super::{BATCH, Engine};
use crate::request::{Keeper, Phase};
use crate::state::State;
use crate::watch::Focus;
use crate::{Comm, Outcome, RequestId, Result, Status};

impl Engine {
    /// Blocks until the request ends, and removes it.
    pub fn wait(&self, id: RequestId) -> Result<Outcome> {
        if id == RequestId::SENT {
            return Ok(Outcome::success(Status::EMPTY));
        }
        self.wait_state(Focus::Id(id), |state| state.take_id(id).transpose())
    }

    /// As [`Self::wait`] for a request that succeeds, with a result that stays in registers. Any
    /// other request is left for that function to report, as is a pending one after any death.
    #[inline(always)]
    pub fn wait_for_success(&self, id: RequestId) -> Option<Status> {
        self.wait_for_first_success(id, 0)
    }

    /// The same, for a caller that will wait for `more` requests next, and cannot report on them
    /// under the lock as [`Self::take_successes`] does.
    #[inline(always)]
    pub fn wait_for_first_success(&self, id: RequestId, more: usize) -> Option<Status> {
        if id == RequestId::SENT {
            return Some(Status::EMPTY);
        }
        loop {
            let mut is_pending = false;
            let status = self.with(
                #[inline(always)]
                |state| {
                    let index = state.requests.find(id).ok()?;
                    is_pending = state.requests[index].phase != Phase::Done;
                    state.requests.take_success(index)
                },
            );
            if !is_pending || !self.await_end(id, more) {
                return status;
            }
        }
    }

    /// False if a process has died instead.
    #[inline(never)]
    fn await_end(&self, id: RequestId, more: usize) -> bool {
        if more > 0 {
            self.with(|state| (0..more.min(BATCH)).all(|_| state.receive_event()));
        }
        self.wait_state(Focus::Id(id), |state| match state.requests.find(id) {
            Ok(index) if state.requests[index].phase != Phase::Done => {
                (state.troubled && !state.peers.dead.is_empty()).then_some(false)
            }
            _ => Some(true),
        })
    }

    /// Makes some progress, and removes the request if it has ended.
    #[inline]
    pub fn test(&self, id: RequestId) -> Result<Option<Outcome>> {
        if id == RequestId::SENT {
            return Ok(Some(Outcome::success(Status::EMPTY)));
        }
        self.test_state(|state| state.take_id(id).transpose()).transpose()
    }

    /// Removes the request if it has ended, and makes no progress.
    pub(crate) fn take(&self, id: RequestId) -> Result<Option<Outcome>> {
        self.with(|state| state.take_id(id))
    }

    /// How the request ended, if it has. It stays, and no progress is made unless a death has
    /// interrupted it.
    #[inline]
    pub fn peek(&self, id: RequestId) -> Result<Option<Outcome>> {
        if id == RequestId::SENT {
            return Ok(Some(Outcome::success(Status::EMPTY)));
        }
        self.with(|state| {
            let index = state.requests.find(id)?;
            if state.interruption(index).is_some() {
                state.catch_up();
            }
            Ok(state.outcome(index).or_else(|| state.pending_failure(index)))
        })
    }

    /// Whether the request has matched or is being withdrawn, and so ends with no help from any
    /// other rank's program.
    pub fn is_ending(&self, id: RequestId) -> bool {
        self.with(|state| {
            let phase = state.requests.find(id).map(|index| state.requests[index].phase);
            matches!(phase, Ok(Phase::Moving | Phase::Recalled | Phase::Done))
        })
    }

    /// Zero until a member of some communicator has died. From then on it grows whenever a request may have failed.
    pub fn mishaps(&self) -> u64 {
        self.with(|state| match state.peers.dead.len() as u64 {
            deaths @ 1.. if state.troubled => deaths + state.requests.failures,
            _ => 0,
        })
    }

    /// Lets the request run to its end with nobody waiting for it.
    pub fn release(&self, id: RequestId) -> Result<()> {
        self.with_request(id, |state, index| match state.requests[index].phase {
            Phase::Done => state.requests.remove(index),
            _ => state.requests[index].released = true,
        })
    }

    /// Waits for the sends on some communicators that nobody else will wait for.
    pub fn await_released_sends(&self, is_concerned: impl Fn(&Comm) -> bool) {
        self.wait_until(|| {
            self.with(|state| {
                let mut requests = state.requests.indices().map(|index| &state.requests[index]);
                let is_left = requests.any(|it| {
                    it.released
                        && matches!(it.phase, Phase::Queued | Phase::Announced | Phase::Moving)
                        && is_concerned(&state.comms[it.comm].comm)
                });
                (!is_left).then_some(())
            })
        });
    }

    /// Ends a send or a receive as cancelled, unless it has matched. Of a send-receive it ends the
    /// receive.
    pub fn cancel(&self, id: RequestId) -> Result<()> {
        self.with_request(id, |state, index| {
            state.withdraw(state.receive_of(index).unwrap_or(index), None)
        })
    }

    /// Starts a generalized request, which ends only with [`Self::complete_external`].
    pub fn start_external(&self) -> Result<RequestId> {
        self.start_kept(Keeper::Program)
    }

    /// Likewise, for one that the library ends as its other requests do.
    pub fn start_gate(&self) -> Result<RequestId> {
        self.start_kept(Keeper::Engine)
    }

    /// Likewise, for one that ends with [`Self::complete_from_outside`] whatever the ranks do.
    pub fn start_errand(&self) -> Result<RequestId> {
        self.start_kept(Keeper::Outside)
    }

    pub(crate) fn start_kept(&self, keeper: Keeper) -> Result<RequestId> {
        self.start(|state| Some(state.requests.insert_kept(self.own.slot, keeper)))
    }

    /// Ends a request that [`Self::start_external`] began.
    pub fn complete_external(&self, id: RequestId) -> Result<()> {
        self.with_request(id, |state, index| {
            if state.requests[index].phase == Phase::External {
                state.requests.complete(index);
            }
        })
    }

    /// The requests, and the messages without a receive, that this engine holds.
    pub fn outstanding(&self) -> usize {
        self.with(|state| state.requests.live() + state.arrivals.len())
    }

    /// Gives an id to the request that `post` makes. `None` is a send that has gone already.
    #[inline(always)]
    pub(crate) fn start(&self, post: impl FnOnce(&mut State) -> Option<u32>) -> Result<RequestId> {
        self.with(
            #[inline(always)]
            |state| {
                state.requests.check_room()?;
                Ok(post(state).map_or(RequestId::SENT, |index| state.requests.id(index)))
            },
        )
    }

    fn with_request(&self, id: RequestId, work: impl FnOnce(&mut State, u32)) -> Result<()> {
        if id == RequestId::SENT {
            return Ok(());
        }
        self.with(|state| state.requests.find(id).map(|index| work(state, index)))
    }
}

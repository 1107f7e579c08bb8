//! The engine, its progress loop, and the ways to wait for a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_transport::{Process, Transport};

use crate::coll::Algorithm;
use crate::idle::{Idle, Patience};
use crate::lock::{self, Lock, Sharing};
use crate::outside::Completions;
use crate::request::{Keeper, Phase};
use crate::state::State;
use crate::watch::Focus;
use crate::{Comm, Outcome, RequestId, Result, Status};

/// Steps between chances for other threads and for tasks.
pub(crate) const BATCH: usize = 256;

/// An engine's place in its job, and its settings.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub process: Process,
    pub world_size: usize,
    /// The same at all ranks of the world, and random, so that no other world has it.
    pub world_id: u64,
    /// The largest message that is sent without waiting for its receive.
    pub eager_limit: usize,
    /// What all peers together may make this process hold for messages it has not asked for.
    pub unexpected_limit: usize,
    /// The smallest message that is copied straight between address spaces.
    pub direct_threshold: usize,
    /// How long a waiting thread stays awake.
    pub spin_time: Duration,
    /// Ranks outnumber CPUs.
    pub crowded: bool,
    /// Overrides the cost model, though not a star or shares, wherever it can serve. The same on every rank.
    pub algorithm: Option<Algorithm>,
}

/// One process's share of MPI.
pub struct Engine {
    state: Lock<State>,
    pub(crate) patience: Patience,
    pub(crate) has_background: AtomicBool,
    pub(crate) completions: Completions,
    pub(crate) config: Config,
    /// Or it has met another world.
    pub(crate) spans_hosts: AtomicBool,
    /// The whole world is on this host, and outnumbers its CPUs.
    pub(crate) is_one_crowd: bool,
    /// A freed communicator that spans worlds is still in use.
    pub(crate) has_lingering: AtomicBool,
    world: Arc<Comm>,
    own: Arc<Comm>,
}

/// What one round of progress came to.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    Ready,
    Moved,
    Idle,
}

impl Engine {
    /// An engine that any number of threads may use at once.
    pub fn new(transport: Box<dyn Transport>, config: Config) -> Self {
        let patience = Patience::new(transport.doorbell(), &config);
        let mut hosts = (0..config.world_size as u32).map(|it| transport.host(Process(it)));
        let spans_hosts = hosts.any(|host| host != transport.host(config.process));
        let is_one_crowd = config.crowded && !spans_hosts;
        let mut state = State::new(transport, config, is_one_crowd);
        let (world, own) = state.predefined_comms();
        Self {
            state: Lock::new(state),
            patience,
            has_background: false.into(),
            completions: Completions::default(),
            config,
            spans_hosts: spans_hosts.into(),
            is_one_crowd,
            has_lingering: false.into(),
            world,
            own,
        }
    }

    /// Stops locking, if a [`Background`](crate::Background) thread can still get in then.
    ///
    /// # Safety
    /// No two threads of the program ever call this engine at once, apart from those that have
    /// called [`Self::admit_threads`].
    pub unsafe fn assume_serialized(&mut self) {
        if lock::can_share() {
            // SAFETY: the caller promises it, and the library's threads share the lock first.
            unsafe { self.state.assume_serialized() }
        }
    }

    /// Lets the calling thread use this engine beside the others from now on, even after
    /// [`Self::assume_serialized`].
    pub fn admit_threads(&self) {
        self.state.share_for_good();
    }

    /// Lets the background thread call this engine for as long as it keeps the result.
    pub(crate) fn share(&self) -> Option<Sharing<'_, State>> {
        self.state.share()
    }

    pub(crate) fn share_patiently(&self) -> Option<Sharing<'_, State>> {
        self.state.share_patiently()
    }

    /// A number that the processes of one world share exactly if they run on one host.
    pub fn host(&self) -> u32 {
        self.with(|state| state.transport.host(self.config.process))
    }

    #[inline]
    pub fn spans_hosts(&self) -> bool {
        self.spans_hosts.load(Ordering::Relaxed)
    }

    /// `MPI_COMM_WORLD`.
    #[inline]
    pub fn world(&self) -> &Arc<Comm> {
        &self.world
    }

    /// `MPI_COMM_SELF`.
    #[inline]
    pub fn own(&self) -> &Arc<Comm> {
        &self.own
    }

    /// Runs `work`, which calls no code of the user's, on the state.
    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        let mut stirred = false;
        let result = self.state.with(
            #[inline(always)]
            |state| {
                let events = state.requests.events;
                let result = work(state);
                stirred = self.state.is_shared() && state.requests.events != events;
                result
            },
        );
        if stirred {
            // This thread may have finished what another one sleeps on.
            self.patience.bell.ring();
        }
        result
    }

    /// As [`Self::with`], for work that ends no request.
    #[inline(always)]
    pub(crate) fn with_quietly<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.state.with(work)
    }

    /// Runs `work`, which may poll the transport so many times: as long as this thread would spin
    /// anyway.
    #[inline(always)]
    pub(crate) fn with_polls<R>(&self, work: impl FnOnce(&mut State, u32) -> R) -> R {
        self.patience.attend();
        let polls = self.patience.polls_in_one_go(self.state.is_shared());
        self.with(
            #[inline(always)]
            |state| work(state, polls),
        )
    }

    /// Makes progress until `ready` holds, and no further: a message left in the transport can
    /// still go straight to a receive that is about to be posted.
    #[inline(always)]
    fn round(&self, mut ready: impl FnMut(&mut State) -> bool) -> Round {
        self.patience.attend();
        let (round, has_tasks) = self.with(|state| {
            let mut steps = 0;
            let round = loop {
                if ready(state) {
                    break Round::Ready;
                }
                if steps == BATCH || !state.step() {
                    break if steps == 0 { Round::Idle } else { Round::Moved };
                }
                steps += 1;
            };
            (round, !state.requests.ready.is_empty())
        });
        if !(self.take_completions() | has_tasks) {
            return if round == Round::Idle && self.sweep_lingering() {
                Round::Moved
            } else {
                round
            };
        }
        self.run_tasks(|_| true);
        if round == Round::Idle { Round::Moved } else { round }
    }

    #[inline(always)]
    pub(crate) fn wait_state<R>(
        &self,
        focus: Focus,
        mut ready: impl FnMut(&mut State) -> Option<R>,
    ) -> R {
        let (mut idle, mut found) = (Idle::FRESH, None);
        loop {
            match self.round(|state| ready(state).map(|value| found = Some(value)).is_some()) {
                Round::Ready => return found.expect("the round was ready"),
                Round::Moved => idle = Idle::FRESH,
                Round::Idle => idle.pause(&self.patience, focus),
            }
        }
    }

    #[inline]
    pub(crate) fn test_state<R>(
        &self,
        mut ready: impl FnMut(&mut State) -> Option<R>,
    ) -> Option<R> {
        let mut found = None;
        match self.round(|state| ready(state).map(|value| found = Some(value)).is_some()) {
            Round::Ready => {}
            Round::Moved => found = self.with(ready),
            Round::Idle => self.patience.after_empty_test(),
        }
        found
    }

    /// Does what can be done now. False if there was nothing.
    pub fn progress(&self) -> bool {
        self.round(|_| false) != Round::Idle
    }

    /// As [`Self::progress`], but leaves alone the tasks that call the program's code.
    pub(crate) fn progress_in_background(&self) -> bool {
        self.with(State::catch_up)
            | self.take_completions()
            | self.run_tasks(|task| !task.calls_program)
            | self.sweep_lingering()
    }

    /// Blocks until `ready` gives a value. It is asked again after any request has ended.
    #[inline]
    pub fn wait_until<R>(&self, mut ready: impl FnMut() -> Option<R>) -> R {
        let mut seen = None;
        loop {
            if let Some(value) = ready() {
                return value;
            }
            seen = self.wait_state(Focus::Any, |state| {
                let events = Some(state.requests.events);
                (events != seen).then_some(events)
            });
        }
    }

    /// Asks `ready`, and asks again after some progress if it gave nothing.
    pub fn test_until<R>(&self, mut ready: impl FnMut() -> Option<R>) -> Option<R> {
        ready().or_else(|| {
            if !self.progress() {
                self.patience.after_empty_test();
                return None;
            }
            ready()
        })
    }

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

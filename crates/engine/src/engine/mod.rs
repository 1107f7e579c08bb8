//! The engine and its progress loop.

mod requests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_transport::{Process, Transport};

use crate::Comm;
use crate::coll::Algorithm;
use crate::idle::{Idle, Patience};
use crate::lock::{self, Lock, Sharing};
use crate::outside::Completions;
use crate::state::State;
use crate::watch::Focus;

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
    /// The world has several hosts, or this process has met another world.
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
}

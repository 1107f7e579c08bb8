//! What a thread does while it waits: spin briefly, then yield, then sleep.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use muster_transport::Doorbell;

use crate::Config;

/// Empty polls before the first yield: some tens of microseconds.
const SPINS: u32 = 1024;
/// Empty tests and probes between yields, for programs that wait in a loop of their own.
const TESTS: u32 = 256;
/// A yield that takes this long has let another thread run on this CPU.
const SWITCH: Duration = Duration::from_nanos(1500);
/// The longest that a rank stays awake when ranks outnumber CPUs. Under a cgroup quota, yielding
/// uses up time that the others need.
const CROWDED_AWAKE: Duration = Duration::from_micros(200);
/// The first nap bounds the delay of a frame that did not ring: see [`Doorbell`].
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(500);

/// How this rank waits.
pub(crate) struct Patience {
    pub bell: Arc<dyn Doorbell>,
    awake: Duration,
    crowded: bool,
    /// The last yield ran someone else, as when a wrapper has pinned all ranks to one CPU.
    contended: AtomicBool,
    empty_tests: AtomicU32,
}

impl Patience {
    pub fn new(bell: Arc<dyn Doorbell>, config: &Config) -> Self {
        let Config { crowded, spin_time, .. } = *config;
        let awake = if crowded { spin_time.min(CROWDED_AWAKE) } else { spin_time };
        Self { bell, awake, crowded, contended: false.into(), empty_tests: 0.into() }
    }

    fn may_spin(&self) -> bool {
        !self.crowded && !self.contended.load(Relaxed)
    }

    /// Returns the time at which it began.
    fn yield_now(&self) -> Instant {
        let start = Instant::now();
        std::thread::yield_now();
        if !self.crowded {
            self.contended.store(start.elapsed() > SWITCH, Relaxed);
        }
        start
    }

    /// Notes a test or a probe that found nothing to do.
    pub fn after_empty_test(&self) {
        let tests = self.empty_tests.load(Relaxed).wrapping_add(1);
        self.empty_tests.store(tests, Relaxed);
        if !self.may_spin() || tests.is_multiple_of(TESTS) {
            self.yield_now();
        }
    }
}

/// How far one wait has come since anything last happened.
#[derive(Clone, Copy)]
pub(crate) enum Idle {
    Spinning(u32),
    Yielding { since: Instant },
    Armed { ticket: u32, nap: Duration },
}

impl Idle {
    pub const FRESH: Self = Self::Spinning(0);

    /// Passes some time after an empty poll. The caller polls between any two pauses, so it also
    /// does between arming the bell and sleeping.
    #[inline]
    pub fn pause(&mut self, patience: &Patience) {
        match self {
            Self::Spinning(spins) if *spins < SPINS && patience.may_spin() => {
                *spins += 1;
                std::hint::spin_loop();
            }
            _ => self.give_way(patience),
        }
    }

    #[cold]
    fn give_way(&mut self, patience: &Patience) {
        let arm = || Self::Armed { ticket: patience.bell.arm(), nap: FIRST_NAP };
        match *self {
            Self::Spinning(_) => *self = Self::Yielding { since: patience.yield_now() },
            Self::Yielding { since } => {
                if patience.yield_now() - since >= patience.awake {
                    *self = arm();
                }
            }
            Self::Armed { ticket, nap } => {
                // A ring that brings this thread no work sends it straight back to sleep.
                *self = if patience.bell.sleep(ticket, nap) {
                    arm()
                } else {
                    Self::Armed { ticket, nap: (nap * 8).min(LONGEST_NAP) }
                };
            }
        }
    }
}

//! What a thread does while it waits: spin briefly, then yield, then sleep.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use muster_transport::Doorbell;

use crate::Config;
use crate::watch::{Focus, Roll};

/// Empty polls before the first yield: some tens of microseconds.
const SPINS: u32 = 1024;
/// Empty tests and probes between yields, for programs that wait in a loop of their own.
const TESTS: u32 = 256;
/// A yield that takes this long has let another thread run on this CPU.
const SWITCH: Duration = Duration::from_nanos(1500);
/// A yield that takes this long has lost a whole time slice to a thread that does not yield back.
/// Linux's slices are at least 0.7 ms with one CPU and 1.4 ms with more. Among many ranks that take
/// turns, the others' copies alone can last for the shorter time.
const SLICE: Duration = Duration::from_micros(500);
const SLICE_AMONG_MANY: Duration = Duration::from_micros(1300);
/// If that happens again in short order, waits sleep and do not yield for as long as the slice: the
/// scheduler runs a thread that it has woken ahead of a busy one. Each further loss doubles that time,
/// up to this factor.
const SHUN_YIELDING: u32 = 16;
/// Once no slice has been lost for so long, so many turns go untimed between two that are timed. The
/// clock takes a fortieth of a turn.
const CALM: Duration = Duration::from_millis(50);
const UNTIMED: u32 = 7;
/// The longest that a rank stays awake when ranks outnumber CPUs, while its yields run others.
const CROWDED_AWAKE: Duration = Duration::from_millis(1);
/// Likewise while they do not, as under a cgroup quota. They then use up time that the others need.
const QUOTA_AWAKE: Duration = Duration::from_micros(200);
/// About two switches between processes.
const LINGER: Duration = Duration::from_micros(6);
/// Polls between arming the bell and sleeping, in which a frame that did not ring becomes visible.
/// The first nap bounds the delay of one that takes longer: see [`Doorbell`].
const ARMED_SPINS: u32 = 16;
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(500);

/// How this rank waits.
pub(crate) struct Patience {
    pub bell: Arc<dyn Doorbell>,
    /// The same bell, to sleep on once other worlds must be able to wake this process.
    pub wider_bell: OnceLock<Arc<dyn Doorbell>>,
    awake: Duration,
    slice: Duration,
    crowded: bool,
    /// The last yield ran someone else, as when a wrapper has pinned all ranks to one CPU.
    contended: AtomicBool,
    /// The nanoseconds after `epoch` until which waits do not yield.
    shun_until: AtomicU64,
    /// The time slices that yields have lost in short order.
    losses: AtomicU32,
    /// The turns that may yet be given with no look at the clock.
    untimed: AtomicU32,
    epoch: Instant,
    empty_tests: AtomicU32,
    /// The program has made progress since the background thread last looked.
    attended: AtomicBool,
    /// The program's threads that sleep in a wait, and so will make progress when it is due.
    sleepers: AtomicU32,
    /// One has given way since the monitor last looked.
    waited: AtomicBool,
    pub roll: Roll,
    /// How often they have slept, and for how many nanoseconds.
    pub sleeps: AtomicU64,
    pub asleep: AtomicU64,
}

impl Patience {
    pub fn new(bell: Arc<dyn Doorbell>, config: &Config) -> Self {
        let Config { crowded, spin_time, .. } = *config;
        let awake = if crowded { spin_time.min(CROWDED_AWAKE) } else { spin_time };
        let (contended, shun_until, empty_tests, attended, sleepers, sleeps, asleep) =
            Default::default();
        let epoch = Instant::now();
        Self {
            bell,
            wider_bell: OnceLock::new(),
            awake,
            slice: if crowded && config.world_size > 4 { SLICE_AMONG_MANY } else { SLICE },
            crowded,
            contended,
            shun_until,
            losses: 0.into(),
            untimed: 0.into(),
            epoch,
            empty_tests,
            attended,
            sleepers,
            waited: false.into(),
            roll: Roll::default(),
            sleeps,
            asleep,
        }
    }

    #[inline(always)]
    pub fn attend(&self) {
        self.attended.store(true, Relaxed);
    }

    /// Wakes every sleeper to see what this thread has stored. The bell has no fence of its own.
    pub fn rouse(&self) {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        self.bell.ring();
    }

    pub fn forget_attendance(&self) {
        self.attended.store(false, Relaxed);
    }

    pub fn is_attended(&self) -> bool {
        self.attended.load(Relaxed) || self.sleepers.load(Relaxed) > 0
    }

    pub fn sleepers(&self) -> usize {
        self.sleepers.load(Relaxed) as usize
    }

    #[inline]
    pub fn note_waiting(&self) {
        self.waited.store(true, Relaxed);
    }

    pub fn take_waited(&self) -> bool {
        self.waited.swap(false, Relaxed) || self.sleepers() > 0
    }

    fn may_spin(&self) -> bool {
        !self.crowded && !self.contended.load(Relaxed)
    }

    fn awake(&self) -> Duration {
        let is_alone = self.crowded && !self.contended.load(Relaxed);
        if is_alone { self.awake.min(QUOTA_AWAKE) } else { self.awake }
    }

    /// How often a receive may poll without letting go of the engine.
    #[inline]
    pub fn polls_in_one_go(&self, shared: bool) -> u32 {
        if !shared && self.may_spin() { SPINS / 4 } else { 1 }
    }

    fn shuns_yielding(&self, now: Duration) -> bool {
        (now.as_nanos() as u64) < self.shun_until.load(Relaxed)
    }

    /// Lets other ranks have a turn, if that is how a wait would begin.
    #[inline]
    pub fn give_turn(&self) -> bool {
        if let Some(left) = self.untimed.load(Relaxed).checked_sub(1) {
            self.untimed.store(left, Relaxed);
            std::thread::yield_now();
            return true;
        }
        let now = (self.crowded && !self.awake.is_zero()).then(|| self.epoch.elapsed());
        now.filter(|&now| !self.shuns_yielding(now)).map(|now| self.yield_at(now)).is_some()
    }

    /// Gives the ranks on this CPU one turn, and then spins for those on others. A second yield would
    /// cost a second turn each, though they wait for this rank.
    pub fn linger(&self, mut is_ready: impl FnMut() -> bool) {
        if !is_ready() && self.give_turn() {
            let since = Instant::now();
            while !is_ready() && since.elapsed() < LINGER {
                std::hint::spin_loop();
            }
        }
    }

    /// Yields, at the time `now`, and learns from how long that takes.
    fn yield_at(&self, now: Duration) {
        std::thread::yield_now();
        self.learn(now, self.epoch.elapsed() - now);
    }

    fn learn(&self, now: Duration, away: Duration) {
        self.contended.store((SWITCH..self.slice).contains(&away), Relaxed);
        if away >= self.slice {
            let is_again = now < Duration::from_nanos(self.shun_until.load(Relaxed)) + 2 * away;
            let losses = if is_again { self.losses.load(Relaxed).saturating_add(1) } else { 1 };
            self.losses.store(losses, Relaxed);
            let times = losses.checked_sub(2).map_or(0, |it| 2u32.saturating_pow(it));
            let shun = (away * times.min(SHUN_YIELDING)).min(LONGEST_NAP);
            self.shun_until.store((now + away + shun).as_nanos() as u64, Relaxed);
        }
        let is_calm = self.crowded
            && !self.awake.is_zero()
            && (self.losses.load(Relaxed) == 0 || !self.shuns_yielding(now.saturating_sub(CALM)));
        self.untimed.store(if is_calm { UNTIMED } else { 0 }, Relaxed);
    }

    /// Notes a test or a probe that found nothing to do.
    pub fn after_empty_test(&self) {
        let tests = self.empty_tests.load(Relaxed).wrapping_add(1);
        self.empty_tests.store(tests, Relaxed);
        if !self.may_spin() || tests.is_multiple_of(TESTS) {
            self.yield_at(self.epoch.elapsed());
        }
    }
}

/// How far one wait has come since anything last happened.
#[derive(Clone, Copy)]
pub(crate) enum Idle {
    Spinning(u32),
    /// `heard` is the roll call that was open before the last poll.
    Yielding {
        since: Duration,
        heard: u32,
    },
    Armed {
        ticket: u32,
        spins: u32,
        nap: Duration,
        heard: u32,
    },
}

impl Idle {
    pub const FRESH: Self = Self::Spinning(0);

    /// Passes some time after an empty poll. The caller polls between any two pauses, so it also
    /// does between arming the bell and sleeping.
    #[inline]
    pub fn pause(&mut self, patience: &Patience, focus: Focus) {
        match self {
            Self::Spinning(spins) if *spins < SPINS && patience.may_spin() => {
                *spins += 1;
                std::hint::spin_loop();
            }
            _ => self.give_way(patience, focus),
        }
    }

    pub fn armed(patience: &Patience) -> Self {
        Self::Armed { ticket: patience.bell.arm(), spins: 0, nap: FIRST_NAP, heard: 0 }
    }

    /// As [`Self::pause`], for a thread that has armed the bell.
    pub fn doze(&mut self, patience: &Patience) {
        let Self::Armed { ticket, spins, nap, .. } = self else { return };
        if *spins < ARMED_SPINS {
            *spins += 1;
            std::hint::spin_loop();
        } else if patience.wider_bell.get().unwrap_or(&patience.bell).sleep(*ticket, *nap) {
            // A ring that brings this thread no work sends it straight back to sleep.
            *self = Self::armed(patience);
        } else {
            *nap = (*nap * 8).min(LONGEST_NAP);
        }
    }

    #[cold]
    fn give_way(&mut self, patience: &Patience, focus: Focus) {
        if let Self::Yielding { heard, .. } | Self::Armed { heard, .. } = *self {
            patience.roll.answer(heard, focus);
        }
        patience.note_waiting();
        match self {
            Self::Armed { spins, .. } => {
                let since = (*spins == ARMED_SPINS).then(Instant::now);
                patience.sleepers.fetch_add(1, Relaxed);
                self.doze(patience);
                if let Some(since) = since {
                    patience.sleeps.fetch_add(1, Relaxed);
                    patience.asleep.fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
                }
                patience.attend();
                patience.sleepers.fetch_sub(1, Relaxed);
            }
            Self::Spinning(_) | Self::Yielding { .. } => {
                let now = patience.epoch.elapsed();
                let since = if let Self::Yielding { since, .. } = *self { since } else { now };
                if patience.shuns_yielding(now) || now - since >= patience.awake() {
                    *self = Self::armed(patience);
                } else {
                    patience.yield_at(now);
                    *self = Self::Yielding { since, heard: 0 };
                }
            }
        }
        if let Self::Yielding { heard, .. } | Self::Armed { heard, .. } = self {
            *heard = patience.roll.listen();
        }
    }
}

#[cfg(test)]
#[path = "idle_tests.rs"]
mod tests;

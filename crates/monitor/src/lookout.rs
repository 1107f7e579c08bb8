//! The monitor's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use muster_bootstrap::Settings;
use muster_engine::watch::{Sleeper, Stack};
use muster_watch::{Activity, Blockage, Doubt, News, Portrait, Question, Ranks};

use crate::beacon::Sighting;
use crate::{Shared, process, stack};

const LONGEST_PERIOD: Duration = Duration::from_millis(250);
/// How long threads get to answer the roll. Those that sleep need a CPU for it.
const ROLL_PATIENCE: Duration = Duration::from_secs(1);
/// One that has only yielded may have left MPI since.
const BRIEF_PATIENCE: Duration = Duration::from_millis(50);
/// An examination looks at every request, so the next waits this many times as long as it took.
const REST: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(1);
const TALLY_PERIOD: Duration = Duration::from_secs(1);

pub struct Lookout {
    shared: Arc<Shared>,
    /// When a rank is to say that it is blocked. Missing if it never is.
    delay: Option<Duration>,
    stall_time: Duration,
    sighting: Option<Sighting>,
    /// When a call was last seen to begin or end.
    call_time: Instant,
    /// While threads wait: the engine's stamp, and since when it has been that.
    stillness: Option<(u64, Instant)>,
    /// What the launcher takes to be so.
    told: Option<Blockage>,
    next_examination: Instant,
    tally_time: Instant,
    reader: stack::Reader,
}

impl Lookout {
    pub fn new(shared: Arc<Shared>, settings: &Settings) -> Self {
        let Settings { deadlock_time, stall_time, .. } = *settings;
        let stall_time = if stall_time.is_zero() { Duration::MAX } else { stall_time };
        let (delay, now) = (Some(deadlock_time).filter(|it| !it.is_zero()), Instant::now());
        Self {
            shared,
            delay,
            stall_time,
            sighting: None,
            call_time: now,
            stillness: None,
            told: None,
            next_examination: now,
            tally_time: now,
            reader: stack::Reader::default(),
        }
    }

    pub fn run(mut self) {
        let period = self.delay.map_or(LONGEST_PERIOD, |delay| delay.min(self.stall_time) / 2);
        let period = period.clamp(Duration::from_millis(1), LONGEST_PERIOD);
        while let Ok(question) = self.shared.line.listen(period) {
            self.look();
            match question {
                Some(question) => self.answer(&question),
                None => self.report(),
            }
            if self.tally_time.elapsed() >= TALLY_PERIOD {
                self.tally_time = Instant::now();
                self.shared.recorder.iter().for_each(|recorder| recorder.send_tally());
            }
        }
    }

    fn look(&mut self) {
        let Shared { engine, beacon, .. } = &*self.shared;
        self.sighting = beacon.get().map(|beacon| beacon.sight());
        if self.sighting.as_ref().is_none_or(|it| !it.is_unchanged) {
            self.call_time = Instant::now();
        }
        // A program that is busy with one call after another is not to be disturbed.
        let may_be_still =
            self.shared.is_multiple || self.sighting.as_ref().is_none_or(|it| it.is_unchanged);
        let stamp = (engine.has_waited() && may_be_still).then(|| engine.stamp()).flatten();
        let before = self.stillness.filter(|&(before, _)| Some(before) == stamp);
        self.stillness = before.or(stamp.map(|stamp| (stamp, Instant::now())));
    }

    fn time_still(&self) -> Duration {
        self.stillness.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }

    fn has_waited_long(&self) -> bool {
        self.delay.is_some_and(|it| self.time_still() >= it.min(self.stall_time))
    }

    /// Tells the launcher when this rank has long been blocked, and when it no longer is.
    fn report(&mut self) {
        let (start, mut blockage) = (Instant::now(), None);
        if self.has_waited_long() {
            if start < self.next_examination {
                return;
            }
            blockage = self.examine(&Ranks::default(), None).0.testimony.map(|it| it.blockage);
            self.next_examination = start + (start.elapsed() * REST).min(LONGEST_REST);
        }
        if blockage != self.told {
            self.shared.line.tell(&News::Blocked(blockage.clone()));
            self.told = blockage;
        }
    }

    fn examine(
        &self,
        suspects: &Ranks,
        capture: Option<fn() -> Stack>,
    ) -> (Portrait, Vec<Sleeper>) {
        let engine = &self.shared.engine;
        let Some(stamp) = engine.stamp() else { return Default::default() };
        let patience = if self.stillness.is_some() { ROLL_PATIENCE } else { BRIEF_PATIENCE };
        let sleepers = engine.call_roll(capture, patience);
        // Before the stamp is read again: a thread may do its last deed and then end.
        let census = process::census();
        let mut portrait = engine.examine(stamp, &sleepers, suspects);
        let is_due = |blockage: &Blockage| {
            self.stillness.is_some_and(|(stamp, _)| stamp == blockage.stamp)
                && self.has_waited_long()
        };
        portrait.testimony.take_if(|it| !is_due(&it.blockage));
        if let Some(blockage) = portrait.testimony.as_mut().map(|it| &mut it.blockage) {
            let known = sleepers.len() + self.shared.bystanders.load(Relaxed);
            let has_others = census.as_ref().is_none_or(|it| it.threads != known);
            if self.shared.is_multiple && has_others {
                blockage.doubt = Some(Doubt::Threads);
            } else if census.is_some_and(|it| it.is_traced) {
                blockage.doubt = Some(Doubt::Debugger);
            }
            blockage.is_overdue = self.time_still() >= self.stall_time;
        }
        (portrait, sleepers)
    }

    fn answer(&mut self, question: &Question) {
        let (mut portrait, sleepers) = self.examine(&question.ranks, Some(stack::capture));
        let call = self.sighting.as_ref().map_or("", |it| it.call);
        for (waiter, Sleeper { stack, .. }) in portrait.waiters.iter_mut().zip(sleepers) {
            let is_wanted = question.wants_stacks && stack.stated_call.is_none();
            let (own_call, frames) =
                if is_wanted { self.reader.read(&stack) } else { (None, vec![]) };
            waiter.stack_hash = stack::hash(&stack);
            waiter.call = own_call.unwrap_or(stack.stated_call.unwrap_or(call).into());
            waiter.stack = stack.stated_frames.unwrap_or(frames);
        }
        portrait.activity = match &self.sighting {
            _ if !portrait.waiters.is_empty() => Activity::Waiting,
            Some(Sighting { is_unchanged: true, is_inside: true, .. }) => Activity::Working,
            Some(Sighting { is_unchanged: true, .. }) => Activity::Computing,
            _ => Activity::Running,
        };
        (portrait.pid, portrait.call) = (std::process::id(), call.into());
        portrait.duration = self.call_time.elapsed().max(self.time_still());
        self.told = portrait.testimony.as_ref().map(|it| it.blockage.clone());
        self.shared.line.tell(&News::Answer(question.serial, Ok(portrait.into())));
    }
}

//! What the head learns by asking the ranks: deadlocks, their status, and their profile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use muster_watch::report::{self, Answers};
use muster_watch::{Absence, Answer, Judge, News, Question, Ranks, Tally, Trial};

use super::{Action, Head, Phase};
use crate::protocol::Order;

const DEADLOCKED: u8 = libc::EDEADLK as u8;
/// A large job's ranks block one after another, and each search looks at all.
const BETWEEN_SEARCHES: Duration = Duration::from_millis(20);
/// When only some ranks are stuck, those about to join them get this long, since they may be the cause.
const SETTLING: Duration = Duration::from_millis(500);
/// How long ranks get to answer, in each round.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) enum Purpose {
    Trial(Trial),
    /// What the other ranks do while these are stuck.
    Report {
        stuck: Ranks,
        is_proven: bool,
    },
    /// With the asker's number.
    Status(u32),
    TimeLimit,
}

/// What is to be shown takes a second round, for stacks, so that a slow one costs only itself. Of
/// ranks that have the same stacks, one is asked.
struct Inquiry {
    purpose: Purpose,
    wants_stacks: bool,
    /// Those who have yet to answer in this round.
    missing: BTreeSet<u32>,
    answers: Answers,
    due: Instant,
}

impl Inquiry {
    fn take(&mut self, rank: u32, answer: Answer) {
        if !self.missing.remove(&rank) {
            return;
        }
        if !self.wants_stacks {
            self.answers.insert(rank, answer);
            return;
        }
        for model in answer.iter().flat_map(|portrait| &portrait.waiters) {
            let all = self.answers.values_mut().flatten().flat_map(|it| &mut it.waiters);
            for waiter in all.filter(|it| it.stack_hash == model.stack_hash) {
                (waiter.call, waiter.stack) = (model.call.clone(), model.stack.clone());
            }
        }
    }

    fn ranks_with_new_stacks(&self) -> BTreeSet<u32> {
        let mut seen = BTreeSet::new();
        let mut ranks = BTreeSet::new();
        for (&rank, answer) in &self.answers {
            let waiters = answer.iter().flat_map(|portrait| &portrait.waiters);
            ranks.extend(waiters.filter(|it| seen.insert(it.stack_hash)).map(|_| rank));
        }
        ranks
    }
}

pub(super) struct Watch {
    judge: Judge,
    next_search: Instant,
    has_settled: bool,
    inquiries: BTreeMap<u32, Inquiry>,
    last_serial: u32,
    /// By world rank and world.
    tallies: BTreeMap<(u32, u64), Tally>,
}

impl Watch {
    pub fn new(now: Instant) -> Self {
        let (inquiries, tallies) = Default::default();
        Self {
            judge: Judge::new(0),
            next_search: now,
            has_settled: false,
            inquiries,
            last_serial: 0,
            tallies,
        }
    }

    pub fn place(&mut self, ranks: usize) {
        self.judge = Judge::new(ranks);
    }

    fn wants_search(&self) -> bool {
        let is_trial =
            |it: &Inquiry| matches!(it.purpose, Purpose::Trial(_) | Purpose::Report { .. });
        self.judge.has_news() && !self.inquiries.values().any(is_trial)
    }

    pub fn profile(&self) -> Vec<String> {
        report::profile(self.tallies.iter().map(|(&(rank, _), tally)| (rank, tally)))
    }
}

impl Head {
    pub(super) fn hear(&mut self, host: usize, rank: u32, news: News) {
        let watch = &mut self.watch;
        match news {
            News::Ready => {}
            News::Blocked(blockage) => watch.judge.hear(rank, blockage),
            News::Answer(serial, answer) => {
                // A late answer is still the rank's latest word.
                let testimony = answer.as_ref().ok().and_then(|it| it.testimony.as_ref());
                watch.judge.hear(rank, testimony.map(|it| it.blockage.clone()));
                if let Some(inquiry) = watch.inquiries.get_mut(&serial) {
                    inquiry.take(rank, answer);
                }
            }
            News::Trace(records) => self.actions.push(Action::Trace { host, rank, records }),
            News::Tally(tally) => _ = watch.tallies.insert((rank, tally.world), tally),
        }
    }

    /// [`Action::Status`] follows, with the same number.
    pub fn ask_for_status(&mut self, asker: u32, now: Instant) {
        self.inquire(Purpose::Status(asker), now);
    }

    pub(super) fn inquire(&mut self, purpose: Purpose, now: Instant) {
        self.inquire_beyond(Answers::new(), purpose, now);
    }

    /// Asks the ranks that have no answer among these.
    fn inquire_beyond(&mut self, mut answers: Answers, purpose: Purpose, now: Instant) {
        let ranks = match &purpose {
            Purpose::Trial(trial) => trial.suspects(),
            _ => (0..self.ranks.len() as u32).collect(),
        };
        let absence = |rank: u32| match self.phase {
            Phase::Starting => Some(Absence::BeforeInit),
            Phase::Over => Some(Absence::Ended),
            _ => self.hosts[self.places[rank as usize].0].lost.then_some(Absence::Ended),
        };
        answers.extend(ranks.iter().filter_map(|it| Some((it, Err(absence(it)?)))));
        let missing = ranks.iter().filter(|rank| !answers.contains_key(rank)).collect();
        self.ask(Inquiry { purpose, wants_stacks: false, missing, answers, due: now + PATIENCE });
    }

    fn ask(&mut self, inquiry: Inquiry) {
        self.watch.last_serial = self.watch.last_serial.wrapping_add(1);
        let (serial, wants_stacks) = (self.watch.last_serial, inquiry.wants_stacks);
        if !inquiry.missing.is_empty() {
            let ranks = inquiry.missing.iter().copied().collect();
            self.actions.push(Action::TellAll(Order::Ask(Question {
                serial,
                ranks,
                wants_stacks,
            })));
        }
        self.watch.inquiries.insert(serial, inquiry);
    }

    pub(super) fn watch_deadline(&self) -> Option<Instant> {
        let searches = self.phase == Phase::Running && self.watch.wants_search();
        let dues = self.watch.inquiries.values().map(|inquiry| inquiry.due);
        dues.chain(searches.then_some(self.watch.next_search)).min()
    }

    pub(super) fn keep_watch(&mut self, now: Instant) {
        let is_over = self.phase == Phase::Over;
        let has_ended =
            |_: &u32, it: &mut Inquiry| it.missing.is_empty() || now >= it.due || is_over;
        // One round may begin another, in which nobody is left to ask.
        while let Some((_, inquiry)) = { self.watch.inquiries.extract_if(.., has_ended).next() } {
            self.end_round(inquiry, now);
        }
        let watch = &mut self.watch;
        if self.phase == Phase::Running && watch.wants_search() && now >= watch.next_search {
            watch.next_search = now + BETWEEN_SEARCHES;
            if let Some(trial) = watch.judge.open_trial() {
                self.inquire(Purpose::Trial(trial), now);
            }
        }
    }

    fn end_round(&mut self, mut inquiry: Inquiry, now: Instant) {
        let unheard = if self.phase == Phase::Over { Absence::Ended } else { Absence::Silent };
        inquiry.missing.clone().into_iter().for_each(|rank| inquiry.take(rank, Err(unheard)));
        if inquiry.wants_stacks || matches!(inquiry.purpose, Purpose::Trial(_)) {
            return self.conclude(inquiry.purpose, inquiry.answers, now);
        }
        let missing = inquiry.ranks_with_new_stacks();
        self.ask(Inquiry { wants_stacks: true, missing, due: now + PATIENCE, ..inquiry });
    }

    fn conclude(&mut self, purpose: Purpose, answers: Answers, now: Instant) {
        match purpose {
            Purpose::Status(asker) => {
                self.actions.push(Action::Status(asker, self.with_hosts(answers)))
            }
            _ if self.phase != Phase::Running => {}
            Purpose::TimeLimit => {
                if answers.values().any(|it| !matches!(it, Err(Absence::BeforeInit))) {
                    self.mention("at the time limit:".into());
                    report::status(&answers, true).into_iter().for_each(|line| self.mention(line));
                }
                self.time_out(now);
            }
            Purpose::Trial(trial) => {
                let silent = answers.iter().filter(|(_, answer)| answer.is_err());
                silent.for_each(|(&rank, _)| self.watch.judge.hear(rank, None));
                let testimony_of = |rank| answers[&rank].as_ref().ok()?.testimony.as_ref();
                if !self.watch.judge.close_trial(&trial, testimony_of) {
                    return;
                }
                let (stuck, is_proven) = (trial.suspects(), trial.is_conclusive);
                if is_proven && stuck.len() < self.ranks.len() && !self.watch.has_settled {
                    (self.watch.has_settled, self.watch.next_search) = (true, now + SETTLING);
                    self.watch.judge.search_again();
                } else {
                    self.inquire_beyond(answers, Purpose::Report { stuck, is_proven }, now);
                }
            }
            Purpose::Report { stuck, is_proven } => {
                self.report_deadlock(&answers, &stuck, is_proven)
            }
        }
    }

    fn report_deadlock(&mut self, answers: &Answers, stuck: &Ranks, is_proven: bool) {
        let mut lines = report::deadlock(answers, stuck, is_proven);
        if self.family.is_spawned {
            lines[0].insert_str(0, "in a spawned job, ");
        }
        self.actions.extend(lines.into_iter().map(Action::Say));
        if is_proven {
            self.fail(DEADLOCKED, Some("the job was ended, since it could never finish".into()));
        }
    }

    fn with_hosts(&self, answers: Answers) -> Vec<(String, Answer)> {
        let host = |rank: u32| self.hosts[self.places[rank as usize].0].name.clone();
        answers.into_iter().map(|(rank, answer)| (host(rank), answer)).collect()
    }
}

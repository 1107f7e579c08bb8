//! What the head learns by asking the ranks: deadlocks, their status, and their profile.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use muster_watch::report::{self, Answers};
use muster_watch::{Absence, Answer, Judge, News, Question, Ranks, Tally, Trial};

use super::{Action, Head, Phase};
use crate::protocol::Order;

const DEADLOCKED: u8 = libc::EDEADLK as u8;
/// A large job's ranks block one after another, and each search looks at all.
const BETWEEN_SEARCHES: Duration = Duration::from_millis(20);
/// How long ranks get to answer. They may have debug information to read.
const TRIAL_PATIENCE: Duration = Duration::from_secs(4);
const STATUS_PATIENCE: Duration = Duration::from_secs(2);

pub(super) enum Purpose {
    Trial(Trial),
    /// With the asker's number.
    Status(u32),
    TimeLimit,
}

struct Inquiry {
    purpose: Purpose,
    ranks: Ranks,
    missing: usize,
    answers: Answers,
    due: Instant,
}

pub(super) struct Watch {
    judge: Judge,
    next_search: Instant,
    inquiries: BTreeMap<u32, Inquiry>,
    last_serial: u32,
    /// By world rank and world.
    tallies: BTreeMap<(u32, u64), Tally>,
}

impl Watch {
    pub fn new(now: Instant) -> Self {
        let (inquiries, tallies) = Default::default();
        Self { judge: Judge::new(0), next_search: now, inquiries, last_serial: 0, tallies }
    }

    pub fn place(&mut self, ranks: usize) {
        self.judge = Judge::new(ranks);
    }

    fn wants_search(&self) -> bool {
        let is_trial = |it: &Inquiry| matches!(it.purpose, Purpose::Trial(_));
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
                if let Some(inquiry) =
                    watch.inquiries.get_mut(&serial).filter(|it| it.ranks.contains(rank))
                    && inquiry.answers.insert(rank, answer).is_none()
                {
                    inquiry.missing -= 1;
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
        let (ranks, patience) = match &purpose {
            Purpose::Trial(trial) => (trial.suspects(), TRIAL_PATIENCE),
            _ => ((0..self.ranks.len() as u32).collect(), STATUS_PATIENCE),
        };
        let absence = |rank: u32| match self.phase {
            Phase::Starting => Some(Absence::BeforeInit),
            Phase::Over => Some(Absence::Ended),
            _ => self.hosts[self.places[rank as usize].0].lost.then_some(Absence::Ended),
        };
        let answers: Answers =
            ranks.iter().filter_map(|it| Some((it, Err(absence(it)?)))).collect();
        self.watch.last_serial = self.watch.last_serial.wrapping_add(1);
        let (serial, missing) = (self.watch.last_serial, ranks.len() - answers.len());
        if missing > 0 {
            self.actions
                .push(Action::TellAll(Order::Ask(Question { serial, ranks: ranks.clone() })));
        }
        let inquiry = Inquiry { purpose, ranks, missing, answers, due: now + patience };
        self.watch.inquiries.insert(serial, inquiry);
    }

    pub(super) fn watch_deadline(&self) -> Option<Instant> {
        let searches = self.phase == Phase::Running && self.watch.wants_search();
        let dues = self.watch.inquiries.values().map(|inquiry| inquiry.due);
        dues.chain(searches.then_some(self.watch.next_search)).min()
    }

    pub(super) fn keep_watch(&mut self, now: Instant) {
        let is_over = self.phase == Phase::Over;
        let has_ended = |_: &u32, it: &mut Inquiry| it.missing == 0 || now >= it.due || is_over;
        for (_, inquiry) in Vec::from_iter(self.watch.inquiries.extract_if(.., has_ended)) {
            self.conclude(inquiry, now);
        }
        let watch = &mut self.watch;
        if self.phase == Phase::Running && watch.wants_search() && now >= watch.next_search {
            watch.next_search = now + BETWEEN_SEARCHES;
            if let Some(trial) = watch.judge.open_trial() {
                self.inquire(Purpose::Trial(trial), now);
            }
        }
    }

    fn conclude(&mut self, Inquiry { purpose, ranks, mut answers, .. }: Inquiry, now: Instant) {
        let unheard = if self.phase == Phase::Over { Absence::Ended } else { Absence::Silent };
        ranks.iter().for_each(|rank| _ = answers.entry(rank).or_insert(Err(unheard)));
        match purpose {
            Purpose::Status(asker) => {
                self.actions.push(Action::Status(asker, self.with_hosts(answers)))
            }
            _ if self.phase != Phase::Running => {}
            Purpose::TimeLimit => {
                self.mention("at the time limit:".into());
                report::status(&answers, true).into_iter().for_each(|line| self.mention(line));
                self.time_out(now);
            }
            Purpose::Trial(trial) => {
                let silent = answers.iter().filter(|(_, answer)| answer.is_err());
                silent.for_each(|(&rank, _)| self.watch.judge.hear(rank, None));
                let testimony_of = |rank| answers[&rank].as_ref().ok()?.testimony.as_ref();
                if self.watch.judge.close_trial(&trial, testimony_of) {
                    self.report_deadlock(&answers, trial.is_conclusive);
                }
            }
        }
    }

    fn report_deadlock(&mut self, answers: &Answers, is_proven: bool) {
        let mut lines = report::deadlock(answers, is_proven);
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

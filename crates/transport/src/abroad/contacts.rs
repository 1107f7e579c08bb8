//! The living processes of other worlds that this one has been introduced to, and when one whose
//! connection is lost counts as dead.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use x25519_dalek::StaticSecret;

use super::{Name, Passport};
use crate::Process;
use crate::net::auth::{Party, Secret};
use crate::net::{Card, CardError, Loss};

/// More than a launcher takes to end its jobs after a death.
const LAUNCHER_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Contacts {
    pub(super) own: Passport,
    key: StaticSecret,
    failure_time: Duration,
    /// With the secret that only that process and this one can compute.
    living: FxHashMap<Process, (Passport, Secret)>,
    parties: FxHashMap<Party, Process>,
    /// Each with the time of its burial, and with the reason if it may be alive.
    missing: Vec<(Process, Instant, Option<String>)>,
}

impl Contacts {
    pub(super) fn new(own: Passport, key: StaticSecret, failure_time: Duration) -> Self {
        let (living, parties, missing) = Default::default();
        Self { own, key, failure_time, living, parties, missing }
    }

    pub(super) fn add(&mut self, process: Process, passport: &Passport) {
        self.living.entry(process).or_insert_with(|| {
            self.parties.insert(passport.party(), process);
            (*passport, self.key.diffie_hellman(&passport.key.into()).to_bytes())
        });
    }

    pub(super) fn remove(&mut self, process: Process) {
        self.living.remove(&process).map(|(passport, _)| self.parties.remove(&passport.party()));
    }

    pub(super) fn get(&self, process: Process) -> Option<&Passport> {
        self.living.get(&process).map(|(passport, _)| passport)
    }

    pub(super) fn named(&self, name: Name) -> Option<Process> {
        self.all().find(|&process| self.get(process).is_some_and(|it| it.name == name))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Process> {
        self.living.keys().copied()
    }

    pub fn party(&self, process: Process) -> Party {
        self.get(process).unwrap_or(&self.own).party()
    }

    pub fn find(&self, party: Party) -> Option<Process> {
        self.parties.get(&party).copied()
    }

    pub fn secret_with(&self, party: Party) -> Option<Secret> {
        Some(self.living[&self.find(party)?].1)
    }

    pub fn card(&self, peer: Process) -> Result<(Card, bool), CardError> {
        let passport = self.get(peer).ok_or(CardError::Empty)?;
        Ok((passport.card()?, passport.machine == self.own.machine))
    }

    pub fn note(&mut self, peer: Process, loss: Loss) {
        let fate = self.own.fate;
        let shares_fate = fate != 0 && self.get(peer).is_some_and(|it| it.fate == fate);
        let (delay, doubt) = match loss {
            Loss::Left => (Duration::ZERO, None),
            // The launcher is about to end this process too, and name the first cause.
            Loss::Gone(_) if shares_fate => (self.failure_time.max(LAUNCHER_TIME), None),
            Loss::Unreachable(reason) if shares_fate => (self.failure_time, Some(reason)),
            Loss::Gone(_) => (Duration::ZERO, None),
            // If its host is cut off from its launcher, its lease is over by then.
            Loss::Unreachable(reason) => (self.failure_time / 10 * 4, Some(reason)),
        };
        self.missing.push((peer, Instant::now() + delay, doubt));
    }

    #[inline]
    pub(super) fn has_missing(&self) -> bool {
        !self.missing.is_empty()
    }

    pub(super) fn take_due(&mut self) -> Vec<(Process, Option<String>)> {
        let now = Instant::now();
        let due = self.missing.extract_if(.., |(_, at, _)| now >= *at);
        due.map(|(peer, _, doubt)| (peer, doubt)).collect()
    }
}

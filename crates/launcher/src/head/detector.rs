//! When a host is given up, and what becomes of a rank that another cannot reach.

use std::time::{Duration, Instant};

use super::{Action, Head, Phase, State};
use crate::protocol::Order;

pub struct Suspicion {
    pub world: usize,
    pub accuser: u32,
    pub suspect: u32,
    pub reason: String,
    /// Until then, news of a death may still explain it.
    pub due: Instant,
    pub is_adjourned: bool,
}

/// How long a rank that cannot reach one that has finalized gets to finalize too.
const ADJOURNMENT: Duration = Duration::from_secs(10);

impl Head {
    /// A host's daemon has made its connections.
    pub fn called(&mut self, host: usize, now: Instant) {
        if self.is_awaited(host) {
            self.hosts[host].state = State::Live;
            self.hosts[host].heard = now;
            self.last_call = now;
        }
    }

    pub fn is_awaited(&self, host: usize) -> bool {
        self.hosts.get(host).is_some_and(|host| host.state == State::Awaited)
    }

    /// The names of the hosts that have not called, or the first few.
    pub fn awaited(&self) -> Option<String> {
        const SHOWN: usize = 8;
        let awaited = self.hosts.iter().filter(|host| host.state == State::Awaited);
        let names = Vec::from_iter(awaited.map(|host| host.name.as_str()));
        match names.len() {
            0 => None,
            1..=SHOWN => Some(names.join(", ")),
            all => Some(format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN)),
        }
    }

    /// When to stop waiting for them.
    pub fn call_deadline(&self) -> Option<Instant> {
        let waiting = self.hosts.iter().any(|host| host.state == State::Awaited);
        self.policy.timing.start().filter(|_| waiting).map(|limit| self.last_call + limit)
    }

    /// A host's connection has failed. Its ranks may still run, until its lease is over.
    pub fn broken(&mut self, host: usize, reason: &str) {
        let Some(state) = self.hosts.get(host).map(|host| host.state) else { return };
        let nothing_runs = self.phase == Phase::Starting || state == State::Done;
        let can_tell = self.policy.timing.silence().is_some();
        if state == State::Gone {
            return;
        } else if nothing_runs || !can_tell || !self.policy.fault_tolerant {
            let line = format!("lost host {}: {reason}", self.hosts[host].name);
            self.fail_for_loss(line, nothing_runs);
        }
        if nothing_runs || !can_tell {
            self.drop_host(host);
        } else {
            self.hosts[host].broken.get_or_insert_with(|| reason.to_owned());
        }
    }

    pub(super) fn silence_deadline(&self, host: usize) -> Option<Instant> {
        let host = &self.hosts[host];
        let watched = self.policy.remote && matches!(host.state, State::Live | State::Done);
        self.policy.timing.silence().filter(|_| watched).map(|limit| host.heard + limit)
    }

    pub(super) fn detect(&mut self, now: Instant) {
        for host in 0..self.hosts.len() {
            if self.silence_deadline(host).is_some_and(|deadline| now >= deadline) {
                let seconds = self.policy.timing.silence().unwrap_or_default().as_secs_f64();
                let silent = || format!("it has not answered for {seconds} s");
                let reason = self.hosts[host].broken.take().unwrap_or_else(silent);
                self.lose(host, &reason);
                self.drop_host(host);
            }
        }
        for mut suspicion in std::mem::take(&mut self.suspicions) {
            let parties = [suspicion.accuser, suspicion.suspect].map(|rank| rank as usize);
            let [accuser_is_out, suspect_is_out] = parties
                .map(|rank| self.worlds[suspicion.world].left[rank] || self.ranks[rank].condemned);
            if self.phase != Phase::Running
                || accuser_is_out
                || suspect_is_out && self.policy.fault_tolerant
            {
                continue;
            }
            // Nobody tells the accuser of one that has finalized, whose last frames may be lost.
            if suspect_is_out && !std::mem::replace(&mut suspicion.is_adjourned, true) {
                suspicion.due += ADJOURNMENT;
            }
            // A host that has been silent since may be the cause, and will be named for it.
            let heard = |&rank: &usize| match self.policy.remote {
                true => self.hosts[self.places[rank].0].heard,
                false => now,
            };
            let witnesses = &parties[..2 - usize::from(suspect_is_out)];
            match witnesses.iter().all(|rank| heard(rank) >= suspicion.due) {
                true => self.uphold(suspicion),
                false => self.suspicions.push(suspicion),
            }
        }
    }

    fn uphold(&mut self, Suspicion { world, accuser, suspect, reason, .. }: Suspicion) {
        let line = match accuser == suspect {
            true => format!("the network has failed for {}", self.describe(suspect)),
            false => format!("{} cannot reach {}", self.describe(accuser), self.describe(suspect)),
        };
        if !self.policy.fault_tolerant {
            return self.fail(1, Some(format!("{line}: {reason}")));
        }
        // One that cannot reach a second peer is the likelier cause, and must not have all killed.
        let is_repeating = std::mem::replace(&mut self.ranks[accuser as usize].has_accused, true);
        let (killed, which) =
            if is_repeating { (accuser, " either, and is") } else { (suspect, ", which is") };
        self.mention(format!("{line}{which} killed: {reason}"));
        self.ranks[killed as usize].condemned = true;
        let (host, local) = self.places[killed as usize];
        self.actions.push(Action::Tell(host, Order::Condemn { world: world as u32, local }));
    }

    /// Nothing runs on the host any more, for certain.
    pub(super) fn lose(&mut self, host: usize, reason: &str) {
        let line = format!("lost host {}: {reason}", self.hosts[host].name);
        self.fail_for_loss(line, true);
        self.hosts[host].lost = true;
        for &rank in &self.hosts[host].ranks {
            let rank = &mut self.ranks[rank as usize];
            if rank.exit.is_none() {
                rank.lost = true;
                self.first_loss.get_or_insert(1);
            }
        }
        (0..self.worlds.len()).for_each(|world| self.write_off(world, host));
    }

    fn fail_for_loss(&mut self, line: String, is_certain: bool) {
        let goes_on = self.policy.fault_tolerant && is_certain && self.phase != Phase::Starting;
        if goes_on || (self.finishing && self.status.is_none()) {
            self.mention(line.clone());
        }
        if !goes_on {
            self.fail(1, Some(line));
        }
    }

    /// Stops a world from waiting for a lost host.
    pub(super) fn write_off(&mut self, world: usize, host: usize) {
        self.hosts[host].ranks.iter().for_each(|&rank| self.worlds[world].depart(rank));
        self.add_cards(world, host, Vec::new());
    }

    pub(super) fn drop_host(&mut self, host: usize) {
        self.hosts[host].state = State::Gone;
        self.actions.push(Action::Drop(host));
    }
}

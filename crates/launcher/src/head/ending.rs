//! How a job ends: by a failure, a signal or its time limit, and with what words and status.

use std::time::Instant;

use nix::sys::signal::Signal;

use super::{Action, Head, Host, Phase, State, TIMED_OUT};
use crate::processes::Exit;
use crate::protocol::{Failure, Order};
use crate::signals::{self, Received};
use crate::{LINGER, own_line};

impl Head {
    /// Once the job is ending a death is no news, and must not cut short the others' grace.
    pub(super) fn failed(&mut self, rank: u32, failure: Failure) {
        if self.phase != Phase::Running {
            return;
        }
        let line = self.describe(rank) + &failure.what;
        if failure.is_abort || !self.policy.fault_tolerant || self.family.is_unborn {
            return self.fail(failure.status, Some(line));
        }
        self.ranks[rank as usize].lost = true;
        self.first_loss.get_or_insert(failure.status);
        if !self.ranks[rank as usize].condemned {
            self.mention(line);
        }
    }

    /// Kills the job.
    pub fn fail(&mut self, status: u8, verdict: Option<String>) {
        self.status.get_or_insert(status);
        self.verdict = self.verdict.take().or(verdict);
        self.family.has_failed = true;
        self.kill();
    }

    pub(super) fn kill(&mut self) {
        match std::mem::replace(&mut self.phase, Phase::Over) {
            Phase::Starting => {
                self.policy.quiet &= self.patience.is_some();
                (0..self.hosts.len()).for_each(|host| self.drop_host(host));
            }
            Phase::Running | Phase::Ending(_) => self.actions.push(Action::TellAll(Order::Kill)),
            Phase::Over => {}
        }
    }

    /// Nobody is waiting for the job any more.
    pub fn abandon(&mut self, now: Instant) {
        self.patience = Some(now + LINGER);
        self.kill();
    }

    pub fn signalled(&mut self, received: Received, now: Instant) {
        let number = received.signal as i32;
        if !signals::ENDING.contains(&received.signal) {
            self.actions.push(Action::TellAll(Order::Signal(number)));
        } else if self.patience.is_none() {
            let verdict = format!("the job was ended by {}", signals::name(number));
            self.interrupt(received, Exit::Signal(number).status(), verdict, now);
        } else if received.from_terminal {
            // Only a person means it twice: `timeout` signals both us and our process group.
            self.kill();
        }
    }

    /// That is how a host shuts down, which a fault-tolerant job outlives.
    pub(super) fn daemon_signalled(
        &mut self,
        host: usize,
        number: i32,
        now: Instant,
    ) -> Option<()> {
        let signal = Signal::try_from(number).ok()?;
        let name = signals::name(number);
        if self.phase == Phase::Running && self.policy.fault_tolerant {
            self.hosts[host].broken = Some(format!("its daemon got {name}"));
            self.actions.push(Action::Tell(host, Order::Kill));
        } else if self.phase == Phase::Running {
            let verdict = format!("the job was ended by {name} on {}", self.hosts[host].name);
            let received = Received { signal, from_terminal: false };
            self.interrupt(received, Exit::Signal(number).status(), verdict, now);
        }
        Some(())
    }

    /// Passes the signal to every process of the job, as a terminal would, and starts the grace time.
    fn interrupt(&mut self, received: Received, status: u8, verdict: String, now: Instant) {
        let end = now + self.policy.grace_time;
        self.patience = Some(end + LINGER);
        self.status.get_or_insert(status);
        self.verdict.get_or_insert(verdict);
        self.family.is_interrupted = true;
        if self.phase != Phase::Running {
            return self.kill();
        }
        let Received { signal, from_terminal } = received;
        self.actions
            .push(Action::TellAll(Order::Interrupt { signal: signal as i32, from_terminal }));
        self.phase = Phase::Ending(end);
    }

    pub(super) fn time_limit_verdict(&self) -> String {
        let seconds = self.policy.timeout.unwrap_or_default().as_secs_f64();
        format!("the job reached its time limit of {seconds} s")
    }

    pub(super) fn time_out(&mut self, now: Instant) {
        let received = Received { signal: Signal::SIGTERM, from_terminal: false };
        self.interrupt(received, TIMED_OUT, self.time_limit_verdict(), now);
    }

    pub fn is_out_of_patience(&self, now: Instant) -> bool {
        self.phase == Phase::Over && self.patience.is_some_and(|at| now >= at)
    }

    /// What is to follow all output. This comes once, when no rank runs anywhere, or when a host
    /// that does not answer has had the grace time.
    pub fn last_words(&mut self, now: Instant) -> Option<String> {
        let ended = self.hosts.iter().all(|host| host.state != State::Live);
        if self.finishing || self.phase != Phase::Over || !(ended || self.is_out_of_patience(now)) {
            return None;
        }
        self.finishing = true;
        // However long the killing took, a reader gets time for what is left.
        self.patience = self.patience.map(|at| at.max(now + LINGER));
        for host in 0..self.hosts.len() {
            if self.hosts[host].state == State::Live {
                self.drop_host(host);
            }
        }
        // The root of a spawn reports why it failed, and a signal is for the first job to name.
        let is_told = self.family.is_unborn || self.family.is_spawned && self.family.is_interrupted;
        let verdict = self.verdict.iter().filter(|_| !self.policy.quiet && !is_told);
        let profile = if self.policy.profile { self.watch.profile() } else { Vec::new() };
        let mut words: String = profile.iter().chain(verdict).map(|line| own_line(line)).collect();
        if self.policy.print_exit_codes && self.hosts.iter().all(|host| host.prepared) {
            let code = |&rank: &u32| {
                self.ranks[rank as usize].exit.map_or("?".to_owned(), |status| status.to_string())
            };
            let row = |host: &Host| {
                format!("[{}] {}", host.name, Vec::from_iter(host.ranks.iter().map(code)).join(","))
            };
            let rows = Vec::from_iter(self.hosts.iter().map(row));
            words += &own_line(&format_args!("exit codes: {}", rows.join(" ")));
        }
        Some(words)
    }

    /// With no cause to end it, a fault-tolerant job has the status of the lowest survivor that
    /// failed, or of the first death if nobody survived.
    pub fn status(&self) -> u8 {
        let of_survivors = self.status_of_survivors().or(self.first_loss);
        self.status.or(of_survivors.filter(|_| self.policy.fault_tolerant)).unwrap_or(0)
    }
}

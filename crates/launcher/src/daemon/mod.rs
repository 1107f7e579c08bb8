//! The node daemon: starts a host's ranks, watches them, reports to the head and obeys it.

mod admission;
mod line;
mod offspring;
mod rank;
pub mod remote;
mod spawn;
mod uplink;
mod watching;
mod world;

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::time::Instant;

use muster_transport::net::auth::Secret;
use nix::sys::signal::Signal;
use rustix::process::{Pid, getpgid, getpgrp};

use crate::events::{Event, Watch, readable};
use crate::output::{Forwarder, Routes};
use crate::plan::Plan;
use crate::processes::{self, Exit};
use crate::protocol::{Order, Report};
use crate::{Error, LINGER};
use admission::Admission;
pub use admission::world_secret;
use offspring::Offspring;
use rank::Rank;
use spawn::Spawner;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The ranks have had a signal that ends the job.
    Interrupted,
    /// Something has ended the job, and the order to kill it will come.
    Failed,
    Done,
}

pub struct Daemon<'a> {
    plan: &'a Plan,
    admission: Admission<'a>,
    /// By local index.
    ranks: Vec<Rank>,
    offspring: Offspring<'a>,
    phase: Phase,
    /// All ranks have ended, and what they left running is waited for until this time.
    linger: Option<Instant>,
    /// As last reported.
    idle: bool,
    paused: bool,
    /// The batches of a trace that the head has not confirmed.
    unwritten: usize,
}

impl<'a> Daemon<'a> {
    /// `input` replaces our own standard input for the rank that reads it.
    pub fn start(
        plan: &'a Plan,
        secret: Secret,
        routes: impl FnOnce() -> Result<Routes, Error>,
        mut input: Option<PipeReader>,
    ) -> Result<(Self, Forwarder), Error> {
        processes::adopt_orphans().map_err(Error::system("become a subreaper"))?;
        let spawner = Spawner::new(plan)?;
        let admission =
            Admission::open(plan, secret).map_err(Error::system("open the job's socket"))?;
        let (mut routes, mut ranks) = (routes()?, Vec::new());
        for local in 0..plan.ranks.len() {
            // After an error the ranks so far die with us, and the front clears up the rest.
            let spawned = spawner.spawn(local, &admission.invitation(local), &mut input)?;
            routes.connect(local, spawned.stdout, spawned.stderr);
            ranks.push(Rank::new(spawned.pid));
        }
        let (writers, stdout, stderr) = spawner.make_output()?;
        routes.connect(ranks.len(), stdout, stderr);
        let offspring = Offspring::new(&plan.spec.heritage, spawner, writers);
        let forwarder =
            Forwarder::start(routes).map_err(Error::system("start forwarding output"))?;
        let (phase, linger) = (Phase::Running, None);
        Ok((
            Self {
                plan,
                admission,
                ranks,
                offspring,
                phase,
                linger,
                idle: false,
                paused: false,
                unwritten: 0,
            },
            forwarder,
        ))
    }

    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.admission.reports)
    }

    fn report(&mut self, report: Report) {
        self.admission.reports.push(report);
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn watch(&self) -> Vec<Watch<'_>> {
        let mut watched = Vec::new();
        if self.is_done() {
            return watched;
        }
        for (local, rank) in self.ranks.iter().enumerate() {
            let Some(member) = &rank.member else { continue };
            let fds = member.pidfd.iter().chain(member.channel.as_ref().map(|channel| &channel.0));
            watched.extend(fds.map(|fd| readable(Event::Member(local), fd.as_fd())));
        }
        watched.extend(self.watch_lines());
        watched.extend(self.offspring.descriptors().map(|fd| readable(Event::Offspring, fd)));
        if self.phase != Phase::Failed {
            watched.extend(self.admission.descriptors().map(|fd| readable(Event::Callers, fd)));
        }
        watched
    }

    pub fn deadline(&self) -> Option<Instant> {
        let linger = self.linger.filter(|_| !self.idle);
        let deadline = self.ranks.iter().filter_map(Rank::deadline).chain(linger).min();
        deadline.filter(|_| self.phase == Phase::Running)
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            _ if self.is_done() => {}
            Event::Callers => {
                let result = self.admission.serve(&mut self.ranks);
                self.check(result);
            }
            Event::Line(local) => self.read_line(local),
            Event::Offspring => self.offspring.hear(&mut self.admission.reports),
            Event::Member(local) => {
                self.ranks[local].member.iter_mut().for_each(rank::Member::refresh);
                self.review(local);
            }
            _ => {}
        }
    }

    fn check(&mut self, result: Result<(), Error>) {
        if let Err(error) = result {
            self.report(error.into());
            self.phase = Phase::Failed;
        }
    }

    /// Ends a round of events.
    pub fn settle(&mut self) {
        (0..self.ranks.len()).for_each(|local| self.judge(local));
        let members = self.ranks.iter_mut().filter_map(|rank| rank.member.as_mut());
        for (request, socket) in members.flat_map(|member| member.errands.drain(..)) {
            self.admission.reports.extend(self.offspring.take_errand(request, socket));
        }
        let idle = match self.phase {
            Phase::Running => {
                let now = Instant::now();
                // A program that its wrapper left in the background may yet join.
                let all_ended = self.ranks.iter().all(|rank| rank.process().is_none())
                    && self.offspring.fronts().next().is_none();
                self.linger = all_ended.then(|| self.linger.unwrap_or(now + LINGER));
                self.linger.is_some_and(|at| now >= at || !processes::has_children())
            }
            Phase::Interrupted | Phase::Failed => !processes::has_children(),
            Phase::Done => return,
        };
        if self.phase != Phase::Failed {
            let result = self.admission.send_cards();
            self.check(result);
        }
        if std::mem::replace(&mut self.idle, idle) != idle {
            self.report(Report::Idle(idle));
        }
    }

    /// Acts on whatever has become of a rank.
    fn review(&mut self, local: usize) {
        self.judge(local);
        if self.phase != Phase::Failed {
            self.admission.update(local, &mut self.ranks[local], false);
        }
    }

    fn judge(&mut self, local: usize) {
        let (rank, fault_tolerant) = (&mut self.ranks[local], self.plan.spec.fault_tolerant);
        match self.phase {
            Phase::Running if !rank.lost => {
                let Some(failure) = rank.failure(self.admission.joins(), fault_tolerant) else {
                    return;
                };
                // That ends a spawn, whose root reports it. Ranks that were told might speak first.
                let is_stillborn = self.plan.spec.parent.is_some() && rank.joins == 0;
                if failure.is_abort || !fault_tolerant || is_stillborn {
                    self.phase = Phase::Failed;
                } else {
                    rank.lost = true;
                    self.admission.update(local, rank, false);
                }
                self.report(Report::Failed { local: local as u32, failure });
            }
            Phase::Interrupted => rank.release_if_aborted(),
            _ => {}
        }
    }

    /// Collects the children that have ended, starting with `first`.
    pub fn reap(&mut self, first: Option<Pid>) {
        let first = processes::peek_ended(first);
        for pid in first.into_iter().chain(std::iter::from_fn(|| processes::peek_ended(None))) {
            // Peers copy to and from a rank by its pid, which is free once it is collected.
            let holds = |rank: &Rank| rank.member.as_ref().is_some_and(|it| it.pid == pid);
            if let Some(local) = self.ranks.iter().position(holds) {
                self.admission.update(local, &mut self.ranks[local], true);
            }
            let Some((pid, exit)) = processes::try_reap(Some(pid)) else { break };
            self.offspring.reaped(pid, exit, &mut self.admission.reports);
            let Some(local) = self.owner(pid, exit) else { continue };
            self.review(local);
            if pid == self.ranks[local].child {
                self.report(Report::Exited { local: local as u32, status: exit.status() });
            }
        }
    }

    /// Tells the rank whose process has been collected, and returns its index.
    fn owner(&mut self, pid: Pid, exit: Exit) -> Option<usize> {
        self.ranks.iter_mut().position(|rank| rank.reaped(pid, exit, self.plan.spec.fault_tolerant))
    }

    pub fn obey(&mut self, order: Order) {
        let result = match order {
            _ if self.is_done() => return,
            Order::Worlds(count) => self.admission.open_worlds(count as usize, &mut self.ranks),
            Order::Directory { world, rows } => {
                self.admission.give_directory(world as usize, &rows, &self.ranks)
            }
            Order::Left { world, ranks } => {
                return self.admission.log_deaths(world as usize, ranks);
            }
            Order::Condemn { world, local } => {
                let rank = self.ranks.get_mut(local as usize);
                let rank = rank.filter(|rank| rank.joins == world as usize + 1);
                return rank.into_iter().for_each(Rank::kill_member);
            }
            Order::Spawn { errand, taken, lost } => {
                return self.admission.reports.extend(self.offspring.spawn(errand, taken, &lost));
            }
            Order::Port { errand, port } => return self.offspring.give_port(errand, port),
            Order::Signal(number) => return self.pass_on(number),
            Order::Interrupt { signal, from_terminal } => {
                self.phase = Phase::Interrupted;
                self.signal_all(signal, from_terminal);
                return if self.paused {
                    self.pass_on(libc::SIGCONT)
                };
            }
            Order::Ask(question) => return self.ask(&question),
            Order::Traced => return self.unwritten = self.unwritten.saturating_sub(1),
            Order::Kill => return self.kill_all(),
            Order::Echo(_) | Order::Survey(_) | Order::Prepare(_) | Order::Start => return,
        };
        self.check(result);
    }

    fn pass_on(&mut self, number: i32) {
        match Signal::try_from(number) {
            Ok(signal @ (Signal::SIGTSTP | Signal::SIGCONT)) => {
                self.paused = signal == Signal::SIGTSTP;
                // With no shell above them, the kernel would discard a SIGTSTP.
                self.signal_all(if self.paused { libc::SIGSTOP } else { number }, false);
            }
            // Not to wrappers: a shell would die of it.
            Ok(signal) => {
                let processes = self.ranks.iter().filter_map(Rank::process);
                let processes = processes.chain(self.offspring.fronts());
                processes.for_each(|pid| _ = processes::send(pid, signal));
            }
            Err(_) => {}
        }
    }

    /// A signal from the terminal has reached our process group already.
    fn signal_all(&self, number: i32, from_terminal: bool) {
        let Ok(signal) = Signal::try_from(number) else { return };
        let mut targets = processes::descendants();
        // A spawned job gets it from its own mpiexec, which must never stop: leases would run out.
        for front in self.offspring.fronts() {
            let is_spared = |pid| pid == front && signal == Signal::SIGSTOP;
            targets.retain(|&pid| !is_spared(pid) && !processes::descends_from(pid, front));
        }
        targets.extend(self.ranks.iter().filter_map(Rank::process));
        targets.sort_by_key(|pid| pid.as_raw_pid());
        targets.dedup();
        for pid in targets {
            if !from_terminal || getpgid(Some(pid)) != Ok(getpgrp()) {
                processes::send(pid, signal);
            }
        }
    }

    fn kill_all(&mut self) {
        self.phase = Phase::Done;
        let running = self.ranks.iter().filter(|rank| rank.child_exit.is_none());
        let killed = processes::kill_and_reap(running.map(|rank| rank.child).collect());
        processes::kill_descendants(&[]);
        let row = |(pid, exit): (Pid, Exit)| Some((self.owner(pid, exit)? as u32, exit.status()));
        let killed = killed.into_iter().filter_map(row).collect();
        for (local, rank) in self.ranks.iter_mut().enumerate() {
            rank.drain_line(local, &mut self.admission.reports);
        }
        self.report(Report::Done(killed));
    }
}

//! The node daemon: starts the ranks, watches them, and decides when and how the job ends.

mod admission;
mod rank;
mod spawn;
mod world;

use std::io::{PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, getpgid, getpgrp};

use crate::output::{Forwarder, Report, Routes};
use crate::plan::Plan;
use crate::processes::{self, Exit};
use crate::signals::{self, Received};
use crate::{Error, own_line};
use admission::Admission;
use rank::Rank;
use spawn::Spawner;

/// Open MPI's status for a job that ran out of time.
const TIMED_OUT: u8 = libc::ETIMEDOUT as u8;
/// How long what the ranks leave running, such as a `tee`, gets to finish by itself.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// Waiting for all descendants to exit, until this time at most.
    Ending(Instant),
    /// All that still runs is to be killed.
    Over,
}

struct Daemon<'a> {
    plan: &'a Plan,
    /// Brings the signals that the front gets, and closes when it dies.
    front: Option<PipeReader>,
    signals: SignalFd,
    admission: Admission<'a>,
    ranks: Vec<Rank>,
    forwarder: Forwarder,
    phase: Phase,
    time_limit: Option<Instant>,
    /// Set once someone wants mpiexec gone: output that nobody reads is given up at this time.
    patience: Option<Instant>,
    /// The first cause decides.
    status: Option<u8>,
    /// The status of the first death that the job outlived.
    first_loss: Option<u8>,
    /// Said last, after all that the ranks wrote.
    verdict: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Signals,
    Front,
    Member(usize),
    Callers,
    Output,
}

pub fn run(plan: &Plan, front: PipeReader, signals: &SigSet) -> Result<u8, Error> {
    processes::adopt_orphans().map_err(Error::system("become a subreaper"))?;
    // `killall mpiexec` then leaves us to clear up. The name is all that a failure would cost.
    let _ = rustix::thread::set_name(c"muster-daemon");
    let signals =
        signals::reader(signals, SfdFlags::SFD_NONBLOCK).map_err(Error::system("read signals"))?;
    let time_limit = plan.timeout.map(|limit| Instant::now() + limit);
    let spawner = Spawner::new(plan)?;
    let admission = Admission::open(plan).map_err(Error::system("open the job's socket"))?;
    let mut routes = Routes::open(&plan.output, plan.ranks.len(), &plan.host)?;
    let mut ranks = Vec::new();
    for rank in 0..plan.ranks.len() {
        // After an error the ranks so far die with us, and the front clears up what they started.
        let spawned = spawner.spawn(&admission.invitation(rank))?;
        routes.connect(rank, spawned.stdout, spawned.stderr);
        ranks.push(Rank::new(spawned.pid));
    }
    let forwarder = Forwarder::start(routes).map_err(Error::system("start forwarding output"))?;
    let mut daemon = Daemon {
        plan,
        front: Some(front),
        signals,
        admission,
        ranks,
        forwarder,
        phase: Phase::Running,
        time_limit,
        patience: None,
        status: None,
        first_loss: None,
        verdict: None,
    };
    while daemon.phase != Phase::Over {
        if let Err(error) = daemon.step() {
            daemon.end(error.status(), error.to_string(), Phase::Over);
        }
    }
    daemon.kill_all();
    daemon.finish_output()?;
    Ok(daemon.status.or_else(|| daemon.status_of_survivors()).unwrap_or(0))
}

impl Daemon<'_> {
    /// Waits for something to happen, and acts on it.
    fn step(&mut self) -> Result<(), Error> {
        let deadline = match self.phase {
            Phase::Ending(at) => Some(at),
            _ => self.ranks.iter().filter_map(Rank::deadline).chain(self.time_limit).min(),
        };
        let mut watched = self.own_descriptors();
        for (number, member) in
            self.ranks.iter().enumerate().filter_map(|(n, r)| Some((n, r.member.as_ref()?)))
        {
            let descriptors =
                member.pidfd.iter().chain(member.channel.as_ref().map(|channel| &channel.0));
            watched.extend(descriptors.map(|fd| (Event::Member(number), fd.as_fd())));
        }
        watched.extend(self.admission.descriptors().map(|fd| (Event::Callers, fd)));

        // Deaths come before messages: an abort may be only the echo of a death.
        for event in wait(&watched, deadline)? {
            match event {
                Event::Signals => self.read_signals(),
                Event::Front => self.read_front(),
                Event::Output => _ = self.read_report(),
                Event::Callers => self.admission.serve(&mut self.ranks)?,
                Event::Member(number) => {
                    self.ranks[number].member.iter_mut().for_each(rank::Member::refresh);
                    self.judge(number);
                    self.admission.update(number, &mut self.ranks[number], false);
                }
            }
        }
        (0..self.ranks.len()).for_each(|number| self.judge(number));
        self.advance();
        match self.phase {
            Phase::Running => self.admission.answer_cards(&self.ranks),
            _ => Ok(()),
        }
    }

    fn own_descriptors(&self) -> Vec<(Event, BorrowedFd<'_>)> {
        let mut watched = vec![(Event::Signals, self.signals.as_fd())];
        watched.extend(self.front.iter().map(|front| (Event::Front, front.as_fd())));
        watched.push((Event::Output, self.forwarder.as_fd()));
        watched
    }

    fn advance(&mut self) {
        let now = Instant::now();
        let all_ended = self.ranks.iter().all(|rank| rank.process().is_none());
        if matches!(self.phase, Phase::Ending(_)) && self.patience.is_none() && !all_ended {
            // A program that its wrapper left in the background has joined after all.
            self.phase = Phase::Running;
            (0..self.ranks.len()).for_each(|number| self.judge(number));
        }
        if self.phase == Phase::Running {
            if all_ended {
                self.phase = Phase::Ending(now + LINGER);
            } else if self.time_limit.is_some_and(|limit| now >= limit) {
                let seconds = self.plan.timeout.unwrap_or_default().as_secs_f64();
                let verdict = format!("the job reached its time limit of {seconds} s");
                self.interrupt(
                    Received { signal: Signal::SIGTERM, from_terminal: false },
                    TIMED_OUT,
                    verdict,
                );
            }
        }
        if matches!(self.phase, Phase::Ending(at) if now >= at || !processes::has_children()) {
            self.phase = Phase::Over;
        }
    }

    /// In a fault-tolerant job, that of the lowest survivor that failed, or of the first death if
    /// nobody survived.
    fn status_of_survivors(&self) -> Option<u8> {
        if self.ranks.iter().all(|rank| rank.lost) {
            return self.first_loss;
        }
        let survivors = self.ranks.iter().filter(|rank| self.plan.fault_tolerant && !rank.lost);
        survivors.filter_map(|rank| rank.child_exit).map(Exit::status).find(|&status| status != 0)
    }

    fn end(&mut self, status: u8, verdict: String, phase: Phase) {
        self.status.get_or_insert(status);
        self.verdict.get_or_insert(verdict);
        self.phase = phase;
    }

    /// Once the job is ending a death is no news, and must not cut short the others' grace.
    fn judge(&mut self, number: usize) {
        let rank = &mut self.ranks[number];
        match self.phase {
            Phase::Running if !rank.lost => {
                if let Some(failure) =
                    rank.failure(self.admission.joins(), self.plan.fault_tolerant)
                {
                    let verdict = format!("rank {number} on {}{}", self.plan.host, failure.what);
                    if failure.is_abort || !self.plan.fault_tolerant {
                        return self.end(failure.status, verdict, Phase::Over);
                    }
                    rank.lost = true;
                    self.admission.update(number, rank, false);
                    self.first_loss.get_or_insert(failure.status);
                    if !self.plan.quiet {
                        self.forwarder.say(own_line(&verdict));
                    }
                }
            }
            Phase::Ending(_) if self.patience.is_some() => rank.release_if_aborted(),
            _ => {}
        }
    }

    fn read_signals(&mut self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            let Some(received) = Received::new(&info) else { continue };
            if received.signal == Signal::SIGCHLD {
                // Pending SIGCHLDs merge into the earliest, which so names the first to die.
                let first = processes::peek_ended(Pid::from_raw(info.ssi_pid as i32));
                for pid in
                    first.into_iter().chain(std::iter::from_fn(|| processes::peek_ended(None)))
                {
                    // Peers copy to and from a rank by its pid, which is free once it is collected.
                    let holds = |rank: &Rank| rank.member.as_ref().is_some_and(|m| m.pid == pid);
                    if let Some(number) = self.ranks.iter().position(holds) {
                        self.admission.update(number, &mut self.ranks[number], true);
                    }
                    let Some((pid, exit)) = processes::try_reap(Some(pid)) else { break };
                    self.reaped(pid, exit);
                }
            } else if signals::ENDING.contains(&received.signal) {
                // The other signals count only through the front, or ranks might get them twice.
                self.signalled(received);
            }
        }
    }

    fn reaped(&mut self, pid: Pid, exit: Exit) {
        let Some(number) =
            self.ranks.iter_mut().position(|rank| rank.reaped(pid, exit, self.plan.fault_tolerant))
        else {
            return;
        };
        self.judge(number);
        self.admission.update(number, &mut self.ranks[number], false);
        // After MPI_Finalize a rank's status is the job's, but the others may finish their work.
        let counts = self.phase == Phase::Running && !self.plan.fault_tolerant;
        if counts && exit.status() != 0 && pid == self.ranks[number].child {
            self.status.get_or_insert(exit.status());
        }
    }

    fn read_front(&mut self) {
        let mut number = [0];
        match self.front.as_mut().map(|front| front.read_exact(&mut number)) {
            Some(Ok(())) => {
                if let Ok(signal) = Signal::try_from(i32::from(number[0])) {
                    self.signalled(Received { signal, from_terminal: false });
                }
            }
            _ => {
                self.front = None;
                self.phase = Phase::Over;
                self.patience = Some(Instant::now() + LINGER);
            }
        }
    }

    fn signalled(&mut self, received: Received) {
        let Received { signal, from_terminal } = received;
        if !signals::ENDING.contains(&signal) {
            // Not to wrappers: a shell would die of it.
            self.ranks
                .iter()
                .filter_map(Rank::process)
                .for_each(|pid| _ = processes::send(pid, signal));
        } else if self.patience.is_none() {
            let verdict = format!("the job was ended by {}", signals::name(signal as i32));
            self.interrupt(received, Exit::Signal(signal as i32).status(), verdict);
        } else if from_terminal {
            // Only a person means it twice: `timeout` signals both us and our process group.
            self.phase = Phase::Over;
        }
    }

    /// Passes the signal to every process of the job, as a terminal would, and starts the grace time.
    fn interrupt(&mut self, received: Received, status: u8, verdict: String) {
        let mut targets = processes::descendants();
        targets.extend(self.ranks.iter().filter_map(Rank::process));
        targets.sort_by_key(|pid| pid.as_raw_pid());
        targets.dedup();
        for pid in targets {
            if !received.from_terminal || getpgid(Some(pid)) != Ok(getpgrp()) {
                processes::send(pid, received.signal);
            }
        }
        let end = Instant::now() + self.plan.grace_time;
        self.patience = Some(end + LINGER);
        self.end(
            status,
            verdict,
            if self.phase == Phase::Over { Phase::Over } else { Phase::Ending(end) },
        );
    }

    /// Returns whether all output has been written.
    fn read_report(&mut self) -> bool {
        let Report::Failed { status } = self.forwarder.report() else { return true };
        self.status.get_or_insert(status);
        self.phase = Phase::Over;
        false
    }

    fn kill_all(&mut self) {
        let running = self.ranks.iter().filter(|rank| rank.child_exit.is_none());
        for (pid, exit) in processes::kill_and_reap(running.map(|rank| rank.child).collect()) {
            self.reaped(pid, exit);
        }
        processes::kill_descendants(&[]);
    }

    /// Waits for a slow reader as long as it takes, unless we are told to go.
    fn finish_output(&mut self) -> Result<(), Error> {
        let verdict = self.verdict.take().filter(|_| !self.plan.quiet);
        let mut last_words: String = verdict.iter().map(|verdict| own_line(verdict)).collect();
        if self.plan.print_exit_codes {
            let code = |rank: &Rank| {
                rank.child_exit.map_or("?".to_owned(), |exit| exit.status().to_string())
            };
            let codes: Vec<_> = self.ranks.iter().map(code).collect();
            last_words +=
                &own_line(&format_args!("exit codes: [{}] {}", self.plan.host, codes.join(",")));
        }
        self.forwarder.finish(last_words);
        while self.patience.is_none_or(|patience| Instant::now() < patience) {
            for event in wait(&self.own_descriptors(), self.patience)? {
                match event {
                    Event::Output if self.read_report() => return Ok(()),
                    Event::Signals => self.read_signals(),
                    Event::Front => self.read_front(),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// The events whose descriptors are ready, in the order given.
fn wait(watched: &[(Event, BorrowedFd)], deadline: Option<Instant>) -> Result<Vec<Event>, Error> {
    let mut fds: Vec<_> = watched.iter().map(|(_, fd)| PollFd::new(fd, PollFlags::IN)).collect();
    let timeout = deadline
        .and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
    retry_on_intr(|| poll(&mut fds, timeout.as_ref()))
        .map_err(Error::system("wait for the ranks"))?;
    let ready = watched.iter().zip(&fds).filter(|(_, fd)| !fd.revents().is_empty());
    let mut events: Vec<_> = ready.map(|((event, _), _)| *event).collect();
    events.dedup();
    Ok(events)
}

//! The job's decisions: when ranks start, who is dead, and when and how it all ends. The head does
//! no I/O and reads no clock. It takes reports, and leaves [`Action`]s for its caller.

mod detector;
mod family;
#[cfg(test)]
mod tests;
mod watch;
mod worlds;

use std::time::{Duration, Instant};

use muster_watch::Answer;
use nix::sys::signal::Signal;

use crate::processes::Exit;
use crate::protocol::{Failure, Order, Report, Timing};
use crate::signals::{self, Received};
use crate::{LINGER, own_line};
use detector::Suspicion;
use family::Family;
use watch::{Purpose, Watch};
use worlds::World;

/// Open MPI's status for a job that ran out of time.
const TIMED_OUT: u8 = libc::ETIMEDOUT as u8;

#[derive(Clone, Copy)]
pub struct Policy {
    /// The job goes on when a rank dies.
    pub fault_tolerant: bool,
    /// The daemons are other processes, which may fall silent.
    pub remote: bool,
    pub timing: Timing,
    pub timeout: Option<Duration>,
    pub grace_time: Duration,
    pub print_exit_codes: bool,
    pub quiet: bool,
    pub profile: bool,
}

#[derive(Debug)]
pub enum Action {
    Tell(usize, Order),
    TellAll(Order),
    /// Close a host's connections.
    Drop(usize),
    /// A line for standard error.
    Say(String),
    /// Answer a host's errand, which is this call about a published name.
    Name(usize, u32, String),
    /// Give this asker each rank's host and answer.
    Status(u32, Vec<(String, Answer)>),
    Trace {
        host: usize,
        rank: u32,
        records: Vec<u8>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No rank runs until every host is prepared.
    Starting,
    Running,
    /// Ranks have had a signal, and get until this time to exit.
    Ending(Instant),
    /// All that still runs is being killed.
    Over,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Awaited,
    Live,
    /// Its ranks have ended, but it may still be sending their output.
    Done,
    Gone,
}

struct Host {
    name: String,
    ranks: Vec<u32>,
    state: State,
    heard: Instant,
    prepared: bool,
    idle: bool,
    lost: bool,
    /// Why it is about to be lost.
    broken: Option<String>,
}

#[derive(Clone, Default)]
struct Rank {
    exit: Option<u8>,
    /// It has died, and the job has gone on without it.
    lost: bool,
    /// It is being killed because another cannot reach it.
    condemned: bool,
    /// Another has been killed on its word.
    has_accused: bool,
}

pub struct Head {
    policy: Policy,
    phase: Phase,
    hosts: Vec<Host>,
    ranks: Vec<Rank>,
    /// Each rank's host and local index.
    places: Vec<(usize, u32)>,
    worlds: Vec<World>,
    suspicions: Vec<Suspicion>,
    family: Family,
    watch: Watch,
    actions: Vec<Action>,
    last_call: Instant,
    time_limit: Option<Instant>,
    /// Set once someone wants mpiexec gone: hosts and unread output are given up at this time.
    patience: Option<Instant>,
    /// The first cause decides.
    status: Option<u8>,
    /// The status of the first death that the job outlived.
    first_loss: Option<u8>,
    /// Said last, after all that the ranks wrote.
    verdict: Option<String>,
    /// The verdict has been taken.
    finishing: bool,
}

impl Head {
    pub fn new(policy: Policy, names: impl IntoIterator<Item = String>, now: Instant) -> Self {
        let host = |name| Host {
            name,
            ranks: Vec::new(),
            state: State::Awaited,
            heard: now,
            prepared: false,
            idle: false,
            lost: false,
            broken: None,
        };
        Self {
            policy,
            phase: Phase::Starting,
            hosts: names.into_iter().map(host).collect(),
            ranks: Vec::new(),
            places: Vec::new(),
            worlds: Vec::new(),
            suspicions: Vec::new(),
            family: Family::default(),
            watch: Watch::new(now),
            actions: Vec::new(),
            last_call: now,
            time_limit: policy.timeout.map(|limit| now + limit),
            patience: None,
            status: None,
            first_loss: None,
            verdict: None,
            finishing: false,
        }
    }

    /// Takes the world ranks of each host. Hosts beyond these are dismissed.
    pub fn place(&mut self, layout: &[Vec<u32>]) {
        self.actions.extend((layout.len()..self.hosts.len()).map(Action::Drop));
        self.hosts.truncate(layout.len());
        let size = layout.iter().map(Vec::len).sum();
        (self.ranks, self.places) = (vec![Rank::default(); size], vec![(0, 0); size]);
        self.watch.place(size);
        for (host, ranks) in layout.iter().enumerate() {
            self.hosts[host].ranks = ranks.clone();
            (0..).zip(ranks).for_each(|(local, &rank)| self.places[rank as usize] = (host, local));
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn report(&mut self, host: usize, report: Report, now: Instant) {
        let Some(from) = self.hosts.get_mut(host).filter(|host| host.state != State::Gone) else {
            return;
        };
        from.heard = now;
        if self.digest(host, report, now).is_none() {
            self.fail(1, Some(format!("the daemon on {} makes no sense", self.hosts[host].name)));
        }
    }

    /// `None` if the report names a rank or a world that does not exist.
    fn digest(&mut self, host: usize, report: Report, now: Instant) -> Option<()> {
        let rank_of = |head: &Self, local: u32| head.hosts[host].ranks.get(local as usize).copied();
        let known =
            |head: &Self, world: u32| Some(world as usize).filter(|&w| w < head.worlds.len());
        match report {
            Report::Beat(stamp) => self.actions.push(Action::Tell(host, Order::Echo(stamp))),
            Report::Capacity(_) => {}
            Report::Prepared(notes) => {
                self.actions.extend(notes.into_iter().map(Action::Say));
                self.hosts[host].prepared = true;
                if self.phase == Phase::Starting && self.hosts.iter().all(|host| host.prepared) {
                    self.phase = Phase::Running;
                    self.actions.push(Action::TellAll(Order::Start));
                }
            }
            Report::Worlds(count) if count as usize <= self.worlds.len() => {}
            Report::Worlds(_) => self.open_world(),
            Report::Cards { world, cards } => self.add_cards(known(self, world)?, host, cards),
            Report::Left { world, local } => {
                let (world, rank) = (known(self, world)?, rank_of(self, local)?);
                self.worlds[world].depart(rank);
            }
            Report::Suspect { world, local, suspect, reason } => {
                let (world, accuser) = (known(self, world)?, rank_of(self, local)?);
                self.ranks.get(suspect as usize)?;
                let due = now + self.policy.timing.doubt();
                let is_adjourned = false;
                self.suspicions.push(Suspicion {
                    world,
                    accuser,
                    suspect,
                    reason,
                    due,
                    is_adjourned,
                });
            }
            Report::Failed { local, failure } => self.failed(rank_of(self, local)?, failure),
            Report::Exited { local, status } => {
                let rank = rank_of(self, local)?;
                self.ranks[rank as usize].exit = Some(status);
                // After MPI_Finalize a rank's status is the job's, but the others may finish.
                if status != 0 && self.phase == Phase::Running && !self.policy.fault_tolerant {
                    self.status.get_or_insert(status);
                }
            }
            Report::Spawn { errand, ranks } => self.allow_spawn(host, errand, ranks),
            Report::SpawnEnded { ranks, ending } => self.spawn_ended(host, ranks, ending),
            Report::Name { errand, call } => self.actions.push(Action::Name(host, errand, call)),
            Report::News { local, news } => self.hear(host, rank_of(self, local)?, news),
            Report::Idle(idle) => self.hosts[host].idle = idle,
            Report::Signalled(number) => self.daemon_signalled(host, number, now)?,
            Report::Error { status, text } => {
                let name = &self.hosts[host].name;
                let text =
                    if self.policy.remote { format!("on host {name}: {text}") } else { text };
                // Errors are not among the lines that -q leaves out.
                self.policy.quiet &= self.verdict.is_some();
                self.fail(status, Some(text));
            }
            Report::Done(killed) => {
                if matches!(self.phase, Phase::Starting | Phase::Running) {
                    let reason = self.hosts[host].broken.take();
                    self.lose(host, reason.as_deref().unwrap_or("its daemon could not go on"));
                }
                self.hosts[host].state = State::Done;
                for (local, status) in killed {
                    let rank = rank_of(self, local)?;
                    self.ranks[rank as usize].exit = Some(status);
                }
            }
        }
        Some(())
    }

    fn open_world(&mut self) {
        let world = self.worlds.len();
        self.worlds.push(World::new(self.ranks.len(), self.hosts.len()));
        self.actions.push(Action::TellAll(Order::Worlds(world as u32 + 1)));
        for host in 0..self.hosts.len() {
            if self.hosts[host].lost {
                self.write_off(world, host);
            }
        }
    }

    fn add_cards(&mut self, world: usize, host: usize, cards: Vec<Vec<u8>>) {
        let rows = self.worlds[world].add_cards(host, cards, &self.places);
        if let Some(rows) = rows.filter(|_| self.phase != Phase::Over) {
            self.announce_departures();
            self.actions.push(Action::TellAll(Order::Directory { world: world as u32, rows }));
        }
    }

    fn announce_departures(&mut self) {
        let wanted = self.policy.fault_tolerant && self.phase != Phase::Over;
        for (world, news) in (0..).zip(self.worlds.iter_mut().map(|world| &mut world.news)) {
            let ranks = std::mem::take(news);
            if wanted && !ranks.is_empty() {
                self.actions.push(Action::TellAll(Order::Left { world, ranks }));
            }
        }
    }

    fn describe(&self, rank: u32) -> String {
        let kind = if self.family.is_spawned { "spawned " } else { "" };
        format!("{kind}rank {rank} on {}", self.hosts[self.places[rank as usize].0].name)
    }

    fn mention(&mut self, line: String) {
        if !self.policy.quiet {
            self.actions.push(Action::Say(line));
        }
    }

    /// Once the job is ending a death is no news, and must not cut short the others' grace.
    fn failed(&mut self, rank: u32, failure: Failure) {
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

    fn kill(&mut self) {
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
    fn daemon_signalled(&mut self, host: usize, number: i32, now: Instant) -> Option<()> {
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

    /// When [`Self::tick`] has something to do with no further report.
    pub fn deadline(&self) -> Option<Instant> {
        let of_phase = match self.phase {
            Phase::Starting | Phase::Running => self.time_limit,
            Phase::Ending(at) => Some(at),
            Phase::Over => self.patience,
        };
        let silences = (0..self.hosts.len()).filter_map(|host| self.silence_deadline(host));
        // Heartbeats keep the suspicions of a job with several daemons moving.
        let doubts = self.suspicions.iter().filter(|_| !self.policy.remote).map(|it| it.due);
        silences.chain(doubts).chain(of_phase).chain(self.watch_deadline()).min()
    }

    /// Call this after each batch of reports.
    pub fn tick(&mut self, now: Instant) {
        self.detect(now);
        self.announce_departures();
        let all_idle = self.hosts.iter().all(|host| host.idle || host.state != State::Live);
        match self.phase {
            Phase::Running | Phase::Ending(_) if all_idle => self.kill(),
            Phase::Ending(at) if now >= at => self.kill(),
            Phase::Starting if self.time_limit.is_some_and(|at| now >= at) => self.time_out(now),
            Phase::Running if self.time_limit.take_if(|at| now >= *at).is_some() => {
                // Ranks may end while they are asked, but the limit has been reached.
                self.status.get_or_insert(TIMED_OUT);
                self.verdict = self.verdict.take().or(Some(self.time_limit_verdict()));
                self.inquire(Purpose::TimeLimit, now);
            }
            _ => {}
        }
        self.keep_watch(now);
    }

    fn time_limit_verdict(&self) -> String {
        let seconds = self.policy.timeout.unwrap_or_default().as_secs_f64();
        format!("the job reached its time limit of {seconds} s")
    }

    fn time_out(&mut self, now: Instant) {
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

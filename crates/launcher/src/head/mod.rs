//! The job's decisions: when ranks start, who is dead, and when and how it all ends. The head does
//! no I/O and reads no clock. It takes reports, and leaves [`Action`]s for its caller.

mod detector;
mod ending;
mod family;
#[cfg(test)]
mod tests;
mod watch;
mod worlds;

use std::time::{Duration, Instant};

use muster_watch::Answer;

use crate::protocol::{Order, Report, Timing};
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
}

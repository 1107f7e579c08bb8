//! A network that keeps each pair's frames in order and promises nothing more.

mod endpoint;

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

pub(crate) use endpoint::Endpoint;
use muster_engine::Purpose;
use muster_transport::{Header, Landing, MIN_FRAGMENT, Process};
use rustc_hash::FxHashMap;

use crate::schedule::{Happening, Schedule};

/// How the network behaves.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// The most bytes in a frame.
    pub fragment: usize,
    /// The unread frames that fit between two processes.
    pub capacity: usize,
    /// The longest that a frame travels.
    pub latency: u64,
    /// Every frame takes one unit of time and nothing else takes any, so that time counts steps.
    pub lockstep: bool,
    /// The direct copies that each process may make before the rest are denied.
    pub direct_copies: usize,
    /// The answer to [`muster_transport::Transport::favours_frames`] at even and at odd processes.
    /// Where they differ, a direct copy can follow a head start.
    pub favours_frames: [bool; 2],
    /// Whether [`muster_transport::Transport::lend`] is ever granted.
    pub lends: bool,
    /// Processes fill the hosts in runs of this many.
    pub run: u32,
    /// After this many hosts they start again at the first.
    pub hosts: u32,
}

impl Conditions {
    pub(crate) fn draw(rng: &mut fastrand::Rng) -> Self {
        Self {
            fragment: [MIN_FRAGMENT, 37, 100, 4096][rng.usize(..4)],
            capacity: [1, 2, 5, 1000][rng.usize(..4)],
            latency: [0, 10, 100][rng.usize(..3)],
            lockstep: false,
            direct_copies: [0, rng.usize(1..6), usize::MAX][rng.usize(..3)],
            favours_frames: [[true; 2], [true, false], [false, true], [false; 2]][rng.usize(..4)],
            lends: rng.bool(),
            run: [1, 2, 3, 8][rng.usize(..4)],
            hosts: [1, 2, 3, u32::MAX][rng.usize(..4)],
        }
    }

    pub(crate) fn host(&self, process: Process) -> u32 {
        process.0 / self.run % self.hosts
    }
}

enum Delivery {
    Frame(Process, Header, Vec<u8>),
    Death(Process),
    Landed(u32),
    Placed(u32),
}

enum Cargo {
    Frame(Header, Vec<u8>),
    /// `len` bytes at the address `from`, which are read only as they land.
    Bulk {
        from: usize,
        len: usize,
        token: u32,
        landing: Landing,
    },
}

/// What has been sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub frames: usize,
    /// In their payloads.
    pub bytes: usize,
}

#[derive(Default)]
struct Link {
    in_flight: VecDeque<Cargo>,
    sent: Traffic,
    unread: usize,
    last_arrival: u64,
    /// The sender waits for room.
    stalled: bool,
    /// The sender is dead, and the rest of its frames are lost.
    cut: bool,
}

pub(crate) struct Network {
    pub schedule: Schedule,
    pub dead: Vec<bool>,
    /// The events that each process has taken.
    pub taken: Vec<u64>,
    /// Whether a whole revocation or a death is among them.
    pub stopped: Vec<bool>,
    /// The messages of collectives and agreements so far.
    pub collective_frames: usize,
    /// The frames that each process may still send before it dies.
    frames_left: Vec<usize>,
    conditions: Conditions,
    links: FxHashMap<(Process, Process), Link>,
    inboxes: Vec<VecDeque<Delivery>>,
}

impl Network {
    pub fn new(rng: fastrand::Rng, ranks: usize, conditions: Conditions) -> Self {
        Self {
            schedule: Schedule::new(rng, ranks, conditions.lockstep),
            dead: vec![false; ranks],
            taken: vec![0; ranks],
            stopped: vec![false; ranks],
            collective_frames: 0,
            frames_left: vec![usize::MAX; ranks],
            conditions,
            links: FxHashMap::default(),
            inboxes: (0..ranks).map(|_| VecDeque::new()).collect(),
        }
    }

    /// Schedules something behind all that is in flight between two processes.
    fn dispatch(&mut self, from: Process, to: Process, happening: Happening) -> &mut Link {
        let link = self.links.entry((from, to)).or_default();
        let Conditions { latency, lockstep, .. } = self.conditions;
        let arrival = if lockstep { self.schedule.now + 1 } else { self.schedule.within(latency) };
        link.last_arrival = link.last_arrival.max(arrival);
        self.schedule.add(link.last_arrival, happening);
        link
    }

    fn launch(&mut self, from: Process, to: Process, cargo: Cargo) {
        if self.dead[from.index()] {
            return;
        }
        if let Cargo::Frame(header, _) = cargo {
            let counts = matches!(Purpose::of(header), Purpose::Collective | Purpose::Agreement);
            self.collective_frames += usize::from(counts);
        }
        let link = self.dispatch(from, to, Happening::Arrival { from, to });
        link.sent.frames += 1;
        if let Cargo::Frame(_, payload) = &cargo {
            link.unread += 1;
            link.sent.bytes += payload.len();
        }
        link.in_flight.push_back(cargo);
        self.kill_after(from, self.frames_left[from.index()] - 1);
    }

    /// Each sender and receiver, with what has passed between them.
    pub fn traffic(&self) -> impl Iterator<Item = (Process, Process, Traffic)> {
        let used = self.links.iter().filter(|(_, link)| link.sent.frames > 0);
        used.map(|(&(from, to), link)| (from, to, link.sent))
    }

    pub fn land(&mut self, from: Process, to: Process) {
        let link = self.links.entry((from, to)).or_default();
        let cargo = link.in_flight.pop_front().expect("an arrival has its frame");
        link.cut |= self.dead[from.index()] && self.schedule.rng.u8(..4) == 0;
        match cargo {
            _ if link.cut => {}
            Cargo::Frame(header, payload) => {
                self.deliver(to, Delivery::Frame(from, header, payload))
            }
            Cargo::Bulk { .. } if self.dead[from.index()] || self.dead[to.index()] => {}
            Cargo::Bulk { from: source, len, token, landing } => {
                // SAFETY: both ends live and have vouched for their memory, in this address space.
                unsafe { std::ptr::copy(source as *const u8, landing.address as *mut u8, len) };
                self.deliver(to, Delivery::Landed(landing.token));
                self.deliver(from, Delivery::Placed(token));
            }
        }
    }

    fn deliver(&mut self, to: Process, delivery: Delivery) {
        self.inboxes[to.index()].push_back(delivery);
        self.schedule.wake(to);
    }

    pub fn kill(&mut self, dead: Process) {
        if std::mem::replace(&mut self.dead[dead.index()], true) {
            return;
        }
        // The news may reach some long after others have acted on it.
        let spread = [0, 30, 1000][self.schedule.rng.usize(..3)];
        for to in (0..self.dead.len() as u32).map(Process).filter(|&to| to != dead) {
            let link = self.links.entry((dead, to)).or_default();
            link.last_arrival = link.last_arrival.max(self.schedule.within(spread));
            self.dispatch(dead, to, Happening::DeathNotice { dead, to });
        }
    }

    pub fn kill_after(&mut self, victim: Process, frames: usize) {
        self.frames_left[victim.index()] = frames;
        if frames == 0 {
            self.kill(victim);
        }
    }

    pub fn report_death(&mut self, dead: Process, to: Process) {
        self.deliver(to, Delivery::Death(dead));
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("the run has failed already")
}

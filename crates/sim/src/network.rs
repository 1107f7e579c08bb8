//! A transport that keeps each pair's frames in order and promises nothing more.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use muster_engine::Purpose;
use muster_transport::{
    Denied, Doorbell, Event, Header, Landing, MIN_FRAGMENT, Process, Transport,
};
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
    /// The answer to [`Transport::favours_frames`].
    pub favours_frames: bool,
    /// Whether [`Transport::lend`] is ever granted.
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
            favours_frames: rng.u8(..3) == 0,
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

/// One process's end of the network.
pub(crate) struct Endpoint {
    network: Arc<Mutex<Network>>,
    me: Process,
    bell: Arc<dyn Doorbell>,
    /// `direct_copies` counts down.
    conditions: Conditions,
    reserved: Option<(Process, Vec<u8>)>,
    received: Vec<u8>,
    /// By sender, how much has come of a revocation that takes several frames.
    revocation_bytes: FxHashMap<Process, usize>,
}

impl Endpoint {
    pub fn new(network: &Arc<Mutex<Network>>, me: Process, bell: Arc<dyn Doorbell>) -> Self {
        let (network, conditions) = (Arc::clone(network), lock(network).conditions);
        Self {
            network,
            me,
            bell,
            conditions,
            reserved: None,
            received: Vec::new(),
            revocation_bytes: FxHashMap::default(),
        }
    }

    /// A copy that is denied may have been done in part.
    ///
    /// # Safety
    /// Unless `peer` is dead, `from` is readable and `to` is writable for `len` bytes.
    unsafe fn copy(
        &mut self,
        peer: Process,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        let is_dead = |process: Process| lock(&self.network).dead[process.index()];
        if self.conditions.direct_copies == 0 || is_dead(peer) || is_dead(self.me) {
            return Err(Denied);
        }
        self.conditions.direct_copies -= 1;
        let allowed = self.conditions.direct_copies > 0;
        // SAFETY: all simulated processes share this address space.
        unsafe { std::ptr::copy(from, to, if allowed { len } else { len / 2 }) };
        if allowed { Ok(()) } else { Err(Denied) }
    }
}

impl Transport for Endpoint {
    fn fragment(&self, _to: Process, _total: usize) -> usize {
        self.conditions.fragment
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        assert!(len <= self.conditions.fragment, "a frame of {len} bytes is too large");
        let mut network = lock(&self.network);
        let link = network.links.entry((self.me, to)).or_default();
        link.stalled = link.unread == self.conditions.capacity;
        (!link.stalled).then(|| &mut self.reserved.insert((to, vec![0; len])).1[..])
    }

    fn commit(&mut self, to: Process, header: &Header) {
        let (reserved_for, payload) = self.reserved.take().expect("no frame is reserved");
        assert_eq!(reserved_for, to);
        lock(&self.network).launch(self.me, to, Cargo::Frame(*header, payload));
    }

    fn receive(&mut self) -> Option<Event<'_>> {
        let network = &mut *lock(&self.network);
        if network.dead[self.me.index()] {
            return None;
        }
        let delivery = network.inboxes[self.me.index()].pop_front()?;
        network.taken[self.me.index()] += 1;
        network.stopped[self.me.index()] |= match &delivery {
            Delivery::Frame(from, header, part) if Purpose::of(*header) == Purpose::Revocation => {
                let taken = self.revocation_bytes.entry(*from).or_default();
                *taken = (*taken + part.len()) % Purpose::notice_bytes(*header);
                *taken == 0
            }
            other => matches!(other, Delivery::Death(_)),
        };
        Some(match delivery {
            Delivery::Death(process) => Event::Died(process),
            Delivery::Landed(token) => Event::Landed(token),
            Delivery::Placed(token) => Event::Placed(token),
            Delivery::Frame(from, header, payload) => {
                let link = network.links.entry((from, self.me)).or_default();
                link.unread -= 1;
                if std::mem::take(&mut link.stalled) {
                    network.schedule.wake(from);
                }
                self.received = payload;
                Event::Frame { from, header, payload: &self.received }
            }
        })
    }

    fn is_direct(&mut self, _peer: Process) -> bool {
        self.conditions.direct_copies > 0
    }

    fn favours_frames(&mut self, _peer: Process, _len: usize) -> bool {
        self.conditions.favours_frames
    }

    unsafe fn read_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.copy(peer, remote as *const u8, local, len) }
    }

    unsafe fn write_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *const u8,
        len: usize,
    ) -> Result<(), Denied> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.copy(peer, local, remote as *mut u8, len) }
    }

    unsafe fn lend(
        &mut self,
        _: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing> {
        self.conditions.lends.then_some(Landing {
            token,
            address: local as u64,
            key: !(len as u64),
        })
    }

    unsafe fn place(
        &mut self,
        to: Process,
        token: u32,
        landing: Landing,
        local: *const u8,
        len: usize,
    ) {
        assert_eq!(landing.key, !(len as u64), "the key or the length has changed");
        let cargo = Cargo::Bulk { from: local as usize, len, token, landing };
        lock(&self.network).launch(self.me, to, cargo);
    }

    fn host(&self, process: Process) -> u32 {
        self.conditions.host(process)
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        Arc::clone(&self.bell)
    }
}

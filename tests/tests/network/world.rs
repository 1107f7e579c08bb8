//! A job whose ranks take turns on one thread.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_transport::net::interfaces::{Filter, PortRange};
use muster_transport::net::{Card, Job, Mixed};
use muster_transport::ofi::{Endpoint, Modes, Ofi, Wish};
use muster_transport::shm::{Segment, SharedMemory, create_segment};
use muster_transport::tcp::{Listener, Tcp};
use muster_transport::{Directory, Event, Header, Process, Transport, create_directory};

pub const SECRET: [u8; 32] = [5; 32];
/// It is there to end a hang.
pub const LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Shm,
    /// At this address, between all ranks.
    Tcp(&'static str),
    /// Even ranks on one host and odd ones on another, with TCP between them.
    Mixed,
    Ofi(Modes),
}

pub const TCP: Kind = Kind::Tcp("127.0.0.1");
pub const OFI: Kind = Kind::Ofi(Modes::AsOffered);

#[derive(Debug, PartialEq)]
pub enum Seen {
    Frame(usize, Header, Vec<u8>),
    Other(Event<'static>),
}

pub struct Rank {
    pub transport: Box<dyn Transport>,
    pub seen: VecDeque<Seen>,
    /// It does not look at its transport.
    pub is_stopped: bool,
}

impl Rank {
    pub fn poll(&mut self) -> bool {
        let seen = match self.transport.receive() {
            None => return false,
            Some(Event::Frame { from, header, payload }) => {
                Seen::Frame(from.index(), header, payload.to_vec())
            }
            Some(Event::Died(peer)) => Seen::Other(Event::Died(peer)),
            Some(Event::Landed(token)) => Seen::Other(Event::Landed(token)),
            Some(Event::Placed(token)) => Seen::Other(Event::Placed(token)),
        };
        self.seen.push_back(seen);
        true
    }

    /// Even numbers go by `send`, and odd ones by `reserve`.
    pub fn try_send(&mut self, to: usize, number: u64, payload: &[u8]) -> bool {
        let (to, header) = (Process(to as u32), header(number));
        if number.is_multiple_of(2) {
            // SAFETY: it is a slice.
            return unsafe { self.transport.send(to, &header, payload.as_ptr(), payload.len()) };
        }
        let Some(room) = self.transport.reserve(to, payload.len()) else { return false };
        room.copy_from_slice(payload);
        self.transport.commit(to, &header);
        true
    }
}

pub fn header(number: u64) -> Header {
    [number, !number, number << 32]
}

/// What to change in a job.
pub struct Plan<'a> {
    pub failure_time: Duration,
    pub fault_tolerant: bool,
    /// Changes a rank's card before it is published.
    pub forge: &'a dyn Fn(usize, &mut Card),
    /// This rank has another secret.
    pub impostor: Option<usize>,
}

impl Default for Plan<'_> {
    fn default() -> Self {
        Self {
            failure_time: Duration::from_secs(60),
            forge: &|_, _| {},
            impostor: None,
            fault_tolerant: false,
        }
    }
}

pub struct World {
    kind: Kind,
    ranks: Vec<Option<Rank>>,
    pub cards: Vec<Card>,
    directory: Arc<Directory>,
    segments: Vec<Segment>,
    /// Who has reported whom, and why.
    reports: Arc<Mutex<Vec<(usize, usize, String)>>>,
}

impl World {
    pub fn new(kind: Kind, size: usize) -> Self {
        Self::planned(kind, size, &Plan::default())
    }

    pub fn planned(kind: Kind, size: usize, plan: &Plan) -> Self {
        let hosts = if kind == Kind::Mixed { 2 } else { 1 };
        let residents = |host| (host..size).step_by(hosts).count();
        let files: Vec<OwnedFd> =
            (0..hosts).map(|it| create_segment(residents(it)).unwrap()).collect();
        let map = |host: usize| Segment::map(&files[host], residents(host)).unwrap();
        let filter = Filter::parse(if let Kind::Tcp(address) = kind { address } else { "lo" });
        let (mut cards, mut offers) = (Vec::new(), Vec::new());
        for rank in 0..size {
            let listener =
                Listener::new(filter.as_ref().unwrap(), PortRange::default(), true).unwrap();
            let addresses = &["10.9.0.1".parse().unwrap()];
            let endpoint = match kind {
                Kind::Ofi(modes) => Some(
                    Endpoint::open(Wish {
                        ranks: size,
                        hardware_only: false,
                        fault_tolerant: plan.fault_tolerant,
                        addresses,
                        modes,
                    })
                    .unwrap(),
                ),
                _ => None,
            };
            let mut card = Card::default();
            listener.publish(&mut card);
            endpoint.iter().for_each(|endpoint| endpoint.publish(&mut card));
            (plan.forge)(rank, &mut card);
            cards.push(card);
            offers.push((listener, endpoint));
        }
        let rows = cards.iter().enumerate().map(|(rank, it)| ((rank % hosts) as u32, it.encode()));
        let directory =
            Arc::new(Directory::map(create_directory(&Vec::from_iter(rows)).unwrap()).unwrap());
        let reports = Arc::new(Mutex::new(Vec::new()));
        let ranks = offers.into_iter().enumerate().map(|(rank, (listener, endpoint))| {
            let (me, local) = (Process(rank as u32), Process((rank / hosts) as u32));
            // SAFETY: each rank joins once.
            let near = unsafe { SharedMemory::new(map(rank % hosts), local, true) }.unwrap();
            let (reports, directory) = (Arc::clone(&reports), Arc::clone(&directory));
            let reporter = Box::new(move |peer: Process, reason: &str| {
                reports.lock().unwrap().push((rank, peer.index(), reason.to_owned()));
            });
            let secret = if plan.impostor == Some(rank) { [6; 32] } else { SECRET };
            let job = Job::new(me, secret, directory.clone(), plan.failure_time, reporter);
            let (tcp, shares) = (Tcp::new(listener, job).unwrap(), kind == Kind::Mixed);
            let transport: Box<dyn Transport> = match endpoint {
                _ if kind == Kind::Shm => Box::new(near),
                None => Box::new(Mixed::new(near, tcp, directory, me, shares).unwrap()),
                Some(it) => Box::new(
                    Mixed::new(near, Ofi::new(it, tcp).unwrap(), directory, me, shares).unwrap(),
                ),
            };
            Some(Rank { transport, seen: VecDeque::new(), is_stopped: false })
        });
        let (ranks, segments) = (ranks.collect(), (0..hosts).map(map).collect());
        Self { kind, ranks, cards, directory, segments, reports }
    }

    pub fn rank(&mut self, rank: usize) -> &mut Rank {
        self.ranks[rank].as_mut().unwrap()
    }

    pub fn reports(&self) -> Vec<(usize, usize, String)> {
        self.reports.lock().unwrap().clone()
    }

    /// Lets the ranks run until `is_done`.
    #[track_caller]
    pub fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !is_done(self) {
            assert!(start.elapsed() < LIMIT, "timed out; reports: {:?}", self.reports());
            let running = self.ranks.iter_mut().flatten().filter(|rank| !rank.is_stopped);
            if !running.fold(false, |moved, rank| rank.poll() | moved) {
                std::thread::sleep(Duration::from_micros(20));
            }
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let start = Instant::now();
        self.until(|_| start.elapsed() >= time);
    }

    #[track_caller]
    pub fn send(&mut self, from: usize, to: usize, number: u64, payload: &[u8]) {
        self.until(|world| world.rank(from).try_send(to, number, payload));
    }

    #[track_caller]
    pub fn next(&mut self, rank: usize) -> Seen {
        self.until(|world| !world.rank(rank).seen.is_empty());
        self.rank(rank).seen.pop_front().unwrap()
    }

    /// A frame gets from one rank to another, and is the next thing that this one sees.
    #[track_caller]
    pub fn pass(&mut self, from: usize, to: usize) {
        self.send(from, to, 7, b"hello");
        assert_eq!(self.next(to), Seen::Frame(from, header(7), b"hello".to_vec()));
    }

    /// Keeps trying to send until somebody is reported, which must be `to`. Returns the reason.
    #[track_caller]
    pub fn fail_to_reach(&mut self, from: usize, to: usize) -> String {
        let own = |world: &Self| world.reports().into_iter().find(|report| report.0 == from);
        self.until(|world| !world.rank(from).try_send(to, 0, &[]) && own(world).is_some());
        let (_, suspect, reason) = own(self).unwrap();
        assert_eq!(suspect, to, "{reason}");
        reason
    }

    /// Closes all that a rank has open, as its exit would.
    pub fn end(&mut self, rank: usize) {
        self.ranks[rank] = None;
    }

    /// Does what the launcher does after a death.
    pub fn declare_dead(&mut self, rank: usize) {
        let rank = Process(rank as u32);
        if self.kind == Kind::Shm {
            return self.segments[0].declare_dead(rank);
        }
        self.directory.declare_dead(rank);
        self.segments.iter().for_each(Segment::announce_to_all);
    }
}

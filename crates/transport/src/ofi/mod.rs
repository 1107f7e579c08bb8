//! libfabric: one reliable-datagram endpoint for all peers, with plain messages and RMA writes.
//!
//! Order, flow control and the end of a job are settled here, from end to end, so that they do not
//! depend on what a provider promises.

mod endpoint;
mod library;
mod liveness;
pub(crate) mod packet;
pub(crate) mod peer;
mod provider;
mod receive;
mod send;
mod sys;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use endpoint::Endpoint;
use endpoint::{Completion, Slot};
pub use library::OfiError;
use packet::HEAD;
use peer::{Peer, Placement};
pub use provider::{Modes, Wish};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::epoll::EventFlags;

use crate::net::poller::{Poller, Watched};
use crate::net::{Occasion, Span, Wire};
use crate::tcp::Tcp;
use crate::{Event, Header, Landing, Process};

/// The pauses between polls of a provider that cannot wake a sleeper. They grow while it is idle.
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const BUSY_NAP: Duration = Duration::from_millis(1);
const RETRY_NAP: Duration = Duration::from_millis(8);
/// A wake-up can cost over 0.1 ms of CPU time in a virtual machine.
const LONGEST_NAP: Duration = Duration::from_millis(32);

/// What a slot that the provider holds is doing.
#[derive(Clone, Copy)]
enum Errand {
    Receive,
    Send(Process),
    Write(Process, u32),
    WarmUp,
}

enum Arrival {
    /// A frame, in the slot that received it.
    InSlot(Slot, usize),
    /// A frame that came early.
    Copied(Vec<u8>),
    Other(Event<'static>),
}

/// One rank's traffic through an [`Endpoint`].
pub struct Ofi {
    /// Before the endpoint, since they hold its regions.
    peers: FxHashMap<Process, Box<Peer>>,
    endpoint: Endpoint,
    /// By slot.
    errands: Vec<Errand>,
    /// Sends and writes to the living that have not completed.
    posted: usize,
    /// Slots that are to receive again.
    spent: Vec<Slot>,
    reserved: Option<(Slot, usize)>,
    /// Peers with something that the provider has had no room for.
    stalled: FxHashSet<Process>,
    completions: Vec<Completion>,
    arrivals: VecDeque<Arrival>,
    /// What the latest event points into.
    current: Option<Arrival>,
    is_leaving: bool,

    /// Tells a peer that is stopped from one that the fabric cannot reach, and holds the job.
    witness: Tcp,
    poller: Poller,
    wait: Option<Watched>,
    _witness_watch: Watched,
    next_tick: Instant,
    /// Something has been sent, or has happened, that a tick must look after.
    needs_tick: bool,
    alarm: Option<Instant>,
    nap: Duration,
}

impl Ofi {
    /// `witness` makes a connection only to a peer that has been silent for long.
    pub fn new(mut endpoint: Endpoint, witness: Tcp) -> io::Result<Self> {
        let poller = Poller::new()?;
        let watch = |file| poller.watch(file, 0, EventFlags::IN);
        let spent = (0..endpoint.receives()).map(|_| endpoint.acquire());
        let mut this = Self {
            spent: spent.collect::<Result<_, _>>().map_err(io::Error::other)?,
            wait: endpoint.take_wait_descriptor().map(watch).transpose()?,
            _witness_watch: watch(rustix::io::fcntl_dupfd_cloexec(&*witness.descriptor(), 3)?)?,
            peers: FxHashMap::default(),
            errands: Vec::new(),
            posted: 0,
            reserved: None,
            stalled: FxHashSet::default(),
            completions: Vec::new(),
            arrivals: VecDeque::new(),
            current: None,
            is_leaving: false,
            next_tick: Instant::now(),
            needs_tick: false,
            alarm: None,
            nap: SHORTEST_NAP,
            endpoint,
            witness,
            poller,
        };
        this.post_receives();
        this.warm_up();
        Ok(this)
    }

    fn assign(&mut self, slot: &Slot, errand: Errand) {
        if self.errands.len() <= slot.index() {
            self.errands.resize(slot.index() + 1, errand);
        }
        self.errands[slot.index()] = errand;
    }

    /// Gives up on a peer, or on this process itself.
    #[cold]
    fn fail(&mut self, process: Process, error: impl ToString) {
        let peer = self.peers.get_mut(&process);
        let is_expected = peer.as_ref().is_some_and(|peer| peer.is_leaving);
        for (slot, _) in peer.into_iter().flat_map(|peer| peer.waiting.drain(..)) {
            self.endpoint.release(slot);
        }
        self.witness.lose(process, (!is_expected).then(|| error.to_string()));
    }

    /// Makes the descriptor readable at `time`, if not earlier.
    fn wake_by(&mut self, now: Instant, time: Instant) {
        if self.alarm.is_none_or(|alarm| time < alarm) {
            self.alarm = Some(time);
            self.poller.set_timer(time.saturating_duration_since(now).max(Duration::from_nanos(1)));
        }
    }

    /// Sees to it that a sleeper wakes when there may be something to do.
    fn prepare_for_sleep(&mut self, now: Instant) {
        let is_retrying = !self.stalled.is_empty() || !self.spent.is_empty();
        // A provider that cannot promise a wake-up now is not asked again without a pause.
        if is_retrying || self.wait.is_none() || !self.endpoint.may_sleep() {
            if self.alarm.is_none() {
                let is_busy = self.posted > 0 || self.peers.values().any(|it| !it.lent.is_empty());
                let when_idle = if is_retrying { RETRY_NAP } else { LONGEST_NAP };
                self.nap = (2 * self.nap).min(if is_busy { BUSY_NAP } else { when_idle });
            }
            self.wake_by(now, now + self.nap);
        }
        if self.needs_tick {
            self.wake_by(now, self.next_tick);
        }
    }
}

impl Wire for Ofi {
    fn fragment(&self) -> usize {
        self.endpoint.packet_size() - HEAD
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        if !self.has_room(to) {
            return None;
        }
        let slot = self.reserved.take().map(|(slot, _)| slot).or_else(|| self.acquire())?;
        Some(&mut self.reserved.insert((slot, len)).0.bytes()[HEAD..HEAD + len])
    }

    fn commit(&mut self, to: Process, header: &Header) {
        let (slot, len) = self.reserved.take().expect("a frame was reserved");
        self.emit(to, slot, (packet::FRAME, 0), header, len);
    }

    fn has_event(&mut self) -> bool {
        if let Some(Arrival::InSlot(slot, _)) = self.current.take() {
            self.spent.push(slot);
        }
        !self.arrivals.is_empty()
    }

    fn poll(&mut self, Occasion { now, woken, armed }: Occasion) -> bool {
        if self.alarm.take_if(|alarm| *alarm <= now).is_some() {
            self.poller.set_timer(Duration::ZERO);
        }
        self.post_receives();
        let mut stirred = self.complete() | self.retry();
        let is_due = now >= self.next_tick;
        if woken || is_due {
            self.hear_witness(now);
        }
        if is_due {
            stirred |= self.tick(now);
        }
        if stirred {
            self.nap = SHORTEST_NAP;
        } else if armed {
            self.prepare_for_sleep(now);
        }
        stirred
    }

    fn take_event(&mut self) -> Event<'_> {
        let packet = match self.arrivals.pop_front().expect("it has an event") {
            Arrival::Other(event) => return event,
            frame => match self.current.insert(frame) {
                Arrival::InSlot(slot, len) => &slot.bytes()[..*len],
                Arrival::Copied(packet) => &packet[..],
                Arrival::Other(_) => unreachable!("it is a frame"),
            },
        };
        receive::frame(packet)
    }

    unsafe fn lend(
        &mut self,
        from: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing> {
        if !self.endpoint.provider.has_rma || len <= self.fragment() {
            return None;
        }
        let peer = self.peers.get_mut(&from).filter(|peer| !peer.is_buried)?;
        // SAFETY: the region is dropped before `Landed` or `Died` is given.
        let region = unsafe { self.endpoint.register(local, len, sys::FI_REMOTE_WRITE) }.ok()?;
        let landing = Landing { token, address: region.address, key: region.key() };
        (landing.key != sys::FI_KEY_NOTAVAIL).then(|| peer.lent.insert(token, region))?;
        Some(landing)
    }

    unsafe fn place(&mut self, to: Process, token: u32, at: Landing, local: *const u8, len: usize) {
        let Some(peer) = self.peers.get_mut(&to).filter(|peer| !peer.is_buried) else { return };
        // SAFETY: both are only read, and not after `Placed` or `Died` is given.
        let (rest, region) = unsafe {
            let needs_region = self.endpoint.needs_local_regions();
            let region = needs_region.then(|| self.endpoint.register(local, len, sys::FI_WRITE));
            (Span::new(local, len), region.and_then(Result::ok))
        };
        peer.placements.push_back(Placement { token, landing: at, rest, region, writes: 0 });
        self.push(to);
    }

    fn bury(&mut self, peer: Process) {
        if !self.witness.job().is_dead(peer) {
            self.witness.bury(peer);
            self.needs_tick = true;
            if !self.peers.contains_key(&peer) {
                self.arrivals.push_back(Arrival::Other(Event::Died(peer)));
            }
        }
    }

    fn leave(&mut self) {
        self.is_leaving = true;
        self.witness.leave();
        for peer in Vec::from_iter(self.peers.keys().copied()) {
            self.send_status(peer, packet::URGES);
        }
    }

    fn is_flushed(&mut self) -> bool {
        self.peers.iter().all(|(&process, peer)| self.is_settled(process, peer))
    }

    fn descriptor(&self) -> Arc<OwnedFd> {
        self.poller.descriptor()
    }
}

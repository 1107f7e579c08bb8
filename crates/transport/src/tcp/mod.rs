//! TCP: one connection for each pair of ranks that talk, made when the first frame is to be sent.
//!
//! No frame is accepted before its connection is open, so two ranks that call each other at once
//! have no order to keep: they only have to settle on one of the calls.

mod connect;
mod dial;
mod door;
pub(crate) mod frame;
mod link;
mod listener;
mod run;
pub(crate) mod socket;
mod token;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dial::Dial;
use door::Door;
use frame::{HEAD, Head, MAX_PAYLOAD};
use link::Link;
pub use listener::Listener;
pub(crate) use listener::Place;
use rustc_hash::FxHashMap;
use rustix::event::epoll::EventFlags;
use token::Token;
use zerocopy::IntoBytes;

use crate::net::poller::Poller;
use crate::net::{Job, Occasion, Span, Wire};
use crate::{Event, Header, Landing, Process};

/// The timer's period, while there is anything to time.
const TICK: Duration = Duration::from_millis(100);
/// Ticks for which a dead peer's last bytes are awaited, if its connection does not end.
const LAST_WORDS: u32 = 2;
/// How long one peer is read directly before the others are asked about: while it is the only one
/// that sends, and while it sends without a pause.
const FOCUS: Duration = Duration::from_micros(3);
const FLOOD: Duration = Duration::from_micros(100);
/// Up to this size, copying a payload behind its head costs less than a gathering write.
const COPIED: usize = 2 << 10;
/// How long a reader lets a batch grow before it asks for it with an acknowledgement.
const GROWTH: Duration = Duration::from_micros(40);

type Events = VecDeque<Event<'static>>;

/// One rank's connections.
pub struct Tcp {
    job: Job,
    place: Place,
    poller: Poller,
    door: Door,
    dials: FxHashMap<Process, Dial>,
    links: FxHashMap<Process, Box<Link>>,
    /// Dead peers whose links are open, and the ticks since each died.
    dying: Vec<(Process, u32)>,
    is_leaving: bool,

    events: Events,
    /// The peer that was read last. No other link holds a whole frame.
    current: Process,
    /// It was also the one before.
    is_focused: bool,
    readable: VecDeque<Process>,
    found: Vec<(u64, EventFlags)>,
    surveyed: Instant,
    polls: u64,

    /// A head and the payload that was reserved.
    staging: Box<[u8]>,
    reserved: usize,
    batching: Vec<Process>,
    /// The peers that wait for an acknowledgement, and since when each does.
    urging: VecDeque<(Process, Instant)>,
}

impl Tcp {
    pub fn new(listener: Listener, job: Job) -> io::Result<Self> {
        let mut poller = Poller::new()?;
        poller.is_private = job.is_abroad();
        Ok(Self {
            door: Door::new(listener.socket, &poller)?,
            place: listener.place,
            poller,
            dials: FxHashMap::default(),
            links: FxHashMap::default(),
            dying: Vec::new(),
            is_leaving: false,
            events: Events::new(),
            current: job.me,
            is_focused: false,
            readable: VecDeque::new(),
            found: Vec::new(),
            surveyed: Instant::now(),
            polls: 0,
            staging: vec![0; HEAD + MAX_PAYLOAD].into(),
            reserved: 0,
            batching: Vec::new(),
            urging: VecDeque::new(),
            job,
        })
    }

    pub(crate) fn job(&self) -> &Job {
        &self.job
    }

    pub(crate) fn job_mut(&mut self) -> &mut Job {
        &mut self.job
    }

    /// Listens here too, and calls from this place from now on.
    pub(crate) fn add_listener(&mut self, listener: Listener) -> io::Result<()> {
        self.door.add(listener.socket, &self.poller)?;
        self.place = listener.place;
        Ok(())
    }

    /// Calls a peer, unless that has been done.
    pub(crate) fn connect(&mut self, peer: Process) {
        self.has_room(peer);
    }

    /// As [`Job::lose`], with the timer that makes the report.
    pub(crate) fn lose(&mut self, process: Process, reason: Option<String>) {
        self.job.lose(process, reason);
        self.poller.start_timer(TICK);
    }

    #[inline]
    fn has_room(&mut self, to: Process) -> bool {
        match self.links.get(&to) {
            Some(link) => link.has_room(),
            None => {
                if !self.dials.contains_key(&to) && !self.job.is_lost(to) {
                    self.call(to);
                }
                false
            }
        }
    }

    /// Sends a frame whose payload is `staged` bytes behind the head, and then `rest`.
    ///
    /// A system call that reaches the network costs several times one that only appends to a
    /// queue. So a run of small frames turns on Nagle's algorithm until the next poll. Such frames
    /// urge their reader to acknowledge, which releases the rest even if no poll comes.
    #[inline]
    fn emit(&mut self, to: Process, header: &Header, staged: usize, rest: &[u8]) {
        let link = self.links.get_mut(&to).expect("it had room");
        let len = staged + rest.len();
        let urges = link.run.add(self.polls, len) || link.is_batching;
        self.staging[..HEAD].copy_from_slice(Head::frame(header, len, urges).as_bytes());
        link.send(&self.staging[..HEAD + staged], rest);
        if urges && !link.is_batching {
            link.set_batching(true);
            self.batching.push(to);
        }
        self.poller.start_timer(TICK);
    }

    fn note_urge(&mut self, peer: Process) {
        if self.urging.iter().all(|it| it.0 != peer) {
            self.urging.push_back((peer, Instant::now()));
        }
    }

    /// Reads from a peer once. True if anything happened.
    #[inline]
    fn read(&mut self, peer: Process) -> bool {
        let Some(link) = self.links.get_mut(&peer) else { return false };
        match link.read(&mut self.events) {
            Ok(false) => return false,
            Ok(true) => (self.is_focused, self.current) = (self.current == peer, peer),
            Err(error) => self.close(peer, Some(error)),
        }
        true
    }

    /// Reads from those that were found readable, until there is an event.
    fn read_in_turn(&mut self) -> bool {
        let mut stirred = false;
        while let Some(peer) = self.readable.pop_front() {
            stirred |= self.read(peer);
            if self.has_event() {
                break;
            }
        }
        stirred
    }

    /// Asks the kernel about all descriptors, and acts on the answer. True if there was any.
    fn survey(&mut self, now: Instant) -> bool {
        self.surveyed = now;
        self.poller.poll(&mut self.found);
        for index in 0..self.found.len() {
            let (token, flags) = self.found[index];
            match Token::decode(token) {
                Token::Link(peer) => {
                    if flags.contains(EventFlags::OUT)
                        && let Some(link) = self.links.get_mut(&peer)
                    {
                        link.flush(&mut self.events);
                    }
                    if flags != EventFlags::OUT {
                        self.readable.push_back(peer);
                    }
                }
                Token::Dial(peer) => self.advance_dial(peer, false),
                Token::Caller(number) => self.hear(number),
                Token::Door => self.accept(),
                Token::Timer => self.tick(now),
            }
        }
        self.read_in_turn();
        !self.found.is_empty()
    }

    #[cold]
    fn tick(&mut self, now: Instant) {
        Vec::from_iter(self.dials.keys().copied())
            .into_iter()
            .for_each(|peer| self.advance_dial(peer, true));
        for (peer, ticks) in std::mem::take(&mut self.dying) {
            match self.links.get(&peer) {
                Some(link) if ticks + 1 >= LAST_WORDS && !link.is_readable() => {
                    self.close(peer, None)
                }
                Some(_) => self.dying.push((peer, ticks + 1)),
                None => {}
            }
        }
        let mut again = self.door.tick(now) | self.job.report(now);
        for link in self.links.values_mut() {
            again |= link.check(self.job.patience);
        }
        again |= !self.dials.is_empty() || !self.dying.is_empty();
        self.poller.set_timer(if again { TICK } else { Duration::ZERO });
    }
}

impl Wire for Tcp {
    fn fragment(&self) -> usize {
        MAX_PAYLOAD
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        self.reserved = len;
        self.has_room(to).then(|| &mut self.staging[HEAD..HEAD + len])
    }

    fn commit(&mut self, to: Process, header: &Header) {
        self.emit(to, header, self.reserved, &[]);
    }

    fn send(&mut self, to: Process, header: &Header, payload: &[u8]) -> bool {
        if !self.has_room(to) {
            return false;
        }
        let (staged, rest) =
            payload.split_at(if payload.len() <= COPIED { payload.len() } else { 0 });
        self.staging[HEAD..][..staged.len()].copy_from_slice(staged);
        self.emit(to, header, staged.len(), rest);
        true
    }

    #[inline]
    fn has_event(&mut self) -> bool {
        if let Some(link) = self.links.get_mut(&self.current) {
            match link.decode(&mut self.events) {
                Ok(true) => return true,
                Ok(false) if link.take_urge() => self.note_urge(self.current),
                Ok(false) => {}
                Err(error) => self.close(self.current, Some(error)),
            }
        }
        !self.events.is_empty()
    }

    fn poll(&mut self, Occasion { now, woken, armed }: Occasion) -> bool {
        self.polls += 1;
        while let Some(peer) = self.batching.pop() {
            self.links.entry(peer).and_modify(|link| link.set_batching(false));
        }
        while let Some((peer, _)) = self.urging.pop_front_if(|it| armed || now >= it.1 + GROWTH) {
            self.links.get(&peer).inspect(|link| link.acknowledge());
        }
        if self.read_in_turn() {
            return true;
        }
        let age = now.saturating_duration_since(self.surveyed);
        if woken || age >= FLOOD || !self.is_focused {
            return self.survey(now);
        }
        self.read(self.current) || age >= FOCUS && self.survey(now)
    }

    #[inline]
    fn take_event(&mut self) -> Event<'_> {
        if let Some(event) = self.events.pop_front() {
            return event;
        }
        let link = self.links.get_mut(&self.current).expect("it has a frame");
        let (header, payload) = link.take_frame();
        Event::Frame { from: self.current, header, payload }
    }

    unsafe fn lend(
        &mut self,
        from: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing> {
        // SAFETY: the link drops the span before `Landed` or `Died` is given.
        self.links.get_mut(&from)?.lend(token, unsafe { Span::new(local, len) });
        Some(Landing { token, address: 0, key: 0 })
    }

    unsafe fn place(&mut self, to: Process, token: u32, at: Landing, local: *const u8, len: usize) {
        // Without a link, only the peer's death ends the wait.
        if let Some(link) = self.links.get_mut(&to) {
            // SAFETY: the link only reads the span, and drops it before `Placed` or `Died` is given.
            link.place((token, at.token), unsafe { Span::new(local, len) }, &mut self.events);
            self.poller.start_timer(TICK);
        }
    }

    fn bury(&mut self, peer: Process) {
        // It may have taken a call, and sent frames behind its welcome.
        if self.dials.get(&peer).is_some_and(Dial::is_proven) {
            self.advance_dial(peer, false);
        }
        self.dials.remove(&peer);
        match (self.job.bury(peer), self.links.contains_key(&peer)) {
            (false, _) => {}
            (true, false) => self.events.push_back(Event::Died(peer)),
            (true, true) => {
                self.dying.push((peer, 0));
                self.poller.start_timer(TICK);
            }
        }
    }

    fn leave(&mut self) {
        self.is_leaving = true;
        for link in self.links.values_mut() {
            link.set_batching(false);
            link.say_farewell();
        }
        self.poller.start_timer(TICK);
    }

    fn is_flushed(&mut self) -> bool {
        // A peer that has left needs nothing more, and may never make room for it.
        self.links.values().all(|link| link.heard_farewell || link.is_flushed())
    }

    fn descriptor(&self) -> Arc<OwnedFd> {
        self.poller.descriptor()
    }
}

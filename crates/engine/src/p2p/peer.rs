//! What the engine remembers of each process that it talks to.

use std::collections::VecDeque;
use std::ops::Range;

use muster_transport::MIN_FRAGMENT;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::wire::{Header, Transfer};
use crate::{Config, Process};

/// What a message without a receive costs beside its payload: its entry and its index nodes.
const OVERHEAD: usize = 384;

/// The credit that an eager message takes until its receiver has let go of it.
#[inline]
pub(super) fn cost(size: usize) -> usize {
    size + OVERHEAD
}

/// Something that waits for room in the transport.
pub(super) enum Outgoing {
    /// A send's envelope. It is void if the request has ended since.
    Envelope {
        send: u32,
        generation: u32,
    },
    /// Bytes of a send: for the receive that asked, or else the rest of an eager message.
    Bytes {
        send: u32,
        range: Range<usize>,
        receive: Option<u32>,
    },
    Control(Header, Transfer),
    /// What is left of a notice.
    Notice(Header, Vec<u8>),
}

/// Where the rest of an eager message goes, or the head start of an announced one.
#[derive(Clone, Copy, Default)]
pub(super) enum Incoming {
    #[default]
    Nowhere,
    Receive {
        receive: u32,
        offset: usize,
    },
    Arrival(u32),
}

#[derive(Default)]
pub(super) struct Peer {
    pub outbox: VecDeque<Outgoing>,
    /// Whether the peer is on the backlog list.
    pub listed: bool,
    /// What this process may still send eagerly.
    pub credit: usize,
    /// Credit that has yet to go back.
    pub owed: usize,
    /// It goes back once there is more than this.
    pub most_owed: usize,
    pub incoming: Incoming,
    /// That of its last announcement.
    pub sample: u64,
    /// It wanted the last message that was announced to it by a direct copy.
    pub takes_directly: bool,
    /// As the transport said when its last message came that no cache holds.
    pub is_distant: bool,
    /// What has come of the next notice.
    pub notice: SmallVec<[u8; MIN_FRAGMENT]>,
    pub dead: bool,
    /// Frames so far. They show that none is in flight, and name a message in a trace.
    pub sent: u64,
    pub received: u64,
}

impl Peer {
    /// Whether an eager message of this size need wait for nothing but room in the transport.
    #[inline(always)]
    pub fn is_open_to(&self, size: usize) -> bool {
        self.outbox.is_empty() && self.credit >= cost(size)
    }
}

/// Two processes of different worlds must agree on it, whatever their sizes and settings.
const FOREIGN_ALLOWANCE: usize = 256 << 10;

/// The credit between this process and `peer`, if a member of the world has `share`.
pub(crate) fn allowance_of(peer: Process, share: usize) -> usize {
    if peer.is_foreign() { FOREIGN_ALLOWANCE } else { share }
}

/// How many processes around this one are found with no hashing. They are likely to share its host.
const NEAR: usize = 256;

/// Each is made on first use, so memory follows the peers in use and not the job.
pub(crate) struct Peers {
    /// From `first_near` on.
    near: Box<[Option<Box<Peer>>]>,
    first_near: usize,
    far: FxHashMap<Process, Box<Peer>>,
    /// Those with something in their outbox.
    pub(super) backlog: Vec<Process>,
    /// Each peer's share of the memory for unexpected messages.
    pub(super) allowance: usize,
    pub dead: Vec<Process>,
}

impl Peers {
    pub fn new(config: &Config) -> Self {
        Self {
            near: (0..config.world_size.min(NEAR)).map(|_| None).collect(),
            first_near: config.process.index() / NEAR * NEAR,
            far: FxHashMap::default(),
            backlog: Vec::new(),
            allowance: config.unexpected_limit / config.world_size,
            dead: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn get(&mut self, process: Process) -> &mut Peer {
        #[cold]
        fn fresh(credit: usize) -> Box<Peer> {
            Box::new(Peer { credit, most_owed: credit / 4, ..Peer::default() })
        }
        #[inline(never)]
        fn look_up(
            far: &mut FxHashMap<Process, Box<Peer>>,
            it: Process,
            credit: usize,
        ) -> &mut Peer {
            far.entry(it).or_insert_with(|| fresh(allowance_of(it, credit)))
        }
        match self.near.get_mut(process.index().wrapping_sub(self.first_near)) {
            Some(peer) => peer.get_or_insert_with(|| fresh(self.allowance)),
            None => look_up(&mut self.far, process, self.allowance),
        }
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn has_backlog_for(&self, process: Process) -> bool {
        self.backlog.contains(&process)
    }

    #[inline]
    pub fn is_dead(&self, process: Process) -> bool {
        !self.dead.is_empty() && {
            let near = self.near.get(process.index().wrapping_sub(self.first_near));
            let peer = near.map_or_else(|| self.far.get(&process), Option::as_ref);
            peer.is_some_and(|peer| peer.dead)
        }
    }

    /// Each peer, with the frames sent to it and those received from it.
    pub fn frames(&self) -> impl Iterator<Item = (Process, u64, u64)> {
        let near = (self.first_near as u32..).map(Process).zip(&self.near);
        let near = near.filter_map(|(process, peer)| Some((process, peer.as_ref()?)));
        let all = near.chain(self.far.iter().map(|(&process, peer)| (process, peer)));
        all.filter(|(_, peer)| !peer.dead)
            .map(|(process, peer)| (process, peer.sent, peer.received))
    }

    /// Forgets all traffic with a process that has died.
    pub fn bury(&mut self, process: Process) {
        *self.get(process) = Peer { dead: true, ..Peer::default() };
        self.backlog.retain(|&peer| peer != process);
        self.dead.push(process);
    }
}

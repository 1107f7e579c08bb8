//! What is known of one peer, and the handshake with it. No I/O.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::endpoint::{Region, Slot};
use super::packet::{self, Sequence, WINDOW};
use crate::net::auth::{Handshake, Message, Party, Step};
use crate::net::{Job, Span};
use crate::{Landing, Process};

/// Operations that one peer may have outstanding, so that it cannot starve the others.
const SHARE: usize = 32;

/// Only the lower rank of a pair calls. The higher one's hello merely asks it to.
#[derive(Default)]
pub enum Trust {
    #[default]
    None,
    Asked,
    Calling(Box<Handshake>),
    Answering(Box<Handshake>),
    Proven(u64),
}

impl Trust {
    /// The first step with a peer, and the hello to send.
    pub fn begin(job: &Job, peer: Process) -> Option<(Self, Message)> {
        let (handshake, hello) = job.call(peer).ok()?;
        Some((if job.me < peer { Self::Calling(handshake.into()) } else { Self::Asked }, hello))
    }

    /// What a greeting in the name of `peer` leads to, and the reply. A false one changes nothing.
    pub fn after(
        &self,
        job: &Job,
        peer: Process,
        greeting: &[u8],
    ) -> Option<(Self, Option<Message>)> {
        let mut handshake = match self {
            Self::None | Self::Asked => job.answer().ok()?.into(),
            Self::Calling(handshake) | Self::Answering(handshake) => handshake.clone(),
            Self::Proven(_) => return None,
        };
        match handshake.receive(greeting).ok()? {
            Step::Done { reply, .. } => Some((Self::Proven(handshake.session()), reply)),
            _ if handshake.claimant() != Some(Party::Rank(peer.0)) => None,
            Step::Reply(_) if job.me < peer => {
                Self::begin(job, peer).map(|(it, hello)| (it, Some(hello)))
            }
            Step::Reply(challenge) => Some((Self::Answering(handshake), Some(challenge))),
            Step::More => None,
        }
    }

    /// Whether a packet is the peer's. One that overtakes the proof is as good as that.
    #[inline]
    pub fn accepts(&mut self, session: u64) -> bool {
        if matches!(self, Self::Answering(handshake) if handshake.session() == session) {
            *self = Self::Proven(session);
        }
        self.session() == Some(session)
    }

    #[inline]
    pub fn session(&self) -> Option<u64> {
        if let Self::Proven(session) = self { Some(*session) } else { None }
    }
}

/// A large message on its way into what the peer has lent.
pub struct Placement {
    pub token: u32,
    /// Its address moves on with `rest`.
    pub landing: Landing,
    pub rest: Span,
    pub region: Option<Region>,
    pub writes: usize,
}

#[derive(Default)]
pub struct Peer {
    /// The provider's number for it.
    pub address: u64,
    pub trust: Trust,

    pub sent: u32,
    pub acknowledged: u32,
    /// Packets that the provider has had no room for, with their lengths.
    pub waiting: VecDeque<(Slot, usize)>,
    pub placements: VecDeque<Placement>,
    /// Sends and writes that have not completed.
    pub posted: usize,

    pub incoming: Sequence,
    /// The acknowledgement that it was last sent.
    pub told: u32,
    pub lent: FxHashMap<u32, Region>,

    pub is_leaving: bool,
    pub saw_leaving: bool,
    /// Ticks since both sides were leaving, or since its death.
    pub lingered: u32,
    /// The packets that had come at the previous tick since its death.
    pub mourned: u32,
    pub is_buried: bool,
    /// Since when it has owed an answer and given no sign of life.
    pub silence: Option<Silence>,
    /// What it had acknowledged when the latest silence began.
    pub chased: Option<u32>,
    pub gap: Option<Gap>,
}

/// A numbered packet that later ones have overtaken.
pub struct Gap {
    pub number: u32,
    pub since: Instant,
    pub statuses: u32,
}

pub struct Silence {
    pub since: Instant,
    pub is_probed: bool,
    /// The pings over TCP, and how many the process has answered.
    pub pings: u32,
    pub pongs: u32,
}

impl Peer {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.trust.session().is_some()
            && self.waiting.is_empty()
            && self.posted < SHARE
            && self.sent.wrapping_sub(self.acknowledged) < WINDOW
    }

    /// Takes in what every packet of the peer's says.
    #[inline]
    pub fn note(&mut self, head: &packet::Head) {
        // An old acknowledgement may come after a newer one.
        let gain = head.acknowledged.get().wrapping_sub(self.acknowledged);
        if gain <= self.sent.wrapping_sub(self.acknowledged) {
            self.acknowledged = head.acknowledged.get();
        }
        self.is_leaving |= head.flags.get() & packet::LEAVING != 0;
        self.saw_leaving |= head.flags.get() & packet::SAW_LEAVING != 0;
        self.silence = None;
    }

    /// Whether this process, which may be `leaving`, is waiting to hear from it.
    pub fn owes_answer(&self, leaving: bool) -> bool {
        let is_open = self.trust.session().is_some();
        !self.is_leaving
            && (self.sent != self.acknowledged
                || !self.placements.is_empty()
                || if leaving { is_open && !self.saw_leaving } else { !is_open })
    }
}

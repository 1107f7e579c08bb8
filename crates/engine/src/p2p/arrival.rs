//! A message's envelope, and what is kept of a message that has come before its receive.

use super::spares::Bytes;
use super::wire::{Header, Presence};
use super::{Key, Source};
use crate::coll::Signature;
use crate::request::Request;
use crate::{Process, Status};

#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub key: Key,
    /// Unless it [is signed](Self::is_signed), this is the sender's rank.
    pub signature: Signature,
    pub size: usize,
    /// Which of the sender's frames it came in.
    pub(super) serial: u32,
}

impl Envelope {
    #[inline]
    pub(super) fn new(from: Process, header: &Header, size: usize, serial: u32) -> Self {
        let key = Key::new(header.context, header.class, Some(from), Some(header.tag));
        Self { key, signature: Signature::from_bits(header.origin), size, serial }
    }

    /// Whether it is a collective's.
    #[inline]
    pub fn is_signed(&self) -> bool {
        self.signature.bits() > u32::MAX.into()
    }

    /// False if it is a collective's, and the receive is for another call or size.
    #[inline(always)]
    pub(super) fn agrees_with(&self, receive: &Request) -> bool {
        !self.is_signed()
            || (self.signature, self.size) == (receive.signature, receive.region.len())
    }

    #[inline]
    pub(super) fn rank(&self) -> u32 {
        self.signature.bits() as u32
    }

    #[inline]
    pub(super) fn status(&self, bytes: usize) -> Status {
        let (source, tag) = (Source::Rank(self.rank()), Some(self.key.tag()));
        Status { source, tag, bytes, cancelled: false }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Announcement {
    pub send: u32,
    pub address: u64,
    pub presence: Presence,
    /// The sender's last announcement seems to have been of the same bytes.
    pub is_repeat: bool,
}

pub(super) enum Body {
    /// What has come so far.
    Eager(Bytes),
    Announced(Announcement),
    /// A matched probe had claimed it when its sender learnt of a revocation.
    Revoked,
}

/// A message that came before its receive.
pub(crate) struct Arrival {
    pub envelope: Envelope,
    pub(super) body: Body,
}

impl Arrival {
    #[inline(always)]
    pub(super) fn whole(envelope: Envelope, payload: &[u8]) -> Self {
        Self { envelope, body: Body::Eager(Bytes::from_slice(payload)) }
    }

    /// Its data, if all of it is here.
    #[inline(always)]
    pub(super) fn data(&self) -> Option<&[u8]> {
        match &self.body {
            Body::Eager(bytes) if bytes.len() == self.envelope.size => Some(bytes),
            _ => None,
        }
    }

    pub fn status(&self) -> Status {
        self.envelope.status(self.envelope.size)
    }

    pub(super) fn key(&self) -> Key {
        self.envelope.key
    }

    /// The sender's request, if the sender still holds the data.
    pub(super) fn announced_send(&self) -> Option<u32> {
        match self.body {
            Body::Announced(announcement) => Some(announcement.send),
            _ => None,
        }
    }
}

//! The packets between two endpoints, and putting them in order. No I/O.

use std::collections::BTreeMap;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const HEAD: usize = size_of::<Head>();

/// Frames that may be sent and not acknowledged. Providers would buffer any number.
pub const WINDOW: u32 = 128;
/// No honest packet is this far ahead of its turn.
const HORIZON: u32 = 1 << 16;

/// A message of the handshake follows the head.
pub const GREETING: u16 = 1;
/// Numbered. The words are the engine's header, and the payload follows.
pub const FRAME: u16 = 2;
/// Numbered. The first word is the token of what has been filled.
pub const LANDED: u16 = 3;
/// Its number is that of the next numbered packet.
pub const STATUS: u16 = 4;

/// Asks for a status in return.
pub const URGES: u16 = 1;
/// The sender may end at any time.
pub const LEAVING: u16 = 2;
/// The sender knows that the receiver may.
pub const SAW_LEAVING: u16 = 4;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    /// From the handshake. An endpoint takes packets from anyone, and this tells whose they are.
    pub session: U64,
    pub from: U32,
    pub kind: U16,
    pub flags: U16,
    pub number: U32,
    /// How many numbered packets the sender has taken in.
    pub acknowledged: U32,
    pub words: [U64; 3],
}

impl Head {
    /// `None` if the packet is too short to have one.
    #[inline]
    pub fn of(packet: &[u8]) -> Option<Self> {
        Some(Self::read_from_prefix(packet).ok()?.0)
    }
}

/// Numbered packets from one peer. Providers may deliver or complete them in any order.
#[derive(Default)]
pub struct Sequence {
    next: u32,
    early: BTreeMap<u32, Vec<u8>>,
}

impl Sequence {
    #[cfg(test)]
    pub fn starting_at(next: u32) -> Self {
        Self { next, ..Self::default() }
    }

    /// How many have had their turn.
    pub fn count(&self) -> u32 {
        self.next
    }

    /// Whether any of the first `sent` has yet to come.
    pub fn lacks(&self, sent: u32) -> bool {
        (1..HORIZON).contains(&sent.wrapping_sub(self.next))
    }

    /// True if it is this packet's turn. If that is yet to come, it is copied.
    #[inline]
    pub fn admit(&mut self, number: u32, packet: &[u8]) -> bool {
        let ahead = number.wrapping_sub(self.next);
        match ahead {
            0 => self.next = number.wrapping_add(1),
            1..HORIZON => drop(self.early.insert(number, packet.to_vec())),
            _ => {}
        }
        ahead == 0
    }

    /// An early packet whose turn has come.
    #[inline]
    pub fn due(&mut self) -> Option<Vec<u8>> {
        self.early.remove(&self.next).inspect(|_| self.next = self.next.wrapping_add(1))
    }
}

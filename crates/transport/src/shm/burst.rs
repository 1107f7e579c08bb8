//! Frames from one peer, read with no call for each.

use super::BURST;
use super::reply::Reply;
use super::ring::Reader;
use super::segment::MappedRing;
use crate::{Header, Process};

/// With a pause between them, so many outlast a round trip between distant cores on Zen 3.
const LOOKS: u32 = 64;

/// What is left of the turn of the peer that gave the last frame.
pub struct Burst<'a> {
    pub from: Process,
    pub(super) reader: &'a mut Reader<MappedRing>,
    /// The frames that it has given in this turn, which ends at [`BURST`].
    pub(super) given: &'a mut u32,
    pub(super) reply: &'a mut Reply,
    /// How many slots it fetches ahead of their turn, and whether it has begun to.
    pub(super) ahead: usize,
    pub(super) is_ahead: bool,
}

impl Burst<'_> {
    /// So many frames take as long to receive as a line does to come from a distant core.
    pub const AHEAD: usize = 8;

    /// Spins a moment for the next frame, and takes it if it has this header and `len` bytes, which
    /// are at most [`MIN_FRAGMENT`](crate::MIN_FRAGMENT).
    #[inline(always)]
    pub fn await_small(&mut self, header: &Header, len: usize) -> Option<&[u8]> {
        let mut looks = self.may_go_on().then_some(0..LOOKS)?;
        while !self.reader.is_ready() {
            if looks.next().is_none() {
                // The others have waited long enough.
                *self.given = BURST;
                return None;
            }
            // With no pause, a distant writer takes longer to get the line.
            std::hint::spin_loop();
        }
        let payload = self.reader.next_if(header, len)?;
        self.reply.prepare();
        *self.given += 1;
        Some(payload)
    }

    /// Lets the trips of up to [`Self::AHEAD`] slots overlap. A slot that is fetched before it is
    /// written delays its writer, so that many frames should be due.
    #[inline(always)]
    pub fn read_ahead(&mut self) {
        if !std::mem::replace(&mut self.is_ahead, true) {
            (1..self.ahead).for_each(|frames| self.reader.read_ahead(frames));
        }
        self.reader.read_ahead(self.ahead);
    }

    /// False once other peers must get their turn, or this one its room.
    #[inline(always)]
    fn may_go_on(&self) -> bool {
        *self.given < BURST && !self.reader.owes_room()
    }

    /// Offers `take` the next frame, if that is easily had. It stays unless `take` says true.
    #[inline(always)]
    pub fn offer(&mut self, take: impl FnOnce(&Header, &[u8]) -> bool) -> bool {
        let is_taken = self.may_go_on() && self.reader.offer(take);
        *self.given += u32::from(is_taken);
        is_taken
    }
}

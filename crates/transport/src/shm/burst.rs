//! Frames from one peer, read with no call for each.

use super::BURST;
use super::ring::Reader;
use super::segment::MappedRing;
use crate::{Header, Process};

/// What is left of the turn of the peer that gave the last frame.
pub struct Burst<'a> {
    pub from: Process,
    pub(super) reader: &'a mut Reader<MappedRing>,
    /// The frames that it has given in this turn.
    pub(super) given: &'a mut u32,
}

impl Burst<'_> {
    /// Offers `take` the next frame, if that is easily had. It stays unless `take` says true.
    #[inline(always)]
    pub fn offer(&mut self, take: impl FnOnce(&Header, &[u8]) -> bool) -> bool {
        let is_taken = *self.given < BURST && !self.reader.owes_room() && self.reader.offer(take);
        *self.given += u32::from(is_taken);
        is_taken
    }
}

//! Lets the cache lines of a reply travel while other work is done.
//!
//! A frame often leads to the next one to the peer that was sent the last. That peer polls the slot,
//! so the line must come back before it can be written. Asking for it as soon as the frame arrives
//! lets it travel while the receive returns and the send begins.
//!
//! Likewise the peer's reply is likely to come in the shuttle that it was sent last. If its lines are
//! polled beside the slot, they travel with the slot and not after it.

use std::ops::Range;

use super::cache;
use super::ring::LINE;

/// The polling of a longer payload hinders its writer more than it helps.
const POLLED: usize = 2 * LINE;

/// Addresses that are only ever prefetched, from a send until a receive or a poll finds a frame.
#[derive(Default)]
pub(super) struct Reply {
    /// Zero for none.
    slot: usize,
    shuttle: Range<usize>,
}

impl Reply {
    /// Notes the slot that follows the frame just sent.
    #[inline(always)]
    pub fn goes_to(&mut self, slot: usize) {
        self.slot = slot;
    }

    /// Notes the payload just sent in a shuttle.
    #[inline]
    pub fn comes_in(&mut self, payload: Range<*const u8>) {
        let bytes = payload.start.addr()..payload.end.addr();
        self.shuttle = if bytes.len() <= POLLED { bytes } else { 0..0 };
    }

    /// After a poll that has found nothing.
    #[inline]
    pub fn poll(&self) {
        self.shuttle.clone().step_by(LINE).for_each(cache::will_poll);
    }

    /// After a frame with its payload in the slot. Once only, since the peer must fetch a line that
    /// is taken in vain again.
    #[inline(always)]
    pub fn prepare(&mut self) {
        if self.slot != 0 {
            cache::will_write(self.slot);
            self.forget();
        }
    }

    /// After any other. Its payload has a trip to make first, by which time the peer would have the
    /// slot back.
    #[inline(always)]
    pub fn forget(&mut self) {
        *self = Self::default();
    }
}

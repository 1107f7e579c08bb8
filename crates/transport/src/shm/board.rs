//! Working memory of one rank that lies in the segment.
//!
//! A direct copy from there is a plain copy, three times as fast as the kernel's. So bytes that many
//! ranks will read are worth putting there first.

use std::ptr::NonNull;
use std::sync::Arc;

use super::Segment;
use super::cache::{Lanes, copy_over};

/// A rank's board, which only its holder writes.
pub struct Board {
    pub(super) bytes: NonNull<[u8]>,
    pub(super) _segment: Arc<Segment>,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Board {}
// SAFETY: a shared reference gives only an address.
unsafe impl Sync for Board {}

impl Board {
    /// They stay writable for as long as this value lives.
    pub fn bytes(&self) -> NonNull<[u8]> {
        self.bytes
    }

    /// Copies `len` bytes, which fit, to its start. The old lines are not fetched: that would take
    /// several times as long where readers on another die have them.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes, and nobody else uses the board meanwhile.
    pub unsafe fn fill(&mut self, from: *const u8, len: usize) {
        // SAFETY: the caller's promise is the same.
        unsafe { copy_over(from, self.bytes.as_mut()[..len].as_mut_ptr(), len, Lanes::One) }
    }
}

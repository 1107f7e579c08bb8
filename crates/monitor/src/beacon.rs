//! The call that a program is in, at the cost of one store on the way in and one on the way out.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const INSIDE: u32 = 1;
/// The monitor sets it, so it learns whether anything has happened since with no clock or count.
const SEEN: u32 = 2;

/// It has a cache line to itself, since all threads write it.
#[repr(align(64))]
pub struct Beacon {
    word: AtomicU32,
    names: &'static [&'static str],
}

pub(crate) struct Sighting {
    pub call: &'static str,
    pub is_inside: bool,
    /// No call has begun or ended since the last sighting.
    pub is_unchanged: bool,
}

impl Beacon {
    /// Calls are numbered by their place in `names`. It begins as if `first` had ended.
    pub const fn new(names: &'static [&'static str], first: u32) -> Self {
        Self { word: AtomicU32::new(first << 2), names }
    }

    #[inline(always)]
    pub fn enter(&self, call: u32) {
        self.word.store(call << 2 | INSIDE, Relaxed);
    }

    #[inline(always)]
    pub fn leave(&self, call: u32) {
        self.word.store(call << 2, Relaxed);
    }

    pub(crate) fn sight(&self) -> Sighting {
        let word = self.word.fetch_or(SEEN, Relaxed);
        let call = self.names[word as usize >> 2];
        Sighting { call, is_inside: word & INSIDE != 0, is_unchanged: word & SEEN != 0 }
    }
}

//! The copy loops between a user's buffer and packed bytes.

use crate::address::displaced;
use crate::program::Piece;
use crate::walk::{Visitor, step};
use std::ptr::copy_nonoverlapping;

/// Copies each run that it visits to the packed bytes if `PACK`, and from them if not.
pub(crate) struct Transfer<const PACK: bool> {
    base: *mut u8,
    packed: *mut u8,
}

/// Records are copied field by field, in batches that span about this much of the L1 cache.
const BATCH_BYTES: usize = 4096;

/// Expands `$body` once for each class of block length, with `$copy` as its `block` function, so
/// that the choice is made outside the loop.
macro_rules! by_length {
    ($len:expr, |$copy:ident| $body:expr) => {
        by_length!(@ $len, $copy, $body,
            1 => 1 true, 2 => 2 true, 3 => 2 false, 4 => 4 true, 5..8 => 4 false, 8 => 8 true,
            9..16 => 8 false, 16 => 16 true, 17..32 => 16 false, 32 => 32 true,
            33..=64 => 32 false, _ => 0 false)
    };
    (@ $len:expr, $copy:ident, $body:expr, $($class:pat => $n:literal $exact:literal),+) => {
        match $len {
            $($class => {
                let $copy = block::<PACK, $n, $exact>;
                $body
            })+
        }
    };
}

/// Copies `len` bytes: as one move of `N` if `EXACT`, else as two that overlap, or by `memcpy` if
/// `N` is 0.
#[inline(always)]
unsafe fn block<const PACK: bool, const N: usize, const EXACT: bool>(
    user: *mut u8,
    packed: *mut u8,
    len: usize,
) {
    let (from, to) = if PACK { (user, packed) } else { (packed, user) };
    // SAFETY: the caller vouches for `len` bytes on each side, and `by_length` for `N <= len`.
    unsafe {
        if N == 0 {
            return copy_nonoverlapping(from, to, len);
        }
        copy_nonoverlapping(from, to, N);
        if !EXACT {
            copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
        }
    }
}

impl<const PACK: bool> Transfer<PACK> {
    /// # Safety
    /// Every run that it will visit must be valid at `base`, their total must be valid at `packed`,
    /// and the two must not overlap. Only the side that is copied to needs to be writable.
    pub unsafe fn new(base: *const u8, packed: *const u8) -> Self {
        Transfer { base: base.cast_mut(), packed: packed.cast_mut() }
    }

    /// Claims the next `len` packed bytes.
    #[inline(always)]
    fn advance(&mut self, len: usize) -> *mut u8 {
        let packed = self.packed;
        self.packed = packed.wrapping_add(len);
        packed
    }
}

/// Copies `count` blocks that lie `stride` apart for the user and `pitch` apart when packed.
/// Inlined so that a pitch equal to the length is a constant.
#[inline(always)]
unsafe fn column<const PACK: bool>(
    user: *mut u8,
    stride: isize,
    packed: *mut u8,
    pitch: usize,
    count: usize,
    len: usize,
) {
    by_length!(len, |copy| {
        let (mut user, mut packed) = (user, packed);
        let mut next = || {
            // SAFETY: this runs `count` times, once for each block that the caller vouches for.
            unsafe { copy(user, packed, len) };
            user = displaced(user, stride);
            packed = packed.wrapping_add(pitch);
        };
        for _ in 0..count / 4 {
            next();
            next();
            next();
            next();
        }
        for _ in 0..count % 4 {
            next();
        }
    })
}

impl<const PACK: bool> Visitor for Transfer<PACK> {
    #[inline]
    fn run(&mut self, at: isize, len: usize) {
        let (user, packed) = (displaced(self.base, at), self.advance(len));
        // SAFETY: the contract of `new`.
        by_length!(len, |copy| unsafe { copy(user, packed, len) })
    }

    fn strided(&mut self, at: isize, stride: isize, count: usize, len: usize) {
        let (user, packed) = (displaced(self.base, at), self.advance(count * len));
        // SAFETY: the contract of `new`.
        unsafe { column::<PACK>(user, stride, packed, len, count, len) }
    }

    fn indexed(&mut self, at: isize, offsets: &[isize], len: usize) {
        let (user, packed) = (displaced(self.base, at), self.advance(offsets.len() * len));
        by_length!(len, |copy| for (i, &offset) in offsets.iter().enumerate() {
            // SAFETY: the contract of `new`.
            unsafe { copy(displaced(user, offset), packed.add(i * len), len) }
        })
    }

    fn records(&mut self, at: isize, stride: isize, count: usize, pieces: &[Piece]) {
        let size = pieces.last().map_or(1, |last| last.start + last.len);
        let batch = (BATCH_BYTES / size).max(1);
        for first in (0..count).step_by(batch) {
            let count = batch.min(count - first);
            let at = step(at, stride, first);
            if count < 4 {
                for i in 0..count {
                    let at = step(at, stride, i);
                    pieces.iter().for_each(|p| self.run(at.wrapping_add(p.offset), p.len));
                }
                continue;
            }
            let packed = self.advance(count * size);
            for piece in pieces {
                let user = displaced(self.base, at.wrapping_add(piece.offset));
                // SAFETY: the contract of `new`.
                unsafe {
                    column::<PACK>(user, stride, packed.add(piece.start), size, count, piece.len);
                }
            }
        }
    }
}

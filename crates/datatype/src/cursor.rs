//! Packing and unpacking in pieces.

use crate::Datatype;
use crate::address::displaced;
use crate::transfer::Transfer;
use crate::walk::{locate, step};
use std::mem::MaybeUninit;

/// A position in the packed bytes of `count` items of a datatype.
#[derive(Clone, Debug)]
pub struct Cursor {
    datatype: Datatype,
    position: usize,
    end: usize,
}

impl Cursor {
    /// The packed size saturates, so a count of `usize::MAX` tiles the type without end.
    pub fn new(datatype: &Datatype, count: usize) -> Cursor {
        let end = datatype.size().saturating_mul(count);
        Cursor { datatype: datatype.clone(), position: 0, end }
    }

    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn remaining(&self) -> usize {
        self.end - self.position
    }

    /// Moves to a packed byte offset, or to the end if that comes first. Takes constant time.
    pub fn seek(&mut self, offset: usize) {
        self.position = offset.min(self.end);
    }

    /// Claims the next `len` bytes and tells where they start.
    fn advance(&mut self, len: usize) -> usize {
        assert!(len <= self.remaining(), "{len} bytes asked for, {} left", self.remaining());
        self.position += len;
        self.position - len
    }

    /// Copies the next `len` bytes, at most what remains, from the buffer at `base` to `out`.
    ///
    /// # Safety
    /// The items' data must be readable at `base`, `len` bytes must be writable at `out`, and the
    /// two must not overlap.
    pub unsafe fn pack(&mut self, base: *const u8, out: *mut u8, len: usize) {
        let skip = self.advance(len);
        // SAFETY: the caller's contract.
        unsafe { pack(&self.datatype, base, skip, out, len) }
    }

    /// Copies the next `len` bytes, at most what remains, from `input` to the buffer at `base`.
    ///
    /// # Safety
    /// The items' data must be writable at `base`, `len` bytes must be readable at `input`, and the
    /// two must not overlap.
    pub unsafe fn unpack(&mut self, base: *mut u8, input: *const u8, len: usize) {
        let skip = self.advance(len);
        // SAFETY: the caller's contract.
        unsafe { unpack(&self.datatype, base, skip, input, len) }
    }

    /// Calls `each(offset, len)` in order for the runs of the next `len` bytes, at most what
    /// remains. Runs that touch come as one.
    pub fn runs(&mut self, len: usize, each: impl FnMut(isize, usize)) {
        let skip = self.advance(len);
        self.datatype.runs(skip, len, each);
    }

    /// The next run as `(offset, len)`, cut to `max` bytes; `None` at the end. Slower than
    /// [`runs`](Self::runs), and the run after it may touch it.
    pub fn next_run(&mut self, max: usize) -> Option<(isize, usize)> {
        let max = max.min(self.remaining());
        if max == 0 {
            return None;
        }
        let datatype = &self.datatype;
        let (offset, len) = match datatype.contiguous(usize::MAX) {
            Some(offset) => (offset.wrapping_add_unsigned(self.position), max),
            None => {
                let (offset, len) = locate(&datatype.0.program, self.position % datatype.size());
                (step(offset, datatype.extent(), self.position / datatype.size()), len.min(max))
            }
        };
        self.position += len;
        Some((offset, len))
    }
}

/// As [`Cursor::pack`], from packed byte `skip` on.
pub(crate) unsafe fn pack(of: &Datatype, base: *const u8, skip: usize, out: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    of.visit(skip, len, &mut unsafe { Transfer::<true>::new(base, out) });
}

/// As [`Cursor::unpack`], from packed byte `skip` on.
pub(crate) unsafe fn unpack(
    of: &Datatype,
    base: *mut u8,
    skip: usize,
    from: *const u8,
    len: usize,
) {
    // SAFETY: the caller's contract.
    of.visit(skip, len, &mut unsafe { Transfer::<false>::new(base, from) });
}

/// The size of the stack buffers that data is staged in: well inside the L1 cache.
pub(crate) const STAGE: usize = 8192;

/// Copies between two typed buffers as a send and a receive would, as many bytes as the smaller
/// holds. Returns that number.
///
/// # Safety
/// The source's data must be readable and the destination's writable. They may overlap only if
/// both are contiguous.
#[inline]
pub unsafe fn copy(
    src_base: *const u8,
    src_type: &Datatype,
    src_count: usize,
    dst_base: *mut u8,
    dst_type: &Datatype,
    dst_count: usize,
) -> usize {
    let len =
        src_type.size().saturating_mul(src_count).min(dst_type.size().saturating_mul(dst_count));
    if len == 0 {
        return 0;
    }
    let src_run = src_type.contiguous(src_count).map(|at| displaced(src_base, at));
    let dst_run = dst_type.contiguous(dst_count).map(|at| displaced(dst_base, at));
    // SAFETY: the caller's contract; both sides hold `len` bytes.
    unsafe {
        match (src_run, dst_run) {
            (Some(src), Some(dst)) => std::ptr::copy(src, dst, len),
            (Some(src), None) => unpack(dst_type, dst_base, 0, src, len),
            (None, Some(dst)) => pack(src_type, src_base, 0, dst, len),
            (None, None) => copy_staged(src_base, src_type, dst_base, dst_type, len),
        }
    }
    len
}

#[inline(never)]
unsafe fn copy_staged(src: *const u8, from: &Datatype, dst: *mut u8, to: &Datatype, len: usize) {
    let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
    let stage = stage.as_mut_ptr().cast();
    for skip in (0..len).step_by(STAGE) {
        let len = STAGE.min(len - skip);
        // SAFETY: the contract of `copy`; the piece fits the stage.
        unsafe {
            pack(from, src, skip, stage, len);
            unpack(to, dst, skip, stage, len);
        }
    }
}

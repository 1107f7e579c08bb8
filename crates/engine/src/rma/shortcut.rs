//! The commonest operations on a mapped window, which take a few nanoseconds: all sides have the
//! same predefined type. Whatever is unusual or wrong is left to [`Window::operate`].

use muster_datatype::{Basic, Op};

use super::Window;
use crate::Buffer;

impl Window {
    /// The target's side of `own`, if loads and stores may reach it now.
    #[inline(always)]
    fn twin(&self, own: &Buffer, rank: usize, displacement: isize) -> Option<*mut u8> {
        let part = self.parts.get(rank).filter(|_| self.is_mapped_and_open(rank))?;
        let offset = (displacement as usize).checked_mul(part.disp_unit)?;
        let has_no_gaps = own.datatype().contiguous(own.count()) == Some(0);
        (has_no_gaps && offset.checked_add(own.size())? <= part.size)
            .then(|| std::ptr::with_exposed_provenance_mut(part.base + offset))
    }

    /// `None` if it has done nothing.
    #[inline(always)]
    pub fn try_put(&self, origin: &Buffer, rank: usize, displacement: isize) -> Option<()> {
        let target = self.twin(origin, rank, displacement)?;
        // SAFETY: the buffer was vouched for, and its twin lies in a mapped part.
        unsafe { shift(origin.base(), target, origin.size()) };
        Some(())
    }

    #[inline(always)]
    pub fn try_get(&self, result: &Buffer, rank: usize, displacement: isize) -> Option<()> {
        let target = self.twin(result, rank, displacement)?;
        // SAFETY: as above.
        unsafe { shift(target, result.base(), result.size()) };
        Some(())
    }

    /// For counters and flags: an integer of 4 or 8 bytes that is added to, replaced or read. Both
    /// buffers are the bytes of one such item.
    #[inline(always)]
    pub fn try_fetch_and_op(
        &self,
        (origin, result): (&Buffer, &Buffer),
        (basic, op): (Basic, Op),
        rank: usize,
        displacement: isize,
    ) -> Option<()> {
        use Basic::*;
        let target = self.twin(result, rank, displacement)?;
        let is_integer = matches!(
            basic,
            Int | Unsigned
                | Long
                | UnsignedLong
                | LongLongInt
                | UnsignedLongLong
                | Int32
                | Uint32
                | Int64
                | Uint64
                | Integer
        );
        if !is_integer
            || origin.size() != result.size()
            || !matches!(op, Op::Sum | Op::Replace | Op::NoOp)
        {
            return None;
        }
        macro_rules! on {
            ($word:ty) => {
                // SAFETY: all three have the word's size, and the lock keeps other accumulates off.
                self.control(rank).try_accumulate(self.comm.rank(), || unsafe {
                    let (target, origin) = (target.cast::<$word>(), origin.base().cast::<$word>());
                    let old = target.read_unaligned();
                    match op {
                        Op::Sum => {
                            target.write_unaligned(old.wrapping_add(origin.read_unaligned()))
                        }
                        Op::Replace => target.write_unaligned(origin.read_unaligned()),
                        _ => {}
                    }
                    result.base().cast::<$word>().write_unaligned(old);
                })
            };
        }
        match result.size() {
            8 => on!(u64),
            4 => on!(u32),
            _ => None,
        }
    }
}

/// `std::ptr::copy`, with no call for one word.
#[inline(always)]
unsafe fn shift(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        match len {
            8 => from.copy_to(to, 8),
            4 => from.copy_to(to, 4),
            0 => {}
            _ => from.copy_to(to, len),
        }
    }
}

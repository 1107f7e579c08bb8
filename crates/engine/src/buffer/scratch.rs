//! Memory that the engine owns.

use std::mem::MaybeUninit;

use muster_datatype::{Basic, Datatype, displaced};

use muster_transport::Board;

use super::Buffer;
use crate::{Error, Result};

/// Longer buffers get an allocation each, since Linux may refuse one as long as all of them.
const SHARED: usize = 256 << 10;

/// Working memory. Its owner keeps it until every request on its buffers has ended.
#[derive(Default)]
pub(crate) struct Scratch {
    /// Never grown, so never moved. The element type gives `long double` its alignment.
    allocations: smallvec::SmallVec<[Vec<MaybeUninit<u128>>; 2]>,
    /// The process has one, which its owner must hand back.
    pub board: Option<Board>,
}

impl Scratch {
    pub fn bytes(&mut self, len: usize) -> Result<Buffer> {
        let mut memory = Vec::<MaybeUninit<u128>>::new();
        memory.try_reserve_exact(len.div_ceil(16)).map_err(|_| Error::NoMemory(len))?;
        let base = memory.as_mut_ptr().cast::<u8>();
        // A message that fails or is short leaves bytes unwritten, which may reach safe Rust code.
        // SAFETY: it does nothing, but the compiler must take the bytes as set, to whatever they are.
        unsafe { std::arch::asm!("/* {} */", in(reg) base, options(nostack, preserves_flags)) };
        self.allocations.push(memory);
        Ok(Buffer::bytes(base, len))
    }

    /// A packed copy of `source` on the board, if that is here and has room. It replaces the last.
    pub fn on_board(&mut self, source: &Buffer) -> Option<Buffer> {
        let board = self.board.as_mut().filter(|board| source.size() <= board.bytes().len())?;
        let copy = Buffer::bytes(board.bytes().as_ptr().cast(), source.size());
        match source.start() {
            // SAFETY: the source was vouched for.
            Some(start) => unsafe { board.fill(start, source.size()) },
            None => copy.copy_from(source),
        }
        Some(copy)
    }

    /// A packed copy of `source`.
    pub fn packed(&mut self, source: &Buffer) -> Result<Buffer> {
        self.bytes(source.size()).inspect(|copy| copy.copy_from(source))
    }

    /// Room for `count` items laid out as those of `model` are, gaps included: a user's operation
    /// may assign whole structures.
    pub fn like(&mut self, model: &Buffer, count: usize) -> Result<Buffer> {
        let (offset, len) = layout(&model.datatype, count);
        let base = displaced(self.bytes(len)?.base, offset);
        Ok(Buffer { base, count, datatype: model.datatype.clone() })
    }

    /// So many of those. Small ones share an allocation, which `malloc` then learns to keep.
    pub fn several_like(
        &mut self,
        model: &Buffer,
        count: usize,
        copies: usize,
    ) -> Result<Vec<Buffer>> {
        let (offset, len) = layout(&model.datatype, count);
        if len > SHARED {
            return (0..copies).map(|_| self.like(model, count)).collect();
        }
        let each = len.next_multiple_of(16);
        let first = displaced(self.bytes(each * copies)?.base, offset);
        let base = |index: usize| first.wrapping_add(index * each);
        let copy = |index| Buffer { base: base(index), count, datatype: model.datatype.clone() };
        Ok((0..copies).map(copy).collect())
    }

    /// A copy of `words`, as `MPI_UINT64_T`s.
    pub fn words(&mut self, words: &[u64]) -> Result<Buffer> {
        let bytes = self.bytes(size_of_val(words))?;
        bytes.write(zerocopy::IntoBytes::as_bytes(words));
        let datatype = Datatype::basic(Basic::Uint64).clone();
        Ok(Buffer { base: bytes.base, count: words.len(), datatype })
    }
}

/// Where the base of `count` items lies in aligned room for them, and that room's length.
fn layout(datatype: &Datatype, count: usize) -> (isize, usize) {
    let (lb, extent) = (datatype.lb() as i128, datatype.extent() as i128);
    let true_lb = datatype.true_lb() as i128;
    let (mut low, mut high) = (true_lb, true_lb + datatype.true_extent() as i128);
    // A resized type's bounds may lie anywhere. Only those around the data are a structure's.
    if lb <= low && high <= lb + extent {
        (low, high) = (lb, lb + extent);
    }
    let last = extent * count.saturating_sub(1) as i128;
    let low = (low + last.min(0)) & !15;
    (-low as isize, usize::try_from(high + last.max(0) - low).unwrap_or(usize::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_aligned_and_apart_whatever_the_bounds() {
        for (lb, extent, count) in [(0, 4, 5), (-3, 13, 7), (0, -12, 4), (0, 4, SHARED)] {
            let datatype = Datatype::resized(Datatype::basic(Basic::Int), lb, extent).unwrap();
            let model = Buffer { base: std::ptr::null_mut(), count, datatype };
            let mut scratch = Scratch::default();
            let copies = scratch.several_like(&model, count, 3).unwrap();
            (0..).zip(&copies).for_each(|(mark, copy)| copy.write(&vec![mark; 4 * count]));
            for (mark, copy) in (0..).zip(&copies) {
                let mut bytes = vec![9; 4 * count];
                copy.read(&mut bytes);
                assert!(bytes == vec![mark; 4 * count] && copy.base.addr().is_multiple_of(16));
            }
        }
    }
}

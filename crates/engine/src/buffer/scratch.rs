//! Memory that the engine owns.

use std::mem::MaybeUninit;

use muster_datatype::{Basic, Datatype, displaced};

use muster_transport::Board;

use super::Buffer;
use crate::{Error, Result};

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
        Ok(self.several_like(model, count, 1)?.next().expect("there is one"))
    }

    /// So many of those, in one allocation: `malloc` keeps that for the next call more readily.
    pub fn several_like(
        &mut self,
        model: &Buffer,
        count: usize,
        copies: usize,
    ) -> Result<impl Iterator<Item = Buffer> + use<>> {
        let datatype = model.datatype.clone();
        let (lb, extent) = (datatype.lb() as i128, datatype.extent() as i128);
        let true_lb = datatype.true_lb() as i128;
        let (mut low, mut high) = (true_lb, true_lb + datatype.true_extent() as i128);
        // A resized type's bounds may lie anywhere. Only those around the data are a structure's.
        if lb <= low && high <= lb + extent {
            (low, high) = (lb, lb + extent);
        }
        let last = extent * count.saturating_sub(1) as i128;
        let low = (low + last.min(0)) & !15;
        let each = usize::try_from((high + last.max(0) - low + 15) & !15).unwrap_or(usize::MAX);
        let first = displaced(self.bytes(each.saturating_mul(copies))?.base, -low as isize);
        let base = move |index: usize| displaced(first, (index * each) as isize);
        Ok((0..copies).map(move |it| Buffer { base: base(it), count, datatype: datatype.clone() }))
    }

    /// A copy of `words`, as `MPI_UINT64_T`s.
    pub fn words(&mut self, words: &[u64]) -> Result<Buffer> {
        let bytes = self.bytes(size_of_val(words))?;
        bytes.write(zerocopy::IntoBytes::as_bytes(words));
        let datatype = Datatype::basic(Basic::Uint64).clone();
        Ok(Buffer { base: bytes.base, count: words.len(), datatype })
    }
}

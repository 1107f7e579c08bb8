//! Typed views of memory that the engine does not own.
//!
//! Users' buffers may be unaligned, uninitialised or based at address zero, so they stay raw
//! pointers. Whoever makes a [`Buffer`] vouches for it once, and all use of it is safe.

mod region;
mod scratch;
mod side_copy;

use std::ops::Range;

use muster_datatype::{Basic, Cursor, Datatype, Kernel, displaced};
use muster_transport::{Header, Process, Transport, copy};
pub(crate) use region::Region;
pub(crate) use scratch::Scratch;
pub(crate) use side_copy::SideCopy;

/// `count` items of a datatype at a base address.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    count: usize,
    datatype: Datatype,
}

// SAFETY: `Buffer::new` demands that the memory is the engine's, on whatever thread it runs.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// Until every operation that is given this buffer has ended, its items stay readable, and
    /// writable if an operation receives into them, and nothing else races with that.
    /// `count * datatype.size()` does not overflow.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: Datatype) -> Self {
        Self { base, count, datatype }
    }

    /// No data at all.
    #[inline]
    pub fn empty() -> Self {
        Self::bytes(std::ptr::null_mut(), 0)
    }

    #[inline]
    fn bytes(base: *mut u8, count: usize) -> Self {
        Self { base, count, datatype: Datatype::basic(Basic::Byte).clone() }
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// The bytes of data, without gaps.
    #[inline]
    pub fn size(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// Some of the items.
    #[inline]
    pub fn items(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count);
        let offset = self.datatype.extent().wrapping_mul(range.start as isize);
        let base = displaced(self.base, offset);
        Self { base, count: range.len(), datatype: self.datatype.clone() }
    }

    #[inline]
    fn start(&self) -> Option<*mut u8> {
        self.datatype.contiguous(self.count).map(|offset| displaced(self.base, offset))
    }

    /// The same memory as plain bytes, if it has no gaps.
    pub fn as_bytes(&self) -> Option<Self> {
        self.start().map(|start| Self::bytes(start, self.size()))
    }

    /// Whether so many bytes end inside an element, which shows that they are of another type. As in
    /// MPICH, memory with no gaps takes any.
    #[inline]
    pub(crate) fn is_cut_by(&self, bytes: usize) -> bool {
        self.start().is_none() && self.datatype.elements(bytes).is_none()
    }

    /// Whether it is `MPI_BYTE`s.
    pub fn is_bytes(&self) -> bool {
        self.datatype.predefined() == Some(Basic::Byte)
    }

    /// One item of `datatype` in these bytes, which hold it.
    pub fn laid_out(&self, datatype: Datatype) -> Self {
        let span = datatype.span(1).expect("one item has bounds");
        assert!(self.is_bytes() && span.start >= 0 && span.end as usize <= self.count);
        Self { base: self.base, count: 1, datatype }
    }

    fn cursor_for(&self, offset: usize, bytes: &Self) -> Cursor {
        assert!(bytes.is_bytes() && offset + bytes.count <= self.size());
        let mut cursor = Cursor::new(&self.datatype, self.count);
        cursor.seek(offset);
        cursor
    }

    /// Fills `bytes`, which lie elsewhere, with the data from `offset` on.
    pub fn pack_into(&self, offset: usize, bytes: &Self) {
        // SAFETY: both were vouched for, and the range is inside this one.
        unsafe { self.cursor_for(offset, bytes).pack(self.base, bytes.base, bytes.count) }
    }

    /// Stores `bytes`, which lie elsewhere, as the data from `offset` on.
    pub fn unpack_from(&self, offset: usize, bytes: &Self) {
        // SAFETY: both were vouched for, and the range is inside this one.
        unsafe { self.cursor_for(offset, bytes).unpack(self.base, bytes.base, bytes.count) }
    }

    /// Whether both have the same base, as the operands of a call in place do.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.base == other.base
    }

    /// Copies as much of `source` as fits.
    pub fn copy_from(&self, source: &Self) {
        let len = self.size().min(source.size());
        // SAFETY: both were vouched for. Programs do pass overlapping buffers, so this is a move.
        unsafe {
            match (source.start(), self.start()) {
                _ if len == 0 => {}
                (Some(from), Some(to))
                    if muster_transport::outgrows_cache(len)
                        && from.addr().abs_diff(to.addr()) >= len =>
                {
                    muster_transport::copy_past(from, to, len, muster_transport::Lanes::Two)
                }
                (Some(from), Some(to)) => std::ptr::copy(from, to, len),
                _ => {
                    _ = muster_datatype::copy(
                        source.base,
                        &source.datatype,
                        source.count,
                        self.base,
                        &self.datatype,
                        self.count,
                    )
                }
            }
        }
    }

    /// Sends all the data in one frame. False if there is no room.
    #[inline(always)]
    pub(crate) fn send(&self, transport: &mut dyn Transport, to: Process, header: &Header) -> bool {
        match self.start() {
            // SAFETY: the buffer was vouched for.
            Some(start) => unsafe { transport.send(to, header, start, self.size()) },
            None => self.send_packed(transport, to, header),
        }
    }

    #[inline(never)]
    fn send_packed(&self, transport: &mut dyn Transport, to: Process, header: &Header) -> bool {
        Region::new(self).send(transport, to, header, 0..self.size())
    }

    #[inline(never)]
    fn unpack(&self, input: &[u8]) {
        Region::new(self).write(0, input);
    }

    /// Copies all the data to `out`, which has its size.
    pub fn read(&self, out: &mut [u8]) {
        Region::new(self).read(0, out);
    }

    /// Stores `input`, which fits, at the start.
    #[inline(always)]
    pub fn write(&self, input: &[u8]) {
        assert!(input.len() <= self.size());
        match self.start() {
            // SAFETY: the buffer was vouched for, and is at least as long as `input`.
            Some(start) => unsafe { copy(input.as_ptr(), start, input.len()) },
            None => self.unpack(input),
        }
    }

    /// Sets each item to that of `left` combined with that of `right`. Either may be `self`.
    pub(crate) fn reduce(&self, kernel: Kernel, left: &Self, right: &Self) {
        assert!(left.size() == self.size() && right.size() == self.size());
        // SAFETY: all three were vouched for, and a reduction's buffers share one datatype.
        unsafe { kernel.apply(&self.datatype, left.base, right.base, self.base, self.count) }
    }
}

/// A buffer with one block for each rank.
#[derive(Clone, Debug)]
pub enum Blocks {
    /// Blocks of `each` items, one after another.
    Equal { all: Buffer, each: usize },
    /// Blocks of any size, type and place.
    Varying(Vec<Buffer>),
}

impl Blocks {
    pub fn get(&self, rank: usize) -> Buffer {
        match self {
            Self::Equal { all, each } => all.items(rank * each..(rank + 1) * each),
            Self::Varying(blocks) => blocks[rank].clone(),
        }
    }

    /// The bytes in every block, if all ranks can know that they are alike.
    pub(crate) fn equal_size(&self) -> Option<usize> {
        match self {
            Self::Equal { all, each } => Some(each * all.datatype.size()),
            Self::Varying(_) => None,
        }
    }

    pub(crate) fn total_size(&self) -> usize {
        match self {
            Self::Equal { all, .. } => all.size(),
            Self::Varying(blocks) => blocks.iter().map(Buffer::size).sum(),
        }
    }
}

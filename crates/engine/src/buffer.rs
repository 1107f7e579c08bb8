//! Typed views of memory that the engine does not own.
//!
//! Users' buffers may be unaligned, uninitialised or based at address zero, so they stay raw
//! pointers. Whoever makes a [`Buffer`] vouches for it once, and all use of it is safe.

use std::mem::MaybeUninit;
use std::ops::Range;

use muster_datatype::{Basic, Cursor, Datatype, Kernel, displaced};
use muster_transport::{Denied, Header, Landing, Process, Transport, copy};

use crate::{Error, Result};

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

    /// Whether both are the same items in the same place.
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

/// Working memory. Its owner keeps it until every request on its buffers has ended.
#[derive(Default)]
pub(crate) struct Scratch {
    /// Never grown, so never moved. The element type gives `long double` its alignment.
    allocations: smallvec::SmallVec<[Vec<MaybeUninit<u128>>; 2]>,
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

    /// A packed copy of `source`.
    pub fn packed(&mut self, source: &Buffer) -> Result<Buffer> {
        self.bytes(source.size()).inspect(|copy| copy.copy_from(source))
    }

    /// Room for `count` items laid out as those of `model` are, gaps included: a user's operation
    /// may assign whole structures.
    pub fn like(&mut self, model: &Buffer, count: usize) -> Result<Buffer> {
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
        let len = usize::try_from(high + last.max(0) - low).unwrap_or(usize::MAX);
        let base = displaced(self.bytes(len)?.base, -low as isize);
        Ok(Buffer { base, count, datatype })
    }

    /// A copy of `words`, as `MPI_UINT64_T`s.
    pub fn words(&mut self, words: &[u64]) -> Result<Buffer> {
        let bytes = self.bytes(size_of_val(words))?;
        bytes.write(zerocopy::IntoBytes::as_bytes(words));
        let datatype = Datatype::basic(Basic::Uint64).clone();
        Ok(Buffer { base: bytes.base, count: words.len(), datatype })
    }
}

/// A buffer as the stream of its bytes, which is what a message carries.
pub(crate) struct Region {
    /// The first byte, or the base if there is a cursor.
    start: *mut u8,
    len: usize,
    /// With the offset at which it stands.
    cursor: Option<Box<(Cursor, usize)>>,
}

// SAFETY: a region is a view of a `Buffer`.
unsafe impl Send for Region {}

impl Default for Region {
    fn default() -> Self {
        Self { start: std::ptr::null_mut(), len: 0, cursor: None }
    }
}

impl Region {
    #[inline(always)]
    pub fn new(buffer: &Buffer) -> Self {
        #[inline(never)]
        fn cursor(datatype: &Datatype, count: usize) -> Box<(Cursor, usize)> {
            Box::new((Cursor::new(datatype, count), 0))
        }
        let start = buffer.start();
        let cursor = start.is_none().then(|| cursor(&buffer.datatype, buffer.count));
        Self { start: start.unwrap_or(buffer.base), len: buffer.size(), cursor }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// As [`Buffer::is_cut_by`].
    #[inline]
    pub fn is_cut_by(&self, bytes: usize) -> bool {
        self.cursor.as_ref().is_some_and(|it| it.0.datatype().elements(bytes).is_none())
    }

    /// Where the bytes are, if they have no gaps.
    pub fn address(&self) -> Option<u64> {
        self.cursor.is_none().then(|| self.start.expose_provenance() as u64)
    }

    /// The cursor, if one is needed, placed for a copy of `len` bytes at `offset`.
    #[inline]
    fn cursor(&mut self, offset: usize, len: usize) -> Option<&mut Cursor> {
        let (cursor, position) = self.cursor.as_deref_mut()?;
        if *position != offset {
            cursor.seek(offset);
        }
        *position = offset + len;
        Some(cursor)
    }

    /// Fills `out` from `offset` on.
    fn read(&mut self, offset: usize, out: &mut [u8]) {
        let (start, len) = (self.start, out.len());
        assert!(offset + len <= self.len);
        // SAFETY: the range is inside a buffer that was vouched for.
        unsafe {
            match self.cursor(offset, len) {
                Some(cursor) => cursor.pack(start, out.as_mut_ptr(), len),
                None => copy(start.wrapping_add(offset), out.as_mut_ptr(), len),
            }
        }
    }

    /// Stores `input` at `offset`, and drops what lies past the end.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, input: &[u8]) {
        let (start, len) = (self.start, input.len().min(self.len.saturating_sub(offset)));
        if len == 0 {
            return;
        }
        // SAFETY: the range is inside a buffer that was vouched for.
        unsafe {
            match self.cursor(offset, len) {
                Some(cursor) => cursor.unpack(start, input.as_ptr(), len),
                None => copy(input.as_ptr(), start.add(offset), len),
            }
        }
    }

    /// The address of `range`, if it has no gaps.
    fn direct(&self, range: &Range<usize>) -> Result<*mut u8, Denied> {
        assert!(range.end <= self.len);
        self.cursor.is_none().then(|| self.start.wrapping_add(range.start)).ok_or(Denied)
    }

    /// Sends `range` in one frame. False if there is no room.
    pub fn send(
        &mut self,
        transport: &mut dyn Transport,
        to: Process,
        header: &Header,
        range: Range<usize>,
    ) -> bool {
        if let Ok(start) = self.direct(&range) {
            // SAFETY: the range is inside a buffer that was vouched for.
            return unsafe { transport.send(to, header, start, range.len()) };
        }
        let Some(room) = transport.reserve(to, range.len()) else { return false };
        self.read(range.start, room);
        transport.commit(to, header);
        true
    }

    /// Fetches `range` from the region that `peer` has announced at `address`.
    pub fn pull(
        &mut self,
        transport: &mut dyn Transport,
        peer: Process,
        address: u64,
        range: Range<usize>,
    ) -> Result<(), Denied> {
        let (local, remote) = (self.direct(&range)?, address + range.start as u64);
        // SAFETY: the range is in this region, and a sender lends its own until all is taken.
        unsafe { transport.read_direct(peer, remote, local, range.len()) }
    }

    /// Stores `range` in the region that `peer` has offered at `address`.
    pub fn push(
        &self,
        transport: &mut dyn Transport,
        peer: Process,
        address: u64,
        range: Range<usize>,
    ) -> Result<(), Denied> {
        let (local, remote) = (self.direct(&range)?, address + range.start as u64);
        // SAFETY: the range is in this region, and a receiver lends its own until all has come.
        unsafe { transport.write_direct(peer, remote, local, range.len()) }
    }

    /// Lets `peer` fill the first `len` bytes, if they have no gaps and the transport can do that.
    pub fn lend(
        &mut self,
        transport: &mut dyn Transport,
        peer: Process,
        receive: u32,
        len: usize,
    ) -> Option<Landing> {
        let local = self.direct(&(0..len)).ok()?;
        // SAFETY: the range is in this region, whose request ends only on the transport's word.
        unsafe { transport.lend(peer, receive, local, len) }
    }

    /// Starts to store the first `len` bytes in the room that `peer` has lent for as many.
    pub fn place(
        &self,
        transport: &mut dyn Transport,
        peer: Process,
        send: u32,
        landing: Landing,
        len: usize,
    ) {
        let local = self.direct(&(0..len)).expect("room is offered only for bytes with no gaps");
        // SAFETY: the range is in this region, whose request ends only on the transport's word.
        unsafe { transport.place(peer, send, landing, local, len) }
    }
}

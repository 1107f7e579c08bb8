//! Moves a buffer's bytes in pieces.

use std::ops::Range;

use muster_datatype::{Cursor, Datatype};
use muster_transport::{
    Denied, Header, Landing, Lanes, Parts, Process, Transport, copy, copy_past, outgrows_cache,
};

use super::Buffer;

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

    /// A number that is likely to differ for other bytes, or for these once they are rewritten. It
    /// reads only a few.
    pub fn sample(&mut self) -> u64 {
        let Some((address, last)) = self.address().zip(self.len.checked_sub(8)) else { return 0 };
        // Nineteenths, so that they do not all fall on the edge of a grid.
        [3, 7, 11, 16].into_iter().fold(address, |sample, part| {
            let mut word = [0; 8];
            self.read((last / 19 * part) & !7, &mut word);
            sample.rotate_left(13) ^ u64::from_ne_bytes(word)
        })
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
    pub(super) fn read(&mut self, offset: usize, out: &mut [u8]) {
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

    /// [`Self::write`] for a part of a message of `total` bytes.
    pub fn write_part(&mut self, offset: usize, input: &[u8], total: usize, is_distant: bool) {
        if outgrows_cache(total)
            && self.cursor.is_none()
            && offset.saturating_add(input.len()) <= self.len
        {
            let lanes = Lanes::to_receive(total, is_distant);
            // SAFETY: the range is inside a buffer that was vouched for.
            unsafe { copy_past(input.as_ptr(), self.start.add(offset), input.len(), lanes) }
        } else {
            self.write(offset, input);
        }
    }

    /// [`Self::write`] at the start, for callers that should stay small.
    #[inline(never)]
    pub fn write_first(&mut self, input: &[u8]) {
        self.write(0, input);
    }

    /// Stores `input` at the start, if it fits and there are no gaps.
    #[inline(always)]
    pub fn try_fill(&mut self, input: &[u8]) -> bool {
        let fits = self.cursor.is_none() && input.len() <= self.len;
        if fits {
            // SAFETY: the range is inside a buffer that was vouched for.
            unsafe { copy(input.as_ptr(), self.start, input.len()) };
        }
        fits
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

    /// [`Transport::receive_parts`] into `range`, which ends with the message, if plain copies suit.
    #[inline]
    pub fn receive_parts(
        &mut self,
        transport: &mut dyn Transport,
        from: Process,
        header_at: &dyn Fn(usize) -> Header,
        range: Range<usize>,
    ) -> Parts {
        match self.direct(&range) {
            Ok(room) if !range.is_empty() && !outgrows_cache(range.end) => {
                // SAFETY: the range is inside a buffer that was vouched for.
                unsafe { transport.receive_parts(from, header_at, room, range.len()) }
            }
            _ => Parts::default(),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_tells_rewritten_bytes_and_other_places_apart() {
        let sample =
            |it: &mut [u8]| Region::new(&Buffer::bytes(it.as_mut_ptr(), it.len())).sample();
        let mut bytes = vec![0; 100_000];
        for len in (8..200).chain([99_999]) {
            let before = sample(&mut bytes[..len]);
            assert_eq!(sample(&mut bytes[..len]), before);
            assert_ne!(sample(&mut bytes[1..=len]), before);
            bytes[..len].fill(1);
            assert_ne!(sample(&mut bytes[..len]), before);
            bytes.fill(0);
        }
        assert_eq!(sample(&mut bytes[..7]), 0);
    }
}

//! The bytes on an open connection, and their decoder. No I/O.
//!
//! Each item starts with a [`Head`]. A frame's payload waits in the decoder until it is whole. A
//! chunk is a part of what is being placed, and its body need not pass through the decoder at all.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Header;

pub const HEAD: usize = size_of::<Head>();
/// With its head it fits two of the kernel's packets, which have a little under 64 KiB.
pub const MAX_PAYLOAD: usize = 126 << 10;
/// Frames wait for at most this much of a large message.
pub const MAX_CHUNK: usize = 4 << 20;

/// The least that a read asks for. The buffer starts with this size and grows with its use.
pub const SMALL_READ: usize = 4 << 10;
const LARGEST_BUFFER: usize = 2 * (HEAD + MAX_PAYLOAD);

const FRAME: u16 = 1;
const CHUNK: u16 = 2;
const FAREWELL: u16 = 3;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    kind: U16,
    /// One if the sender's kernel waits for an acknowledgement of this item.
    urges: U16,
    len: U32,
    words: [U64; 3],
}

impl Head {
    #[inline]
    fn new(kind: u16, urges: bool, len: usize, words: Header) -> Self {
        let (urges, len) = (U16::new(urges.into()), U32::new(len as u32));
        Self { kind: kind.into(), urges, len, words: words.map(U64::new) }
    }

    #[inline]
    pub fn frame(header: &Header, len: usize, urges: bool) -> Self {
        Self::new(FRAME, urges, len, *header)
    }

    pub fn chunk(token: u32, len: usize) -> Self {
        Self::new(CHUNK, false, len, [token.into(), 0, 0])
    }

    pub fn farewell() -> Self {
        Self::new(FAREWELL, true, 0, [0; 3])
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// A whole frame is next, and stays so until [`Decoder::take_frame`].
    Frame,
    /// The next bytes for what was lent under a token.
    Body { token: u32, bytes: &'a [u8] },
    /// The connection may end from here on.
    Farewell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it sent a malformed frame, of kind {kind} and {len} bytes")]
pub struct Malformed {
    kind: u16,
    len: usize,
}

/// The kernel copies with `rep movsb`, which on Zen 3 is several times slower to an odd address.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

#[derive(Default)]
pub struct Decoder {
    buffer: Vec<Line>,
    start: usize,
    end: usize,
    /// The current chunk's token, and what is left of its body.
    chunk: (u32, usize),
    urges: bool,
}

impl Decoder {
    #[inline]
    fn head(&self) -> Option<Head> {
        Some(Head::read_from_prefix(&self.buffer.as_bytes()[self.start..self.end]).ok()?.0)
    }

    /// `None` when more must be read.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Item<'_>>, Malformed> {
        if self.chunk.1 == 0 {
            let Some(head) = self.head() else { return Ok(None) };
            let (kind, len) = (head.kind.get(), head.len.get() as usize);
            self.urges = head.urges != 0;
            match (kind, len, u32::try_from(head.words[0].get())) {
                (FRAME, ..=MAX_PAYLOAD, _) => {
                    return Ok((self.end - self.start >= HEAD + len).then_some(Item::Frame));
                }
                (CHUNK, 1..=MAX_CHUNK, Ok(token)) => self.chunk = (token, len),
                (FAREWELL, 0, _) => {}
                _ => return Err(Malformed { kind, len }),
            }
            self.start += HEAD;
            if kind == FAREWELL {
                return Ok(Some(Item::Farewell));
            }
        }
        let bytes = &self.buffer.as_bytes()[self.start..self.end.min(self.start + self.chunk.1)];
        self.start += bytes.len();
        self.chunk.1 -= bytes.len();
        Ok((!bytes.is_empty()).then_some(Item::Body { token: self.chunk.0, bytes }))
    }

    #[inline]
    pub fn take_frame(&mut self) -> (Header, &[u8]) {
        let head = self.head().expect("a frame is next");
        let payload = self.start + HEAD;
        self.start = payload + head.len.get() as usize;
        (head.words.map(U64::get), &self.buffer.as_bytes()[payload..self.start])
    }

    /// Whether the latest head asked for a prompt acknowledgement.
    pub fn is_urged(&self) -> bool {
        self.urges
    }

    /// Once [`Self::next`] has run dry: the token and number of the body bytes that come next.
    #[inline]
    pub fn awaited_body(&self) -> Option<(u32, usize)> {
        (self.chunk.1 > 0).then_some(self.chunk)
    }

    /// Notes that so many of them went straight to their place.
    pub fn skip_body(&mut self, len: usize) {
        self.chunk.1 -= len;
    }

    /// Once [`Self::next`] has run dry: where to read to. If a body `may_follow`, the room ends
    /// soon after the current frame.
    #[inline]
    pub fn room(&mut self, may_follow: bool) -> &mut [u8] {
        let frame = self.head().map_or(0, |head| HEAD + head.len.get() as usize);
        let size = self.buffer.as_bytes().len();
        let was_full = self.end == size && !may_follow;
        let least = frame.max(self.end - self.start) + SMALL_READ;
        if self.start > 0 {
            self.buffer.as_mut_bytes().copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if was_full || size < least {
            let size = (2 * size).clamp(least, LARGEST_BUFFER);
            self.buffer.resize(size.div_ceil(size_of::<Line>()), Line([0; _]));
        }
        let bytes = self.buffer.as_mut_bytes();
        let end = if may_follow { least } else { bytes.len() };
        &mut bytes[self.end..end]
    }

    /// Notes that so many bytes of the room were filled.
    #[inline]
    pub fn filled(&mut self, len: usize) {
        self.end += len;
    }
}

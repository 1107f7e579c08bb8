//! Working memory, and a program's buffer as a stream of bytes.

use std::mem::MaybeUninit;
use std::ops::Range;

use muster_datatype::{Basic, Datatype};
use muster_engine::{Buffer, Error};

use crate::Result;

/// Memory of the library's own. As with all of the engine's buffers, its owner keeps it until every
/// request and every job that was given a part of it has ended.
#[derive(Default)]
pub struct Stage(Vec<MaybeUninit<u8>>);

impl Stage {
    /// Room for `len` bytes. Those that it gave before are gone if it has had to grow.
    pub fn bytes(&mut self, len: usize) -> Result<Buffer> {
        if len > self.0.capacity() {
            self.0 = Vec::new();
            self.0.try_reserve_exact(len).map_err(|_| Error::NoMemory(len))?;
        }
        let byte = Datatype::basic(Basic::Byte).clone();
        // SAFETY: the room is there, and the owner keeps it as this type demands.
        Ok(unsafe { Buffer::new(self.0.as_mut_ptr().cast(), len, byte) })
    }

    pub(crate) fn copy_of(&mut self, bytes: &[u8]) -> Result<Buffer> {
        self.bytes(bytes.len()).inspect(|copy| copy.write(bytes))
    }
}

/// Gives any range of a program's data as plain bytes: in place, or else by way of a stage.
pub(crate) struct Stream<'a> {
    data: &'a Buffer,
    in_place: Option<Buffer>,
    stage: Stage,
}

impl<'a> Stream<'a> {
    pub fn new(data: &'a Buffer) -> Self {
        Self { data, in_place: data.as_bytes(), stage: Stage::default() }
    }

    pub fn is_in_place(&self) -> bool {
        self.in_place.is_some()
    }

    /// Where to put `range`, before calling [`Self::store`].
    pub fn room(&mut self, range: Range<usize>) -> Result<Buffer> {
        match &self.in_place {
            Some(bytes) => Ok(bytes.items(range)),
            None => self.stage.bytes(range.len()),
        }
    }

    /// Takes what has been put at the start of the room for the range from `offset` on.
    pub fn store(&self, offset: usize, filled: &Buffer) {
        if self.in_place.is_none() {
            self.data.unpack_from(offset, filled);
        }
    }

    pub fn load(&mut self, range: Range<usize>) -> Result<Buffer> {
        let (offset, bytes) = (range.start, self.room(range)?);
        if self.in_place.is_none() {
            self.data.pack_into(offset, &bytes);
        }
        Ok(bytes)
    }
}

//! A one-way channel between two processes.
//!
//! A frame takes one slot, a cache line that the reader polls for its stamp. A small payload sits
//! in the slot, and a larger one in a shuttle that the slot names or in the data area, at a place
//! that both ends work out for themselves. Every word has one writer and a frame appears in one
//! store, so a process that is killed at any instruction leaves the ring whole.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub(super) use reader::Reader;
pub(super) use writer::Writer;

use super::sync::{AtomicBool, AtomicU32, AtomicU64, Cell};
use crate::{Header, MIN_FRAGMENT};

pub(super) const LINE: usize = 64;

/// Marks a slot's `len` as a shuttle's load.
const IN_SHUTTLE: u32 = 1 << 31;

/// The sizes of a ring. Both are powers of two.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub slots: usize,
    pub bytes: usize,
}

impl Shape {
    /// A quarter of the data area, so that a payload fits despite the gap left at the wrap and the
    /// room that the reader has not reported yet.
    pub fn max_payload(self) -> usize {
        self.bytes / 4
    }
}

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Slot {
    /// The low bits of the frame's number, counted from one. An earlier lap never has the same.
    stamp: AtomicU32,
    len: Cell<u32>,
    header: Cell<Header>,
    payload: Cell<[u8; MIN_FRAGMENT]>,
}

/// How far the reader has come. Off the path of a message: the writer seldom looks.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Control {
    frames_read: AtomicU64,
    bytes_read: AtomicU64,
    /// Set by the writer while it waits for room.
    stalled: AtomicBool,
}

/// Where a ring lives: in the segment, or in loom's model of it.
///
/// # Safety
/// All methods give the same memory each time, even after the value has moved, of the size that
/// `shape` states. No code but one [`Writer`] and one [`Reader`] uses it.
pub(super) unsafe trait Memory {
    fn shape(&self) -> Shape;
    fn control(&self) -> &Control;
    /// The slot of the frame with this number.
    fn slot(&self, frame: u64) -> &Slot;
    fn data(&self, offset: usize, len: usize) -> *const u8;
    fn data_mut(&self, offset: usize, len: usize) -> *mut u8;
}

/// Frames and data bytes since the ring began.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: u64,
    bytes: u64,
}

impl Position {
    fn and_an_eighth(self, shape: Shape) -> Self {
        let (slots, bytes) = (shape.slots as u64, shape.bytes as u64);
        Self { frames: self.frames + slots / 8, bytes: self.bytes + bytes / 8 }
    }

    /// Steps over a frame, and returns its payload's offset if that is in the data area.
    #[inline]
    fn advance(&mut self, shape: Shape, len: usize) -> Option<usize> {
        self.frames += 1;
        if len <= MIN_FRAGMENT {
            return None;
        }
        assert!(len <= shape.max_payload(), "a frame of {len} bytes does not fit the ring");
        let mut offset = self.bytes as usize & (shape.bytes - 1);
        if offset + len > shape.bytes {
            self.bytes += (shape.bytes - offset) as u64;
            offset = 0;
        }
        self.bytes += len.next_multiple_of(LINE) as u64;
        Some(offset)
    }
}

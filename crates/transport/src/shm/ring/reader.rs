//! The end of a ring that receives.

use std::ptr::NonNull;

use super::{IN_SHUTTLE, Memory, Position, Slot};
use crate::shm::cache;
use crate::shm::shuttle::{Load, Shuttles};
use crate::shm::sync::Ordering;
use crate::{Header, MIN_FRAGMENT};

/// The load that a slot's `len` names, if any.
#[inline(always)]
fn load_in(len: u32) -> Option<Load> {
    (len & IN_SHUTTLE != 0).then_some(Load(len & !IN_SHUTTLE))
}

#[derive(Debug, PartialEq)]
pub(in crate::shm) enum Payload<'a> {
    InRing(&'a [u8]),
    InShuttle(Load),
}

impl<'a> Payload<'a> {
    /// # Safety
    /// It has come from a [`Reader`], and `shuttles` gives those of the peer that writes to it.
    #[inline(always)]
    pub unsafe fn bytes(self, shuttles: impl FnOnce() -> &'a mut Shuttles) -> &'a [u8] {
        match self {
            Self::InRing(bytes) => bytes,
            // SAFETY: the peer committed the frame after loading the shuttle, and it is read once.
            Self::InShuttle(load) => unsafe { shuttles().unload(load) },
        }
    }
}

pub(in crate::shm) struct Reader<M> {
    memory: M,
    read: Position,
    /// The slot of the next frame.
    slot: NonNull<Slot>,
    /// Room goes back once `read` has passed this in either respect.
    due: Position,
}

// SAFETY: the pointer is into `memory`, which stays where it is and has only one such end.
unsafe impl<M: Send> Send for Reader<M> {}

impl<M: Memory> Reader<M> {
    pub fn new(memory: M) -> Self {
        Self::at(memory, Position::default())
    }

    pub(super) fn at(memory: M, read: Position) -> Self {
        let (slot, due) = (memory.slot(read.frames).into(), read.and_an_eighth(memory.shape()));
        Self { memory, read, slot, due }
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        // SAFETY: it points into `memory`, which stays where it is.
        let stamp = unsafe { self.slot.as_ref() }.stamp.load(Ordering::Acquire);
        stamp == (self.read.frames + 1) as u32
    }

    /// The next frame. Its room stays taken until [`Self::release`].
    #[inline(always)]
    pub fn next(&mut self) -> Option<(&Header, Payload<'_>)> {
        if !self.is_ready() {
            return None;
        }
        // SAFETY: it points into `memory`.
        let slot = unsafe { self.leave_slot().as_ref() };
        // SAFETY: the stamp shows that the writer has finished with the slot.
        let (header, len) = unsafe { (&*slot.header.for_read(), *slot.len.for_read()) };
        if let Some(load) = load_in(len) {
            self.read.frames += 1;
            return Some((header, Payload::InShuttle(load)));
        }
        let len = len as usize;
        let payload = match self.read.advance(self.memory.shape(), len) {
            Some(offset) => self.memory.data(offset, len),
            None => slot.payload.for_read().cast(),
        };
        // SAFETY: `advance` kept the range inside the ring, and the writer stays out of it until
        // `release`, which ends this borrow.
        Some((header, Payload::InRing(unsafe { std::slice::from_raw_parts(payload, len) })))
    }

    /// The `len` in the next frame's slot, if that frame has come and has this header.
    #[inline(always)]
    fn peek(&self, header: &Header) -> Option<u32> {
        if !self.is_ready() {
            return None;
        }
        // SAFETY: as for `next`.
        let ([a, b, c], len) = unsafe {
            let slot = self.slot.as_ref();
            (*slot.header.for_read(), *slot.len.for_read())
        };
        ((a, b, c) == (header[0], header[1], header[2])).then_some(len)
    }

    /// The payload of the next frame, if it is in the slot and both are as given.
    #[inline(always)]
    pub fn next_if(&mut self, header: &Header, len: usize) -> Option<&[u8]> {
        if len > MIN_FRAGMENT || self.peek(header)? != len as u32 {
            return None;
        }
        let slot = self.leave_slot();
        self.read.frames += 1;
        // SAFETY: as for `next`. The slot has room for `len` bytes.
        Some(unsafe { std::slice::from_raw_parts(slot.as_ref().payload.for_read().cast(), len) })
    }

    /// The next frame's payload, if it has this header and at most `most` bytes, and the address of
    /// the slot that follows.
    #[inline(always)]
    pub fn next_part(&mut self, header: &Header, most: usize) -> Option<(Payload<'_>, usize)> {
        self.peek(header).filter(|&len| load_in(len).map_or(len as usize, Load::len) <= most)?;
        let following = std::ptr::from_ref(self.memory.slot(self.read.frames + 1)).addr();
        self.next().map(|(_, payload)| (payload, following))
    }

    /// Starts to fetch the slot that is so many frames after the next.
    #[inline(always)]
    pub fn read_ahead(&self, frames: usize) {
        let slot = self.memory.slot(self.read.frames + frames as u64);
        cache::will_poll(std::ptr::from_ref(slot).addr());
    }

    /// Turns to the following slot. The caller counts the frame.
    #[inline(always)]
    fn leave_slot(&mut self) -> NonNull<Slot> {
        let following = self.memory.slot(self.read.frames + 1);
        cache::will_poll(std::ptr::from_ref(following).addr());
        std::mem::replace(&mut self.slot, following.into())
    }

    /// Offers `take` the next frame, if its payload is in the ring. It stays unless that says true.
    #[inline(always)]
    pub fn offer(&mut self, take: impl FnOnce(&Header, &[u8]) -> bool) -> bool {
        let before = (self.read, self.slot);
        let is_taken = match self.next() {
            Some((header, Payload::InRing(payload))) => take(header, payload),
            _ => false,
        };
        if !is_taken {
            (self.read, self.slot) = before;
        }
        is_taken
    }

    /// Whether [`Self::release`] would do anything.
    #[inline]
    pub fn owes_room(&self) -> bool {
        self.read.frames > self.due.frames || self.read.bytes > self.due.bytes
    }

    /// Gives back the room of the frames read, an eighth of the ring at a time, so that a waiting
    /// writer does not pull the control line away for each. True if the writer should be woken.
    #[inline]
    pub fn release(&mut self) -> bool {
        if !self.owes_room() {
            return false;
        }
        self.due = self.read.and_an_eighth(self.memory.shape());
        let control = self.memory.control();
        control.frames_read.store(self.read.frames, Ordering::Release);
        control.bytes_read.store(self.read.bytes, Ordering::Release);
        control.stalled.load(Ordering::Relaxed)
    }
}

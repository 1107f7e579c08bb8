//! The end of a ring that sends.

use std::ops::Range;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use super::{IN_SHUTTLE, LINE, Memory, Position, Slot};
use crate::shm::LARGEST_FRAGMENT;
use crate::shm::cache::{self, Lanes};
use crate::shm::shuttle::Load;
use crate::shm::sync::Ordering;
use crate::{Header, MIN_FRAGMENT};

/// The writer takes so many slots back from the reader's cache at once. Loom's rings are tiny.
const SLOTS_AHEAD: u64 = if cfg!(loom) { 1 } else { 16 };
/// While it waits, it takes back enough for a burst.
const SLOTS_WHEN_IDLE: u64 = 96;
/// After a payload of up to this size, it takes back as much of the data area.
const BYTES_AHEAD: usize = 2048;
/// A reader whose cache takes this long to hand over a line is on another die or socket.
const DISTANT: Duration = Duration::from_nanos(70);
/// The smallest payload that reaches a distant reader sooner if its lines are not fetched first.
pub(super) const STREAMED: usize = 3072;

pub(in crate::shm) struct Writer<M> {
    memory: M,
    written: Position,
    /// The slot of the next frame.
    slot: NonNull<Slot>,
    /// `written` once the reserved frame is committed.
    reserved: Position,
    reserved_len: u32,
    /// The reader's position when last looked at.
    read: Position,
    stalled: bool,
    /// The frames before this one have free slots, and no more of those need be taken back.
    taken_back: u64,
    /// The latest verdicts on whether the reader is distant, one a bit. Ranks move between cores.
    distant: u8,
}

// SAFETY: the pointer is into `memory`, which stays where it is and has only one such end.
unsafe impl<M: Send> Send for Writer<M> {}

impl<M: Memory> Writer<M> {
    pub fn new(memory: M) -> Self {
        Self::at(memory, Position::default())
    }

    pub(super) fn at(memory: M, start: Position) -> Self {
        Self {
            slot: memory.slot(start.frames).into(),
            memory,
            written: start,
            reserved: start,
            reserved_len: 0,
            read: start,
            stalled: false,
            taken_back: 0,
            distant: 0,
        }
    }

    #[inline]
    pub fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        let mut end = self.written;
        let offset = end.advance(self.memory.shape(), len);
        if !self.fits(end) && !self.look_for_room(end) {
            return None;
        }
        (self.reserved, self.reserved_len) = (end, len as u32);
        let payload = match offset {
            Some(offset) => self.memory.data_mut(offset, len),
            None => self.slot().payload.for_write().cast(),
        };
        // SAFETY: `fits` showed that the reader has left these bytes, and it does not come back
        // to them before `commit`, which ends this borrow.
        Some(unsafe { std::slice::from_raw_parts_mut(payload, len) })
    }

    /// Reserves a frame whose payload travels in a shuttle. False if there is no room.
    #[inline]
    pub fn reserve_for(&mut self, load: Load) -> bool {
        let has_room = self.reserve(0).is_some();
        if has_room {
            self.reserved_len = load.0 | IN_SHUTTLE;
        }
        has_room
    }

    #[inline]
    pub fn commit(&mut self, header: &Header) {
        assert!(self.reserved.frames > self.written.frames, "no frame is reserved");
        self.written.bytes = self.reserved.bytes;
        self.publish(header, self.reserved_len);
        if !self.is_clear() {
            // The nearest ones would only be fetched again by the reader.
            self.take_back_slots(SLOTS_AHEAD..2 * SLOTS_AHEAD);
        }
    }

    /// Completes the next frame, for which there is room and whose payload is in place.
    #[inline(always)]
    fn publish(&mut self, header: &Header, len: u32) {
        let (slot, frames) = (self.slot(), self.written.frames + 1);
        // SAFETY: the slot is free, so the reader looks at nothing but its stamp.
        unsafe {
            // Word by word, as the caller has just stored them: a wider load would stall.
            let words = slot.header.for_write().cast::<u64>();
            (0..header.len()).for_each(|word| words.add(word).write_volatile(header[word]));
            slot.len.for_write().write(len);
        }
        slot.stamp.store(frames as u32, Ordering::Release);
        (self.written.frames, self.slot) = (frames, self.memory.slot(frames).into());
    }

    /// Whether [`Self::send_small`] can send now. Every so often a frame must go the long way,
    /// which takes back more slots.
    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        self.written.frames + SLOTS_AHEAD < self.taken_back
    }

    /// Sends a frame whose payload fits its slot.
    ///
    /// # Safety
    /// It [is clear](Self::is_clear), and `payload` is readable for `len` bytes, which fit.
    #[inline(always)]
    pub unsafe fn send_small(&mut self, header: &Header, payload: *const u8, len: usize) {
        let room = self.slot().payload.for_write();
        // SAFETY: the slot is free, and the caller vouches for the rest.
        unsafe { crate::copy::copy_small(payload, room.cast(), len) };
        self.publish(header, len as u32);
    }

    /// Stores to free slots so far ahead of their turn, so that their cache misses overlap. Unlike
    /// so many prefetches, stores are never dropped.
    #[inline(never)]
    fn take_back_slots(&mut self, ahead: Range<u64>) {
        let (slots, next) = (self.memory.shape().slots as u64, self.written.frames);
        if next + ahead.end > self.read.frames + slots {
            self.look_at_reader();
        }
        let end = (next + ahead.end).min(self.read.frames + slots);
        for frame in self.taken_back.max(next + ahead.start)..end {
            // SAFETY: the reader has left the slot, and looks at nothing but its stamp.
            unsafe { self.memory.slot(frame).len.for_write().write_volatile(0) };
        }
        self.taken_back = self.taken_back.max(end);
    }

    /// Takes back more slots than usual, for a writer that has nothing else to do.
    #[inline]
    pub fn prepare(&mut self) {
        let ahead = SLOTS_WHEN_IDLE.min(self.memory.shape().slots as u64 / 4);
        if !self.stalled && self.taken_back + SLOTS_AHEAD <= self.written.frames + ahead {
            self.take_back_slots(1..ahead);
        }
    }

    /// Where the next frame will go.
    #[inline]
    pub fn next_slot(&self) -> usize {
        self.slot.addr().get()
    }

    #[inline(always)]
    fn slot(&self) -> &Slot {
        // SAFETY: it points into `memory`, which stays where it is.
        unsafe { self.slot.as_ref() }
    }

    /// As for slots, for the next payload, which is likely to be as long as the last.
    #[inline(never)]
    fn take_back_bytes(&mut self, len: usize) {
        let mut end = self.written;
        if let Some(offset) = end.advance(self.memory.shape(), len).filter(|_| self.fits(end)) {
            let room = self.memory.data_mut(offset, len);
            // SAFETY: `fits` showed that the reader has left these bytes.
            (0..len).step_by(LINE).for_each(|at| unsafe { room.add(at).write_volatile(0) });
        }
    }

    /// Sends a frame with a copy of `payload`. False if there is no room.
    ///
    /// # Safety
    /// `payload` is readable for `len` bytes.
    #[inline(always)]
    pub unsafe fn send(&mut self, header: &Header, payload: *const u8, len: usize) -> bool {
        let streamed = len >= STREAMED && self.is_distant();
        let Some(room) = self.reserve(len) else { return false };
        // SAFETY: the caller vouches for `payload`, and `room` has its length.
        unsafe {
            if streamed {
                // The longest belong to messages that outgrow a core's own cache.
                let lanes = if len < LARGEST_FRAGMENT { Lanes::One } else { Lanes::Two };
                cache::copy_over(payload, room.as_mut_ptr(), len, lanes)
            } else {
                crate::copy(payload, room.as_mut_ptr(), len)
            }
        }
        self.commit(header);
        if len > MIN_FRAGMENT && len <= BYTES_AHEAD {
            self.take_back_bytes(len);
        }
        true
    }

    /// By two of the last three verdicts.
    #[inline]
    pub fn is_distant(&self) -> bool {
        (self.distant & 0b111).count_ones() >= 2
    }

    #[cfg(all(test, not(loom)))]
    pub fn seem_distant(&mut self) {
        self.distant = u8::MAX;
    }

    /// Whether the reader, after a fresh look, seems to share no cache with this core.
    pub fn is_distant_now(&mut self) -> bool {
        self.look_at_reader();
        self.is_distant()
    }

    #[inline]
    fn fits(&self, end: Position) -> bool {
        let shape = self.memory.shape();
        end.frames - self.read.frames <= shape.slots as u64
            && end.bytes - self.read.bytes <= shape.bytes as u64
    }

    fn look_at_reader(&mut self) {
        let control = self.memory.control();
        // Stores that are still on their way would hold up the clock, and hide the trip.
        std::sync::atomic::fence(Ordering::SeqCst);
        let (before, start) = (Instant::now(), Instant::now());
        let frames = control.frames_read.load(Ordering::Acquire);
        // If the reader has written the line since the last look, this load has timed its trip.
        let trip = start.elapsed().saturating_sub(start - before);
        if frames != self.read.frames {
            self.distant = self.distant << 1 | u8::from(trip >= DISTANT);
        }
        self.read = Position { frames, bytes: control.bytes_read.load(Ordering::Acquire) };
    }

    #[cold]
    fn look_for_room(&mut self, end: Position) -> bool {
        self.look_at_reader();
        let stalled = !self.fits(end);
        if stalled != self.stalled {
            self.stalled = stalled;
            self.memory.control().stalled.store(stalled, Ordering::Relaxed);
        }
        !stalled
    }
}

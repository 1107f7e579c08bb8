//! A one-way channel between two processes.
//!
//! A frame takes one slot, a cache line that the reader polls for its stamp. A small payload sits
//! in the slot, and a larger one in a shuttle that the slot names or in the data area, at a place
//! that both ends work out for themselves. Every word has one writer and a frame appears in one
//! store, so a process that is killed at any instruction leaves the ring whole.

use std::ops::Range;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use super::LARGEST_FRAGMENT;
use super::cache::{self, Lanes};
use super::shuttle::Load;
use super::sync::{AtomicBool, AtomicU32, AtomicU64, Cell, Ordering};
use crate::{Header, MIN_FRAGMENT};

pub(super) const LINE: usize = 64;

/// The writer takes so many slots back from the reader's cache at once. Loom's rings are tiny.
const SLOTS_AHEAD: u64 = if cfg!(loom) { 1 } else { 16 };
/// While it waits, it takes back enough for a burst.
const SLOTS_WHEN_IDLE: u64 = 96;
/// After a payload of up to this size, it takes back as much of the data area.
const BYTES_AHEAD: usize = 2048;
/// A reader whose cache takes this long to hand over a line is on another die or socket.
const DISTANT: Duration = Duration::from_nanos(70);
/// The smallest payload that reaches a distant reader sooner if its lines are not fetched first.
const STREAMED: usize = 3072;
/// Marks a slot's `len` as a [`Load`].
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

pub(super) struct Writer<M> {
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

    fn at(memory: M, start: Position) -> Self {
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

#[derive(Debug, PartialEq)]
pub(super) enum Payload<'a> {
    InRing(&'a [u8]),
    InShuttle(Load),
}

pub(super) struct Reader<M> {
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

    fn at(memory: M, read: Position) -> Self {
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
        if len & IN_SHUTTLE != 0 {
            self.read.frames += 1;
            return Some((header, Payload::InShuttle(Load(len & !IN_SHUTTLE))));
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

    /// The payload of the next frame, if it is in the slot and both are as given.
    #[inline(always)]
    pub fn next_if(&mut self, header: &Header, len: usize) -> Option<&[u8]> {
        if len > MIN_FRAGMENT || !self.is_ready() {
            return None;
        }
        // SAFETY: as for `next`. The slot has room for `len` bytes.
        unsafe {
            let slot = self.slot.as_ref();
            let [a, b, c] = *slot.header.for_read();
            if (a, b, c, *slot.len.for_read()) != (header[0], header[1], header[2], len as u32) {
                return None;
            }
            self.leave_slot();
            self.read.frames += 1;
            Some(std::slice::from_raw_parts(slot.payload.for_read().cast(), len))
        }
    }

    /// The next frame's payload, if it has this header and at most `most` bytes, and the address of
    /// the slot that follows.
    #[inline(always)]
    pub fn next_part(&mut self, header: &Header, most: usize) -> Option<(Payload<'_>, usize)> {
        if !self.is_ready() {
            return None;
        }
        // SAFETY: as for `next`.
        let ([a, b, c], len) = unsafe {
            let slot = self.slot.as_ref();
            (*slot.header.for_read(), *slot.len.for_read())
        };
        let len = if len & IN_SHUTTLE != 0 { Load(len & !IN_SHUTTLE).len() } else { len as usize };
        if (a, b, c) != (header[0], header[1], header[2]) || len > most {
            return None;
        }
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

#[cfg(test)]
#[path = "ring_tests.rs"]
mod tests;

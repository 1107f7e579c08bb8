//! Buffers that go back and forth between two processes.
//!
//! The reader of a payload keeps the shuttle that brought it, and loads it with its own next payload
//! for that peer. The lines are then in its cache already, whereas each line of a ring must first be
//! taken back from the peer's. Traffic in one direction uses up the shuttles, and goes on in the ring.

use std::ptr::NonNull;

const MOST: usize = 16;
/// A [`Load`] has its length below this bit, and its shuttle from there on.
const INDEX_SHIFT: u32 = 24;

/// The shuttles of one pair.
#[derive(Clone, Copy)]
pub(super) struct Fleet {
    count: usize,
    capacity: usize,
}

impl Fleet {
    /// As many of `capacity` as fit into `bytes`.
    pub fn new(bytes: usize, capacity: usize) -> Self {
        assert!(capacity < 1 << INDEX_SHIFT);
        Self { count: (bytes / capacity).min(MOST), capacity }
    }

    pub fn bytes(self) -> usize {
        self.count * self.capacity
    }
}

/// A payload in a shuttle, as a frame names it. The top bit is clear.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Load(pub u32);

/// One end's view of a fleet.
pub(super) struct Shuttles {
    start: NonNull<u8>,
    fleet: Fleet,
    /// A stack of those at this end, so that the warmest leaves first.
    here: [u8; MOST],
    depth: usize,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Shuttles {}

impl Shuttles {
    /// Each end begins with half of them.
    ///
    /// # Safety
    /// `start` has the fleet's bytes for as long as the result lives. Besides the result, only one
    /// value with the other `is_first` uses them.
    pub unsafe fn new(start: NonNull<u8>, fleet: Fleet, is_first: bool) -> Self {
        let half = fleet.count / 2;
        let first = if is_first { 0 } else { half };
        Self { start, fleet, here: std::array::from_fn(|at| (first + at) as u8), depth: half }
    }

    /// The name that the next [`Self::load`] would give `len` bytes, if a shuttle is here for them.
    #[inline]
    pub fn next(&self, len: usize) -> Option<Load> {
        let index = *self.here[..self.depth].last().filter(|_| len <= self.fleet.capacity)?;
        Some(Load(u32::from(index) << INDEX_SHIFT | len as u32))
    }

    /// Gives up the shuttle that [`Self::next`] has named, and returns the room in it.
    #[inline]
    pub fn load(&mut self, load: Load) -> &mut [u8] {
        let (index, bytes) = self.find(load);
        self.depth -= 1;
        assert_eq!(self.here[self.depth], index);
        // SAFETY: the shuttle is here, and the peer hears of it only after this borrow.
        unsafe { &mut *bytes }
    }

    /// Keeps a shuttle that has come, and returns its payload.
    ///
    /// # Safety
    /// The peer has loaded it and then sent `load`, which is unloaded once.
    #[inline]
    pub unsafe fn unload(&mut self, load: Load) -> &[u8] {
        let (index, bytes) = self.find(load);
        self.here[self.depth] = index;
        self.depth += 1;
        // SAFETY: the peer has given it up, and this end loads it only after this borrow.
        unsafe { &*bytes }
    }

    #[inline]
    fn find(&self, Load(bits): Load) -> (u8, *mut [u8]) {
        let (index, len) = ((bits >> INDEX_SHIFT) as usize, bits as usize % (1 << INDEX_SHIFT));
        assert!(index < self.fleet.count && len <= self.fleet.capacity, "no such shuttle");
        let start = self.start.as_ptr().wrapping_add(index * self.fleet.capacity);
        (index as u8, std::ptr::slice_from_raw_parts_mut(start, len))
    }
}

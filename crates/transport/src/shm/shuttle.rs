//! Buffers that go back and forth between two processes.
//!
//! The reader of a payload keeps the shuttle that brought it, and loads it with its own next payload
//! for that peer. The lines are then in its cache already, whereas each line of a ring must first be
//! taken back from the peer's. Traffic in one direction uses up the shuttles, and goes on in the ring.
//!
//! Only as much of a shuttle is *warm* as the payload that brought it. The rest may be in the peer's
//! nearest cache, and so is even slower to fill than the ring.

use std::ptr::NonNull;

const MOST: usize = 16;
/// A payload may reach so far beyond what is warm.
const SLACK: usize = 512;
/// One in so many payloads that find no warm shuttle takes a cold one, in case its size comes back.
const PATIENCE: u32 = 32;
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

impl Load {
    #[inline]
    pub fn len(self) -> usize {
        self.0 as usize % (1 << INDEX_SHIFT)
    }
}

/// One end's view of a fleet.
pub(super) struct Shuttles {
    start: NonNull<u8>,
    fleet: Fleet,
    /// Those at this end, of which the first `depth` count. The latest to come is the last.
    here: [Parked; MOST],
    depth: usize,
    misses: u32,
}

#[derive(Clone, Copy)]
struct Parked {
    index: u8,
    warm: u32,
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
        // No cache has them yet, which is as good as warm.
        let parked = |at| Parked { index: (first + at) as u8, warm: fleet.capacity as u32 };
        Self { start, fleet, here: std::array::from_fn(parked), depth: half, misses: 0 }
    }

    /// Picks a shuttle for `len` bytes, if one here suits them. It stays until [`Self::load`].
    #[inline]
    pub fn pick(&mut self, len: usize) -> Option<Load> {
        let latest = self.here[..self.depth].last().filter(|_| len <= self.fleet.capacity)?;
        if latest.warm as usize != len {
            self.bring_forward(len)?;
        }
        Some(Load(u32::from(self.here[self.depth - 1].index) << INDEX_SHIFT | len as u32))
    }

    /// Makes the tightest fit the last.
    #[inline(never)]
    fn bring_forward(&mut self, len: usize) -> Option<()> {
        let here = &mut self.here[..self.depth];
        let fits = (0..here.len()).rev().filter(|&at| len <= here[at].warm as usize + SLACK);
        let at = fits.min_by_key(|&at| len.abs_diff(here[at].warm as usize)).or_else(|| {
            self.misses = (self.misses + 1) % PATIENCE;
            (self.misses == 0).then_some(0)
        })?;
        here[at..].rotate_left(1);
        Some(())
    }

    /// Gives up the shuttle that [`Self::pick`] has named, and returns the room in it.
    #[inline]
    pub fn load(&mut self, load: Load) -> &mut [u8] {
        let (index, bytes) = self.find(load);
        self.depth -= 1;
        assert_eq!(self.here[self.depth].index, index);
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
        self.here[self.depth] = Parked { index, warm: bytes.len() as u32 };
        self.depth += 1;
        // SAFETY: the peer has given it up, and this end loads it only after this borrow.
        unsafe { &*bytes }
    }

    #[inline]
    fn find(&self, load: Load) -> (u8, *mut [u8]) {
        let (index, len) = ((load.0 >> INDEX_SHIFT) as usize, load.len());
        assert!(index < self.fleet.count && len <= self.fleet.capacity, "no such shuttle");
        let start = self.start.as_ptr().wrapping_add(index * self.fleet.capacity);
        (index as u8, std::ptr::slice_from_raw_parts_mut(start, len))
    }
}

//! The memory that the ranks of a host share, and where each thing lies in it.
//!
//! First comes a mailbox for each rank, then a ring for each ordered pair, the shuttles of each pair
//! and each rank's board. The file is sparse and all zeros is the empty state, so only what is in
//! use costs memory.

use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{Advice, MapFlags, ProtFlags};

use super::LARGEST_FRAGMENT;
use super::bell::Bell;
use super::direct::Identity;
use super::ring::{Control, LINE, Memory, Shape, Slot};
use super::shuttle::{Fleet, Shuttles};
use crate::Process;

/// The most ranks on one host. Their segment takes 834 GiB of address space.
pub const MAX_RANKS: usize = 4096;

/// What a rank's incoming rings may take together, unless that leaves each too small.
const RING_BUDGET: usize = 2 << 20;

/// Longer messages come from main memory, which then limits the kernel's copy and a plain one alike.
const BOARD: usize = 4 << 20;
/// Only among so many ranks does one send the same bytes to all.
const BOARD_RANKS: RangeInclusive<usize> = 3..=64;
const PAGE: usize = 4096;
/// Consecutive frames lie so many slots apart round the ring, which is odd so that all slots get a
/// turn. The reader's prefetchers must not take slots from the writer before they are filled. Among
/// 512 slots it is over two pages, and the two slots on each side of a frame's are at least 78
/// frames away; among 64 slots they are 14.
const SLOT_STRIDE: usize = 151;

/// A rank's own part of the segment. One flag for each peer follows it: see [`Segment::opened`].
#[repr(C, align(128))]
pub(super) struct Mailbox {
    pub bell: Bell,
    /// Counts new rings and deaths, so that an empty poll looks at one word for both.
    pub news: AtomicU32,
    /// Written by the launcher.
    pub dead: AtomicBool,
    pub identity: Identity,
    /// Where the rank sees its board, or zero if it has none.
    pub board: AtomicU64,
}

#[derive(Clone, Copy)]
struct Layout {
    ranks: usize,
    shape: Shape,
    fleet: Fleet,
    mailbox_len: usize,
    ring_len: usize,
    board_len: usize,
}

impl Layout {
    fn new(ranks: usize) -> io::Result<Self> {
        if !(1..=MAX_RANKS).contains(&ranks) {
            let message = format!("one host holds 1 to {MAX_RANKS} ranks, not {ranks}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let bytes = (RING_BUDGET / ranks.next_power_of_two()).clamp(32 << 10, 1 << 20);
        let shape = Shape { slots: (bytes / 512).min(512), bytes };
        Ok(Self {
            ranks,
            shape,
            fleet: Fleet::new(bytes, shape.max_payload().min(LARGEST_FRAGMENT)),
            mailbox_len: size_of::<Mailbox>() + ranks.next_multiple_of(align_of::<Mailbox>()),
            ring_len: size_of::<Control>() + shape.slots * size_of::<Slot>() + shape.bytes,
            board_len: if BOARD_RANKS.contains(&ranks) { BOARD } else { 0 },
        })
    }

    /// Without boards, which only add speed, if the file cannot be as long as they need.
    fn within(self, limit: u64) -> Self {
        if self.len() as u64 <= limit { self } else { Self { board_len: 0, ..self } }
    }

    fn ring_offset(self, ring: usize) -> usize {
        self.ranks * self.mailbox_len + ring * self.ring_len
    }

    fn fleet_offset(self, low: usize, high: usize) -> usize {
        let pair = high * (high + 1) / 2 + low;
        self.ring_offset(self.ranks * self.ranks) + pair * self.fleet.bytes()
    }

    fn board_offset(self, rank: usize) -> usize {
        self.fleet_offset(0, self.ranks).next_multiple_of(PAGE) + rank * self.board_len
    }

    fn len(self) -> usize {
        self.board_offset(self.ranks)
    }
}

const _: () = assert!(cfg!(loom) || size_of::<Slot>() == LINE);

/// Makes the unnamed segment that `ranks` processes will share.
pub fn create_segment(ranks: usize) -> io::Result<OwnedFd> {
    // Linux counts a memfd as a file, and answers one that is too long with SIGXFSZ.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    let len = Layout::new(ranks)?.within(limit.unwrap_or(u64::MAX)).len() as u64;
    if let Some(limit) = limit.filter(|&limit| limit < len) {
        let message = format!("{len} bytes exceed the file size limit of {limit} (ulimit -f)");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let file = rustix::fs::memfd_create("muster", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    rustix::fs::ftruncate(&file, len)?;
    // A file that cannot shrink cannot raise SIGBUS.
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
    Ok(file)
}

/// A mapping of the whole segment.
pub struct Segment {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the mapping belongs to no thread, and is reached only through atomics, and parts that
// have one owner at a time.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Maps a file that [`create_segment`] made for the same number of ranks.
    pub fn map(file: impl AsFd, ranks: usize) -> io::Result<Self> {
        let len = rustix::fs::fstat(&file)?.st_size as u64;
        let layout = Layout::new(ranks)?.within(len);
        if len != layout.len() as u64 {
            let message = format!("the shared segment was not made for {ranks} ranks");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address that the kernel chooses, disturbs no memory.
        let base = unsafe {
            rustix::mm::mmap(
                std::ptr::null_mut(),
                layout.len(),
                protection,
                MapFlags::SHARED,
                file,
                0,
            )?
        };
        // A core dump would fill in every hole. Without the advice it is only larger.
        // SAFETY: the range is the mapping, and this advice leaves its contents alone.
        _ = unsafe { rustix::mm::madvise(base, layout.len(), Advice::LinuxDontDump) };
        Ok(Self { base: NonNull::new(base.cast()).expect("mmap gave null"), layout })
    }

    /// Tells every rank that `rank` is dead. It must be past executing anything.
    pub fn declare_dead(&self, rank: Process) {
        self.mailbox(rank).dead.store(true, Ordering::Release);
        self.announce_to_all();
    }

    /// Wakes every rank to look for deaths, here or in the job's directory.
    pub fn announce_to_all(&self) {
        self.ranks().for_each(|rank| self.announce(rank));
    }

    pub(super) fn ranks(&self) -> impl ExactSizeIterator<Item = Process> + use<> {
        (0..self.layout.ranks as u32).map(Process)
    }

    pub(super) fn shape(&self) -> Shape {
        self.layout.shape
    }

    /// Makes `rank` look for new rings and deaths.
    pub(super) fn announce(&self, rank: Process) {
        let mailbox = self.mailbox(rank);
        mailbox.news.fetch_add(1, Ordering::SeqCst);
        mailbox.bell.ring();
    }

    #[inline]
    fn mailbox_address(&self, rank: Process) -> NonNull<Mailbox> {
        assert!(rank.index() < self.layout.ranks);
        // SAFETY: the rank's mailbox is inside the mapping.
        unsafe { self.base.add(rank.index() * self.layout.mailbox_len).cast() }
    }

    #[inline]
    pub(super) fn mailbox(&self, rank: Process) -> &Mailbox {
        // SAFETY: a mailbox is aligned and made of atomics, for which zeros are valid.
        unsafe { self.mailbox_address(rank).as_ref() }
    }

    /// For each peer, whether it has begun to write to `rank`.
    pub(super) fn opened(&self, rank: Process) -> &[AtomicBool] {
        // SAFETY: `mailbox_len` leaves room for one flag a rank behind the mailbox.
        unsafe {
            let flags = self.mailbox_address(rank).add(1).cast();
            std::slice::from_raw_parts(flags.as_ptr(), self.layout.ranks)
        }
    }

    /// The ring from one rank to another.
    ///
    /// # Safety
    /// In all processes together, a ring gets at most one writer and one reader.
    pub(super) unsafe fn ring(self: &Arc<Self>, from: Process, to: Process) -> MappedRing {
        let Layout { ranks, shape, .. } = self.layout;
        assert!(from.index() < ranks && to.index() < ranks);
        let offset = self.layout.ring_offset(to.index() * ranks + from.index());
        // SAFETY: the ring is inside the mapping.
        let control = unsafe { self.base.add(offset).cast() };
        MappedRing { control, shape, _segment: Arc::clone(self) }
    }

    /// The shuttles between two ranks, as the first sees them.
    ///
    /// # Safety
    /// In all processes together this is called once for `me` and `peer`. The segment outlives the
    /// result.
    pub(super) unsafe fn shuttles(&self, me: Process, peer: Process) -> Shuttles {
        let (low, high) = (me.index().min(peer.index()), me.index().max(peer.index()));
        assert!(high < self.layout.ranks);
        let offset = self.layout.fleet_offset(low, high);
        // SAFETY: the fleet is inside the mapping, and only these two ranks come to this offset.
        unsafe { Shuttles::new(self.base.add(offset), self.layout.fleet, me.index() == low) }
    }

    pub(super) fn board(&self, rank: Process) -> NonNull<[u8]> {
        assert!(rank.index() < self.layout.ranks);
        // SAFETY: the board is inside the mapping.
        let start = unsafe { self.base.add(self.layout.board_offset(rank.index())) };
        NonNull::slice_from_raw_parts(start, self.layout.board_len)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: everything that points into the mapping borrows or shares `self`.
        _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.layout.len()) };
    }
}

/// A control block, then the slots, then the data area.
pub(super) struct MappedRing {
    control: NonNull<Control>,
    shape: Shape,
    _segment: Arc<Segment>,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for MappedRing {}

impl MappedRing {
    #[inline]
    fn slots(&self) -> *mut Slot {
        self.control.as_ptr().wrapping_add(1).cast()
    }
}

// SAFETY: `Layout::ring_len` covers all three parts, and `Segment::ring` demands the rest.
unsafe impl Memory for MappedRing {
    #[inline]
    fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    fn control(&self) -> &Control {
        // SAFETY: it is aligned and made of atomics, for which zeros are valid.
        unsafe { self.control.as_ref() }
    }

    #[inline]
    fn slot(&self, frame: u64) -> &Slot {
        // SAFETY: the index is masked, and a slot is made of cells for which any bytes are valid.
        unsafe {
            &*self.slots().add((frame as usize).wrapping_mul(SLOT_STRIDE) & (self.shape.slots - 1))
        }
    }

    #[inline]
    fn data(&self, offset: usize, len: usize) -> *const u8 {
        self.data_mut(offset, len)
    }

    #[inline]
    fn data_mut(&self, offset: usize, _len: usize) -> *mut u8 {
        self.slots().wrapping_add(self.shape.slots).cast::<u8>().wrapping_add(offset)
    }
}

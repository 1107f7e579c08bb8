//! Memory that other ranks read and write.

mod access;
mod epoch;

use std::marker::PhantomData;
use std::ptr::NonNull;

pub use epoch::Lock;
use muster_engine::rma::{self, Allocation};
use parking_lot::Mutex;

use crate::data::width;
use crate::error::ensure;
use crate::group::check_rank;
use crate::process::{engine, enter, is_finished, runtime};
use crate::tracking::{Call, Visit};
use crate::{Comm, Plain, Result};

/// A cache line.
const LEAST_ALIGNMENT: usize = 64;

/// Windows that were dropped, and that other ranks may still be using.
static DROPPED: Mutex<Vec<rma::Window>> = Mutex::new(Vec::new());

/// An array at each rank, which the others read and write without its help.
///
/// Accesses take place in *epochs*: between two calls of [`Self::fence`], or under a
/// [lock](Self::lock). Outside one they are refused, and so is any that is out of bounds. But no
/// compiler can see what other processes do, so keeping accesses apart is the program's promise, and
/// making a window is `unsafe`.
///
/// A window that is dropped without [`Self::free`] keeps its memory until the job ends, unless a
/// member has died.
///
/// ```
/// use muster_mpi::{Lock, Op, Window};
///
/// muster_mpi::run(4, |world| {
///     // SAFETY: all accesses are atomic additions, until the fence.
///     let mut counter = unsafe { Window::<u64>::allocate(&world, 1) }?;
///     counter.lock(0, Lock::Shared)?;
///     let ticket = counter.fetch_and_op(1, 0, 0, Op::SUM)?;
///     counter.unlock(0)?;
///     assert!(ticket < 4);
///
///     counter.fence()?;
///     // SAFETY: no rank writes any more.
///     assert_eq!(unsafe { counter.local() }, [if world.rank() == 0 { 4 } else { 0 }]);
///     Ok(counter.free()?)
/// });
/// ```
pub struct Window<T> {
    /// Taken only as the window is freed or dropped.
    raw: Option<rma::Window>,
    item: PhantomData<fn(T) -> T>,
}

impl<T: Plain> Window<T> {
    /// Gives this rank `len` items of zeros, in a window of all ranks of an intracommunicator. It
    /// is collective, and each rank has its own length.
    ///
    /// # Safety
    /// Every rank makes this call, with items of one size, and no other collective call on `comm`
    /// at the same time.
    ///
    /// If two accesses to the window touch the same item and one of them writes it, then both are
    /// atomic ([`Self::accumulate`] and those after it), or one is complete before the other begins.
    /// An access is complete once the call that closes its epoch, or a [flush](Self::flush), has
    /// succeeded. After an error it may still be under way. This binds all ranks and threads.
    #[track_caller]
    pub unsafe fn allocate(comm: &Comm, len: usize) -> Result<Self> {
        let _visit = comm.visit(Call::Win_allocate);
        Self::new(comm, len, false)
    }

    /// As [`Self::allocate`], for ranks on [one host](Comm::split_by_host). Each can then reach
    /// every [part](Self::part) as a slice.
    ///
    /// # Safety
    /// As for [`Self::allocate`].
    #[track_caller]
    pub unsafe fn allocate_shared(comm: &Comm, len: usize) -> Result<Self> {
        let _visit = comm.visit(Call::Win_allocate_shared);
        Self::new(comm, len, true)
    }

    fn new(comm: &Comm, len: usize, is_shared: bool) -> Result<Self> {
        comm.check_intra("windows")?;
        // Too large a size fails at all ranks.
        let size = len.saturating_mul(width::<T>()).min(isize::MAX as usize);
        let (disp_unit, alignment) = (width::<T>(), align_of::<T>().max(LEAST_ALIGNMENT));
        let own = Allocation { size, disp_unit, alignment, is_shared, is_contiguous: false };
        let raw = rma::Window::allocate(enter()?, &comm.raw, own, runtime().means())?;
        Ok(Self { raw: Some(raw), item: PhantomData })
    }

    /// Frees its memory, once all ranks have called this. No epoch may be open but a fence's that
    /// has had no access.
    #[track_caller]
    pub fn free(mut self) -> Result {
        let _visit = self.visit(Call::Win_free);
        self.enter()?.check_freeable()?;
        Ok(self.raw.take().expect("it is taken once").free()?)
    }

    /// As [`Comm::set_name`].
    pub fn set_name(&self, name: &str) {
        self.raw().comm().set_name(name.as_bytes());
    }

    /// This rank's items.
    ///
    /// # Safety
    /// No rank writes them while the slice exists, and each earlier write is
    /// [complete](Self::allocate).
    pub unsafe fn local(&self) -> &[T] {
        // SAFETY: the caller's contract. The memory lasts as long as the window.
        unsafe { self.own_items().as_ref() }
    }

    /// This rank's items, to be written.
    ///
    /// # Safety
    /// No rank reads or writes them while the slice exists, and each earlier access is
    /// [complete](Self::allocate).
    pub unsafe fn local_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.own_items().as_mut() }
    }

    /// A rank's items, in a window from [`Self::allocate_shared`].
    ///
    /// # Safety
    /// No rank writes them while the slice exists, and each earlier write is
    /// [complete](Self::allocate).
    pub unsafe fn part(&self, rank: usize) -> Result<&[T]> {
        let is_shared = self.raw().flavor() == rma::Flavor::Shared;
        ensure!(is_shared, Argument, "only a window from allocate_shared shows other ranks' parts");
        // SAFETY: as above.
        Ok(unsafe { self.items(self.target(rank)?)?.as_ref() })
    }

    fn own_items(&self) -> NonNull<[T]> {
        self.items(self.raw().comm().rank()).expect("this rank's part is aligned as it asked")
    }

    fn items(&self, rank: usize) -> Result<NonNull<[T]>> {
        let (base, size, _) = self.raw().part(rank);
        let base =
            NonNull::new(base.cast::<T>()).filter(|_| size > 0).unwrap_or(NonNull::dangling());
        ensure!(base.is_aligned(), WrongType, "rank {rank} has aligned its part for another type");
        Ok(NonNull::slice_from_raw_parts(base, size / width::<T>()))
    }

    #[inline]
    fn raw(&self) -> &rma::Window {
        self.raw.as_ref().expect("it is taken last")
    }

    #[inline(always)]
    #[track_caller]
    fn visit(&self, call: Call) -> Visit {
        call.begin_on(|| self.raw().comm().venue().name)
    }

    /// For a call that may use the engine.
    #[inline]
    fn enter(&self) -> Result<&rma::Window> {
        enter().map(|_| self.raw())
    }

    #[inline]
    fn target(&self, rank: usize) -> Result<usize> {
        check_rank(rank, self.raw().comm().size())
    }
}

impl<T> Drop for Window<T> {
    /// This rank may be on its way out with an error, so it must not wait for the others.
    fn drop(&mut self) {
        match self.raw.take() {
            Some(raw) if raw.comm().is_stopped() && !is_finished() => release(raw),
            raw => DROPPED.lock().extend(raw),
        }
    }
}

impl<T: Plain> std::fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Window").field("len", &self.own_items().len()).finish_non_exhaustive()
    }
}

/// Frees a window in any state. Others may be waiting for an epoch that is still open.
fn release(raw: rma::Window) {
    let engine = engine();
    if raw.check_freeable().is_err() {
        engine.revoke(raw.comm());
    }
    _ = raw.free();
}

/// Before this process leaves its job.
pub(crate) fn free_dropped() {
    let mut windows = std::mem::take(&mut *DROPPED.lock());
    // In an order that all ranks share.
    windows.sort_by_key(|window| window.comm().context());
    windows.into_iter().for_each(release);
}

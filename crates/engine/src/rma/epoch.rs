//! Epochs, and their active-target synchronisation: fences and post-start-complete-wait.
//!
//! A call that closes an epoch closes it even when it reports a death. After a member's death
//! nothing waits for another member's program, which may have turned to recovery: fences and
//! signals fail, and so does a lock that is not free. Survivors may still use each other's memory.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, fence};

use zerocopy::{Immutable, IntoBytes, TryFromBytes};

use super::control::Control;
use super::{Error, LockType, Part, Result, Window, wire};
use crate::coll::Call;
use crate::p2p::{Class, Key, Manner};
use crate::watch::LockList;
use crate::{Buffer, Comm, Engine, Group, Process, RequestId};

/// The access epoch that covers the whole window.
#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Epoch {
    None,
    /// A fence has opened one only if an operation follows.
    AfterFence,
    Fence,
    Start,
    LockAll,
}

/// This process's claim on one target.
#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Access {
    None,
    Started,
    Shared,
    Exclusive,
    /// Locked with `MPI_MODE_NOCHECK`.
    Unchecked,
}

impl Access {
    #[inline]
    pub(super) fn lock(self) -> Option<LockType> {
        match self {
            Self::Shared => Some(LockType::Shared),
            Self::Exclusive => Some(LockType::Exclusive),
            _ => None,
        }
    }
}

/// One of the two, which threads may share.
pub struct AtomicState<T>(AtomicU8, PhantomData<T>);

impl<T: TryFromBytes + IntoBytes + Immutable> AtomicState<T> {
    pub fn new(state: T) -> Self {
        Self(state.as_bytes()[0].into(), PhantomData)
    }

    #[inline(always)]
    pub(super) fn get(&self) -> T {
        T::try_read_from_bytes(&[self.0.load(Acquire)]).expect("it was set from one")
    }

    #[inline(always)]
    pub(super) fn set(&self, state: T) {
        self.0.store(state.as_bytes()[0], Release);
    }
}

/// The epochs that groups open.
#[derive(Default)]
pub struct Active {
    started: Vec<usize>,
    /// The receives of the origins' completions.
    posted: Option<Vec<RequestId>>,
}

pub(super) fn ensure(condition: bool, otherwise: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Sync(otherwise)) }
}

/// Runs all, and gives the first error.
pub(super) fn each<T>(
    items: impl IntoIterator<Item = T>,
    act: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    items.into_iter().map(act).fold(Ok(()), Result::and)
}

impl Engine {
    pub(super) fn signal(&self, comm: &Comm, to: Process, tag: i32) {
        let key = Key::new(comm.context(), Class::Signal, Some(to), Some(tag));
        self.with(|state| match state.post_send(comm, key, &Buffer::empty(), Manner::default()) {
            Some(send) if state.take(send).is_none() => state.requests[send].released = true,
            _ => {}
        });
    }

    pub(super) fn expect_signal(
        &self,
        comm: &Comm,
        from: Process,
        tag: i32,
    ) -> crate::Result<RequestId> {
        let key = Key::new(comm.context(), Class::Signal, Some(from), Some(tag));
        self.start(|state| Some(state.post_receive(comm.slot, key, &Buffer::empty())))
    }
}

impl Window {
    #[inline(always)]
    pub(super) fn control(&self, rank: usize) -> &Control {
        &self.exposed.mapping.controls()[if self.server.is_some() { 0 } else { rank }]
    }

    /// Gives the locks that it holds, for as long as it exists.
    pub(super) fn lock_list(&self) -> LockList {
        let parts = Arc::downgrade(&self.parts);
        Box::new(move || {
            let held = |(rank, part): (u32, &Part)| Some((rank, part.access.get().lock()?));
            parts.upgrade().map_or(Vec::new(), |it| (0..).zip(&*it).filter_map(held).collect())
        })
    }

    /// Whether the epoch that lets an operation reach the target is a passive one.
    #[inline(always)]
    pub(super) fn check_access(&self, rank: usize) -> Result<bool> {
        match self.parts[rank].access.get() {
            Access::None if self.epoch.get() == Epoch::Fence => Ok(false),
            Access::None => self.gain_access(rank),
            access => Ok(access != Access::Started),
        }
    }

    #[inline(always)]
    pub(super) fn is_mapped_and_open(&self, rank: usize) -> bool {
        self.server.is_none()
            && (self.parts[rank].access.get() != Access::None || self.epoch.get() == Epoch::Fence)
    }

    #[cold]
    fn gain_access(&self, rank: usize) -> Result<bool> {
        match self.epoch.get() {
            Epoch::AfterFence | Epoch::Fence => {
                self.epoch.set(Epoch::Fence);
                Ok(false)
            }
            Epoch::LockAll => {
                let _turn = self.fetching.lock();
                if self.parts[rank].access.get() == Access::None {
                    self.acquire(rank, Some(LockType::Shared))?;
                }
                Ok(true)
            }
            _ => Err(Error::NoEpoch(rank)),
        }
    }

    pub(super) fn check_no_epoch(&self) -> Result<()> {
        self.check_no_wide_epoch()?;
        ensure(self.locks.load(Relaxed) == 0, "an epoch of MPI_Win_lock is still open")
    }

    pub(super) fn check_no_wide_epoch(&self) -> Result<()> {
        match self.epoch.get() {
            Epoch::None | Epoch::AfterFence => Ok(()),
            Epoch::Fence => Err(Error::Sync("operations since the last fence need another")),
            Epoch::Start => Err(Error::Sync("an epoch of MPI_Win_start is still open")),
            Epoch::LockAll => Err(Error::Sync("an epoch of MPI_Win_lock_all is still open")),
        }
    }

    #[inline]
    pub(super) fn is_passive(&self) -> bool {
        self.epoch.get() == Epoch::LockAll || self.locks.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn check_passive(&self) -> Result<()> {
        ensure(self.is_passive(), "no target is locked")
    }

    fn barrier(&self, call: Call) -> Result<()> {
        self.engine.barrier_of(&self.comm, call).map_err(|it| self.explain(it))
    }

    /// Completes the operations so far, at their targets too.
    pub(super) fn complete_all(&self) -> Result<()> {
        fence(SeqCst);
        let targets = self.busy_targets();
        let begun = each(&targets, |&rank| self.begin_flush(rank));
        begun.and(each(targets, |rank| self.complete_requests(rank)))
    }

    /// `opens` is false for `MPI_MODE_NOSUCCEED`.
    pub fn fence(&self, opens: bool) -> Result<()> {
        if self.epoch.get() != Epoch::Fence {
            self.check_no_epoch()?;
        }
        self.epoch.set(if opens { Epoch::AfterFence } else { Epoch::None });
        self.complete_all().and(self.barrier(Call::Fence))
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank =
            |(index, process)| self.comm.group().rank_of(process).ok_or(Error::Outsider(index));
        group.processes().enumerate().map(rank).collect()
    }

    pub(super) fn await_each(&self, requests: impl IntoIterator<Item = RequestId>) -> Result<()> {
        let wait = |id| Ok(self.engine.wait(id)?.into_result().map(drop)?);
        each(requests, wait).map_err(|error| self.explain(error))
    }

    fn expect_signals(&self, group: &Group, tag: i32) -> Result<Vec<RequestId>> {
        self.engine.with(|state| state.requests.check_room_for(group.size()))?;
        group
            .processes()
            .map(|from| Ok(self.engine.expect_signal(&self.comm, from, tag)?))
            .collect()
    }

    pub fn post_to(&self, origins: &Group) -> Result<()> {
        let mut active = self.active.lock();
        ensure(active.posted.is_none(), "an epoch of MPI_Win_post is still open")?;
        self.ranks_of(origins)?;
        active.posted = Some(self.expect_signals(origins, wire::COMPLETED)?);
        origins.processes().for_each(|to| self.engine.signal(&self.comm, to, wire::POSTED));
        Ok(())
    }

    /// Waits for the targets to have posted. If that fails, no epoch is open.
    pub fn start(&self, targets: &Group) -> Result<()> {
        self.check_no_epoch()?;
        let ranks = self.ranks_of(targets)?;
        self.await_each(self.expect_signals(targets, wire::POSTED)?)?;
        ranks.iter().for_each(|&rank| self.parts[rank].access.set(Access::Started));
        self.active.lock().started = ranks;
        self.epoch.set(Epoch::Start);
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        ensure(self.epoch.get() == Epoch::Start, "no epoch of MPI_Win_start is open")?;
        let (completed, ranks) =
            (self.complete_all(), std::mem::take(&mut self.active.lock().started));
        self.epoch.set(Epoch::None);
        completed.and(each(ranks, |rank| {
            self.parts[rank].access.set(Access::None);
            self.engine.signal(&self.comm, self.comm.group().process(rank), wire::COMPLETED);
            self.check_alive(rank)
        }))
    }

    pub fn wait(&self) -> Result<()> {
        let posted = self.active.lock().posted.take();
        self.await_each(posted.ok_or(Error::Sync("no epoch of MPI_Win_post is open"))?)
    }

    pub fn test(&self) -> Result<bool> {
        let is_over = |id: &RequestId| !matches!(self.engine.peek(*id), Ok(None));
        let ready = || self.active.lock().posted.iter().flatten().all(is_over).then_some(());
        self.engine.test_until(ready).map_or(Ok(false), |()| self.wait().map(|()| true))
    }

    /// Refuses to free a window with an open epoch, unless a death excuses that.
    pub fn check_freeable(&self) -> Result<()> {
        if self.comm.is_stopped() {
            return Ok(());
        }
        self.check_no_epoch()?;
        ensure(self.active.lock().posted.is_none(), "an epoch of MPI_Win_post is still open")
    }

    /// Releases everything, even if it reports a death. No memory of the window is touched after.
    pub fn free(self) -> Result<()> {
        let mut result = if self.comm.is_stopped() { self.release_all() } else { Ok(()) };
        result = result.and(self.barrier(Call::WinFree));
        if result.is_err() && self.may_attach {
            // A member that has not heard of it may still have the kernel copy into this memory.
            std::mem::forget(Arc::clone(&self.exposed));
        }
        // Members that are still using the window must not wait for this one.
        if result.is_err() || self.server.is_some() && self.request_stop().is_err() {
            self.engine.revoke(&self.comm);
        }
        let signals = self.active.lock().posted.take().unwrap_or_default();
        signals.into_iter().chain(self.server).for_each(|id| _ = self.engine.wait(id));
        self.engine.free(self.comm);
        result
    }
}

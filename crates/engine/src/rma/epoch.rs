//! Synchronisation: fences, post-start-complete-wait, locks and flushes.
//!
//! A call that closes an epoch closes it even when it reports a death. After a member's death
//! nothing waits for another member's program, which may have turned to recovery: fences and
//! signals fail, and so does a lock that is not free. Survivors may still use each other's memory.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, fence};
use std::time::{Duration, Instant};

use zerocopy::{Immutable, IntoBytes, TryFromBytes};

use super::control::Control;
use super::{Error, LockType, Part, Result, Window, wire};
use crate::coll::Call;
use crate::p2p::{Class, Key, Manner};
use crate::watch::{Focus, LockList};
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
    fn lock(self) -> Option<LockType> {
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
    fn get(&self) -> T {
        T::try_read_from_bytes(&[self.0.load(Acquire)]).expect("it was set from one")
    }

    #[inline(always)]
    fn set(&self, state: T) {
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

fn ensure(condition: bool, otherwise: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Sync(otherwise)) }
}

/// Runs all, and gives the first error.
fn each<T>(items: impl IntoIterator<Item = T>, act: impl FnMut(T) -> Result<()>) -> Result<()> {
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

    fn check_no_epoch(&self) -> Result<()> {
        self.check_no_wide_epoch()?;
        ensure(self.locks.load(Relaxed) == 0, "an epoch of MPI_Win_lock is still open")
    }

    fn check_no_wide_epoch(&self) -> Result<()> {
        match self.epoch.get() {
            Epoch::None | Epoch::AfterFence => Ok(()),
            Epoch::Fence => Err(Error::Sync("operations since the last fence need another")),
            Epoch::Start => Err(Error::Sync("an epoch of MPI_Win_start is still open")),
            Epoch::LockAll => Err(Error::Sync("an epoch of MPI_Win_lock_all is still open")),
        }
    }

    #[inline]
    fn is_passive(&self) -> bool {
        self.epoch.get() == Epoch::LockAll || self.locks.load(Relaxed) > 0
    }

    #[inline]
    fn check_passive(&self) -> Result<()> {
        ensure(self.is_passive(), "no target is locked")
    }

    fn barrier(&self, call: Call) -> Result<()> {
        self.engine.barrier_of(&self.comm, call).map_err(|it| self.explain(it))
    }

    /// Completes the operations so far, at their targets too.
    fn complete_all(&self) -> Result<()> {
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

    /// `None` is `MPI_MODE_NOCHECK`.
    #[inline]
    fn acquire(&self, rank: usize, kind: Option<LockType>) -> Result<()> {
        match kind {
            Some(kind) if self.server.is_some() => self.request_lock(rank, kind)?,
            Some(kind) => {
                let control = self.control(rank);
                if control.waiters.load(Relaxed) > 0 || !control.try_lock(kind) {
                    self.await_lock(rank, kind)?;
                }
            }
            None => {}
        }
        self.parts[rank].access.set(match kind {
            Some(LockType::Shared) => Access::Shared,
            Some(LockType::Exclusive) => Access::Exclusive,
            None => Access::Unchecked,
        });
        Ok(())
    }

    /// An unlock rings no bell, so this naps for a small part of the time that it has waited.
    #[cold]
    fn await_lock(&self, rank: usize, kind: LockType) -> Result<()> {
        const AWAKE: Duration = Duration::from_micros(500);
        const LONGEST_NAP: Duration = Duration::from_millis(2);
        let (since, control, patience) =
            (Instant::now(), self.control(rank), &self.engine.patience);
        // One that locks in a loop lets those go first that wait already.
        if control.waiters.fetch_add(1, Relaxed) > 0 {
            std::thread::yield_now();
        }
        let is_locked = loop {
            let (heard, is_stopped) = (patience.roll.listen(), self.comm.is_stopped());
            if control.try_lock(kind) {
                break true;
            } else if is_stopped {
                break false;
            }
            let waited = since.elapsed();
            if waited < AWAKE {
                self.engine.test_until(|| None::<()>);
            } else if let ticket = patience.bell.arm()
                && !self.engine.progress()
            {
                patience.note_waiting();
                patience.roll.answer(heard, Focus::Lock(self.comm.context(), rank as u32));
                patience.bell.sleep(ticket, (waited / 8).min(LONGEST_NAP));
            }
        };
        control.waiters.fetch_sub(1, Relaxed);
        // No frame shows that this wait has ended.
        self.engine.with(|state| state.requests.events += 1);
        if is_locked { Ok(()) } else { Err(self.explain(Error::Abandoned)) }
    }

    /// Gives up the claim on a target. [`Self::complete_requests`] must follow.
    #[inline]
    fn release(&self, rank: usize) -> Result<()> {
        let access = &self.parts[rank].access;
        let kind = access.get().lock();
        access.set(Access::None);
        match (kind, self.server) {
            (Some(kind), Some(_)) => return self.begin_unlock(rank, kind),
            (None, Some(_)) => return self.begin_flush(rank),
            (Some(kind), None) => self.control(rank).unlock(kind),
            (None, None) => {}
        }
        Ok(())
    }

    pub fn lock(&self, rank: usize, kind: Option<LockType>) -> Result<()> {
        self.check_no_wide_epoch()?;
        ensure(self.parts[rank].access.get() == Access::None, "the target is locked already")?;
        self.check_alive(rank)?;
        self.acquire(rank, kind)?;
        // An earlier fence has opened no epoch, then.
        self.epoch.set(Epoch::None);
        self.locks.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn unlock(&self, rank: usize) -> Result<()> {
        let is_locked =
            self.locks.load(Relaxed) > 0 && self.parts[rank].access.get() != Access::None;
        ensure(is_locked, "MPI_Win_lock has not locked the target")?;
        // Before another thread can lock it again.
        self.locks.fetch_sub(1, Relaxed);
        self.release(rank).and(self.finish(rank))
    }

    /// Another process's lock is fetched by the first operation that needs it.
    pub fn lock_all(&self, is_checked: bool) -> Result<()> {
        self.check_no_epoch()?;
        let kind = is_checked.then_some(LockType::Shared);
        let mut ranks = (0..self.parts.len()).filter(|&rank| !is_checked || self.is_near(rank));
        let locked = ranks.try_for_each(|rank| self.acquire(rank, kind));
        locked.inspect_err(|_| _ = self.release_all())?;
        self.epoch.set(Epoch::LockAll);
        Ok(())
    }

    fn release_all(&self) -> Result<()> {
        let held = (0..self.parts.len()).filter(|&it| self.parts[it].access.get() != Access::None);
        each(held, |rank| self.release(rank)).and(self.complete_all())
    }

    pub fn unlock_all(&self) -> Result<()> {
        ensure(self.epoch.get() == Epoch::LockAll, "no epoch of MPI_Win_lock_all is open")?;
        self.epoch.set(Epoch::None);
        self.release_all().and(self.check_all_alive())
    }

    fn check_all_alive(&self) -> Result<()> {
        self.poll();
        if self.comm.is_stopped() { Err(self.explain(Error::Abandoned)) } else { Ok(()) }
    }

    /// Ends a flush or an unlock.
    #[inline(always)]
    fn finish(&self, rank: usize) -> Result<()> {
        fence(SeqCst);
        if self.server.is_some() {
            self.complete_requests(rank)?;
        }
        self.poll();
        self.check_alive(rank)
    }

    /// Either kind of flush, on a mapped window with no dead member. `None` if it has done nothing.
    #[inline(always)]
    pub fn try_flush(&self, rank: usize) -> Option<()> {
        let is_plain = self.server.is_none() && rank < self.parts.len() && !self.comm.is_stopped();
        (self.is_passive() && is_plain).then(|| {
            fence(SeqCst);
            self.poll();
        })
    }

    /// Unless `at_target`, only the buffers of this process are done with.
    #[inline(always)]
    pub fn flush(&self, rank: usize, at_target: bool) -> Result<()> {
        self.check_passive()?;
        if at_target && self.server.is_some() {
            self.begin_flush(rank)?;
        }
        self.finish(rank)
    }

    pub fn flush_all(&self, at_target: bool) -> Result<()> {
        self.check_passive()?;
        match at_target {
            true => self.complete_all()?,
            false => each(self.busy_targets(), |rank| self.complete_requests(rank))?,
        }
        self.check_all_alive()
    }

    /// `MPI_Win_sync`.
    #[inline]
    pub fn sync(&self) {
        fence(SeqCst);
        self.poll();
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

//! Passive-target synchronisation: locks and flushes.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use super::epoch::{Access, Epoch, each, ensure};
use super::{Error, LockType, Result, Window};
use crate::watch::Focus;

impl Window {
    /// `None` is `MPI_MODE_NOCHECK`.
    #[inline]
    pub(super) fn acquire(&self, rank: usize, kind: Option<LockType>) -> Result<()> {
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

    pub(super) fn release_all(&self) -> Result<()> {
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
}

//! Opening and closing epochs.

use muster_engine::rma::LockType;

use super::Window;
use crate::tracking::Call;
use crate::{Group, Plain, Result};

/// Who else may hold the lock of a rank's part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Any who lock it as shared too.
    Shared,
    /// Nobody.
    Exclusive,
}

/// # Epochs
///
/// A call that closes an epoch closes it even if it reports a death. Its accesses may then still
/// be under way.
impl<T: Plain> Window<T> {
    /// Completes all ranks' accesses so far, and opens an epoch to all ranks. It is collective.
    #[track_caller]
    pub fn fence(&mut self) -> Result {
        let _visit = self.visit(Call::Win_fence);
        Ok(self.enter()?.fence(true)?)
    }

    /// Waits for the lock of a rank's part, and opens an epoch to it.
    #[track_caller]
    pub fn lock(&mut self, rank: usize, lock: Lock) -> Result {
        let _visit = self.visit(Call::Win_lock);
        let kind = if lock == Lock::Shared { LockType::Shared } else { LockType::Exclusive };
        Ok(self.enter()?.lock(self.target(rank)?, Some(kind))?)
    }

    /// Completes the accesses to a rank, and gives its lock back.
    #[track_caller]
    pub fn unlock(&mut self, rank: usize) -> Result {
        let _visit = self.visit(Call::Win_unlock);
        Ok(self.enter()?.unlock(self.target(rank)?)?)
    }

    /// Opens an epoch to all ranks, under shared locks.
    #[track_caller]
    pub fn lock_all(&mut self) -> Result {
        let _visit = self.visit(Call::Win_lock_all);
        Ok(self.enter()?.lock_all(true)?)
    }

    /// Closes the epoch of [`Self::lock_all`].
    #[track_caller]
    pub fn unlock_all(&mut self) -> Result {
        let _visit = self.visit(Call::Win_unlock_all);
        Ok(self.enter()?.unlock_all()?)
    }

    /// Completes the accesses to a rank that is locked.
    #[inline]
    #[track_caller]
    pub fn flush(&self, rank: usize) -> Result {
        let _visit = self.visit(Call::Win_flush);
        Ok(self.enter()?.flush(self.target(rank)?, true)?)
    }

    /// Completes the accesses to all ranks that are locked.
    #[track_caller]
    pub fn flush_all(&self) -> Result {
        let _visit = self.visit(Call::Win_flush_all);
        Ok(self.enter()?.flush_all(true)?)
    }

    /// Lets `origins` [start](Self::start) an epoch to this rank.
    #[track_caller]
    pub fn post(&mut self, origins: &Group) -> Result {
        let _visit = self.visit(Call::Win_post);
        Ok(self.enter()?.post_to(&origins.0)?)
    }

    /// Waits until `targets` have [posted](Self::post), and opens an epoch to them.
    #[track_caller]
    pub fn start(&mut self, targets: &Group) -> Result {
        let _visit = self.visit(Call::Win_start);
        Ok(self.enter()?.start(&targets.0)?)
    }

    /// Closes the epoch of [`Self::start`].
    #[track_caller]
    pub fn complete(&mut self) -> Result {
        let _visit = self.visit(Call::Win_complete);
        Ok(self.enter()?.complete()?)
    }

    /// Waits until all origins of [`Self::post`] have [completed](Self::complete).
    #[track_caller]
    pub fn wait(&mut self) -> Result {
        let _visit = self.visit(Call::Win_wait);
        Ok(self.enter()?.wait()?)
    }

    /// Orders this rank's own loads and stores against those of others, as a memory fence does.
    pub fn sync(&self) -> Result {
        self.enter().map(|raw| raw.sync())
    }
}

//! The words that guard one member's part of a window. All members may share them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockType {
    Shared,
    Exclusive,
}

const EXCLUSIVE: u32 = u32::MAX;

/// Zeros are its first state. The size keeps neighbours' prefetchers apart.
#[repr(C, align(128))]
pub struct Control {
    /// One more than the rank that is accumulating, or zero.
    accumulator: AtomicU32,
    /// The holders of a shared lock, or [`EXCLUSIVE`].
    holders: AtomicU32,
    pub waiters: AtomicU32,
}

impl Control {
    /// A shared lock overtakes a waiting exclusive one, since its holders may wait for each other.
    #[inline]
    pub fn try_lock(&self, kind: LockType) -> bool {
        let next = |holders| match kind {
            LockType::Shared => (holders != EXCLUSIVE).then(|| holders + 1),
            LockType::Exclusive => (holders == 0).then_some(EXCLUSIVE),
        };
        self.holders.fetch_update(Acquire, Relaxed, next).is_ok()
    }

    #[inline]
    pub fn unlock(&self, kind: LockType) {
        match kind {
            LockType::Shared => _ = self.holders.fetch_sub(1, Release),
            LockType::Exclusive => self.holders.store(0, Release),
        }
    }

    /// Runs `work` while no other accumulate runs on the part. One lock for all of them costs a
    /// single element what an atomic instruction would, and lets many use vector instructions.
    #[inline(always)]
    pub fn accumulate<R>(
        &self,
        rank: usize,
        is_dead: impl Fn(usize) -> bool,
        work: impl FnOnce() -> R,
    ) -> R {
        let mark = rank as u32 + 1;
        if self.accumulator.compare_exchange(0, mark, Acquire, Relaxed).is_err() {
            self.await_turn(mark, &is_dead);
        }
        let result = work();
        self.accumulator.store(0, Release);
        result
    }

    /// As [`Self::accumulate`], unless it would have to wait.
    #[inline(always)]
    pub fn try_accumulate(&self, rank: usize, work: impl FnOnce()) -> Option<()> {
        self.accumulator.compare_exchange(0, rank as u32 + 1, Acquire, Relaxed).ok()?;
        work();
        self.accumulator.store(0, Release);
        Some(())
    }

    #[cold]
    fn await_turn(&self, mark: u32, is_dead: &dyn Fn(usize) -> bool) {
        const SPINS: u32 = 256;
        const YIELDS: u32 = 4096;
        for tries in (0..=u32::MAX).cycle() {
            let holder = self.accumulator.load(Relaxed);
            if (holder == 0 || tries >= SPINS && is_dead(holder as usize - 1))
                && self.accumulator.compare_exchange(holder, mark, Acquire, Relaxed).is_ok()
            {
                return;
            }
            match tries {
                ..SPINS => std::hint::spin_loop(),
                SPINS..YIELDS => std::thread::yield_now(),
                _ => std::thread::sleep(std::time::Duration::from_micros(200)),
            }
        }
    }
}

//! A mutex that costs no atomic operation while only one thread at a time is known to need it.
//!
//! A program below `MPI_THREAD_MULTIPLE` keeps its own threads apart, and so only raises a flag.
//! The background thread turns the mutex on when it wants in. Each side stores its flag and then
//! reads the other's, and the rare side pays for both memory fences with Linux's `membarrier`.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, compiler_fence};

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use rustix::thread::{MembarrierCommand, MembarrierQuery, membarrier, membarrier_query};

const FOR_GOOD: u32 = 1 << 31;

pub(crate) struct Lock<T> {
    mutex: RawMutex,
    /// The mutex is on unless this is zero. Each [`Sharing`] counts one.
    shared: AtomicU32,
    /// A thread is in without the mutex.
    held: AtomicBool,
    /// The mutex is off unless a [`Sharing`] exists.
    serialized: bool,
    value: UnsafeCell<T>,
}

// SAFETY: the mutex, or the promise made to `assume_serialized`, keeps threads apart.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Keeps the mutex on.
pub(crate) struct Sharing<'a, T>(&'a Lock<T>);

impl<T> Drop for Sharing<'_, T> {
    fn drop(&mut self) {
        self.0.shared.fetch_sub(1, Ordering::Release);
    }
}

/// Whether [`Lock::share`] can work on a serialized lock.
pub(crate) fn can_share() -> bool {
    membarrier_query().contains(MembarrierQuery::PRIVATE_EXPEDITED)
}

/// Has every thread of the process run a memory fence. Registering can take milliseconds, so it
/// waits until a fence has been refused for want of it.
fn fence_all_threads() -> rustix::io::Result<()> {
    membarrier(MembarrierCommand::PrivateExpedited).or_else(|_| {
        membarrier(MembarrierCommand::RegisterPrivateExpedited)?;
        membarrier(MembarrierCommand::PrivateExpedited)
    })
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        let (shared, held, value) = (1.into(), false.into(), value.into());
        Self { mutex: RawMutex::INIT, shared, held, serialized: false, value }
    }

    /// # Safety
    /// From now on no two threads use the lock at once, not counting those that do so only
    /// while they have a [`Sharing`] or after their own [`Self::share_for_good`].
    pub unsafe fn assume_serialized(&mut self) {
        (self.serialized, self.shared) = (true, 0.into());
    }

    /// Whether another thread may be waiting for what this one does.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Ordering::Acquire) != 0
    }

    /// Turns the mutex on. `None` if a thread is in without it.
    pub fn share(&self) -> Option<Sharing<'_, T>> {
        self.shared.fetch_add(1, Ordering::Relaxed);
        let sharing = Sharing(self);
        if self.serialized {
            fence_all_threads().ok()?;
        }
        (!self.held.load(Ordering::Acquire)).then_some(sharing)
    }

    /// Turns the mutex on and leaves it so, and waits until no thread is in without it.
    pub fn share_for_good(&self) {
        // Threads may come and go, so they all count as one.
        self.shared.fetch_or(FOR_GOOD, Ordering::Relaxed);
        if self.serialized {
            fence_all_threads().expect("Linux has offered membarrier");
        }
        while self.held.load(Ordering::Acquire) {
            std::thread::yield_now();
        }
    }

    /// As [`Self::share`], but waits for a thread that is in to leave.
    pub fn share_patiently(&self) -> Option<Sharing<'_, T>> {
        self.shared.fetch_add(1, Ordering::Relaxed);
        let sharing = Sharing(self);
        if self.serialized {
            fence_all_threads().ok()?;
        }
        while self.held.load(Ordering::Acquire) {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        Some(sharing)
    }

    /// False if the mutex is needed.
    #[inline(always)]
    fn enter_alone(&self) -> bool {
        // First, so that the sharing thread never writes `held`.
        if self.is_shared() {
            return false;
        }
        assert!(
            !self.held.load(Ordering::Relaxed),
            "two threads are in MPI at once, but MPI_THREAD_MULTIPLE was not requested"
        );
        self.held.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        if self.is_shared() {
            self.held.store(false, Ordering::Release);
            return false;
        }
        true
    }

    /// `work` must not lock again. A panic in it leaves the lock held: the state may be broken.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let is_alone = self.enter_alone();
        if !is_alone {
            self.mutex.lock();
        }
        // SAFETY: a thread with the mutex is not here beside one without. `share` saw `held`
        // clear, and any thread that has set it since has seen `shared` and gone for the mutex.
        let result = work(unsafe { &mut *self.value.get() });
        if is_alone {
            self.held.store(false, Ordering::Release);
        } else {
            // SAFETY: it was locked above.
            unsafe { self.mutex.unlock() };
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_while_the_mutex_goes_on_and_off() {
        let mut lock = Lock::new(0u64);
        // SAFETY: the second thread uses it only while it shares it.
        unsafe { lock.assume_serialized() };
        let add = || lock.with(|count| *count = std::hint::black_box(*count) + 1);
        let mut own = 0;
        std::thread::scope(|scope| {
            let guest = scope.spawn(|| {
                for _sharing in std::iter::repeat_with(|| lock.share()).flatten().take(5000) {
                    (0..20).for_each(|_| add());
                }
            });
            while !guest.is_finished() {
                add();
                own += 1;
            }
        });
        assert_eq!(lock.with(|count| *count), own + 5000 * 20);
    }

    #[test]
    fn no_update_is_lost_when_threads_join_for_good() {
        for _ in 0..200 {
            let mut lock = Lock::new(0u64);
            // SAFETY: the other threads share it first.
            unsafe { lock.assume_serialized() };
            let add = |_| lock.with(|count| *count = std::hint::black_box(*count) + 1);
            std::thread::scope(|scope| {
                scope.spawn(|| (0..20).for_each(|_| drop(lock.share())));
                scope.spawn(|| {
                    lock.share_for_good();
                    (0..2000).for_each(add);
                });
                (0..20_000).for_each(add);
            });
            assert_eq!((lock.with(|count| *count), lock.is_shared()), (22_000, true));
        }
    }
}

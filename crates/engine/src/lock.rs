//! A mutex that costs no atomic operation when the program promises not to need it.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;

pub(crate) struct Lock<T> {
    mutex: RawMutex,
    shared: bool,
    /// Catches a closure that locks again, and most programs that break their promise.
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the mutex, or the promise made to `assume_serialized`, keeps threads apart.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { mutex: RawMutex::INIT, shared: true, held: false.into(), value: value.into() }
    }

    /// # Safety
    /// From now on, no two threads use the lock at once.
    pub unsafe fn assume_serialized(&mut self) {
        self.shared = false;
    }

    /// Whether another thread may be waiting for what this one does.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// A panic in `work` leaves the lock held: the state may be broken.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        if self.shared {
            self.mutex.lock();
        }
        assert!(
            !self.held.load(Ordering::Relaxed),
            "two threads are in MPI at once, but MPI_THREAD_MULTIPLE was not requested"
        );
        self.held.store(true, Ordering::Relaxed);
        // SAFETY: no other thread is here, and `held` shows that this one is not here twice.
        let result = work(unsafe { &mut *self.value.get() });
        self.held.store(false, Ordering::Relaxed);
        if self.shared {
            // SAFETY: it was locked above.
            unsafe { self.mutex.unlock() };
        }
        result
    }
}

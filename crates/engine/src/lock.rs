//! A mutex that costs no atomic operation when the program promises not to need it.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

pub(crate) struct Lock<T> {
    mutex: Option<Mutex<()>>,
    /// Catches a closure that locks again, and most programs that break their promise.
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the mutex, or the promise made to `assume_serialized`, keeps threads apart.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { mutex: Some(Mutex::new(())), held: false.into(), value: value.into() }
    }

    /// # Safety
    /// From now on, no two threads use the lock at once.
    pub unsafe fn assume_serialized(&mut self) {
        self.mutex = None;
    }

    /// Whether another thread may be waiting for what this one does.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.mutex.is_some()
    }

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _guard = self.mutex.as_ref().map(lock);
        assert!(
            !self.held.load(Ordering::Relaxed),
            "two threads are in MPI at once, but MPI_THREAD_MULTIPLE was not requested"
        );
        self.held.store(true, Ordering::Relaxed);
        // SAFETY: no other thread is here, and `held` shows that this one is not here twice.
        let result = work(unsafe { &mut *self.value.get() });
        self.held.store(false, Ordering::Relaxed);
        result
    }
}

#[inline]
fn lock(mutex: &Mutex<()>) -> std::sync::MutexGuard<'_, ()> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! A futex in the segment on which a rank's threads sleep.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::thread::futex;

const ARMED: u32 = 1;

/// The low bit says that someone may sleep; the rest counts rings, so that a thread which arms
/// the bell anew cannot hide a ring from another. Many write this word, but none ever waits for
/// another to finish.
#[repr(transparent)]
pub(super) struct Bell(AtomicU32);

impl Bell {
    pub fn arm(&self) -> u32 {
        self.0.fetch_or(ARMED, Ordering::SeqCst) | ARMED
    }

    pub fn sleep(&self, ticket: u32, limit: Duration) -> bool {
        let limit =
            futex::Timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
        // Whether it was rung, timed out or interrupted, the word tells all that matters.
        _ = futex::wait(&self.0, futex::Flags::empty(), ticket, Some(&limit));
        self.0.load(Ordering::Acquire) != ticket
    }

    #[inline]
    pub fn ring(&self) {
        // The compiler must not look at the bell before it has stored what the ring is about.
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        let word = self.0.load(Ordering::Relaxed);
        if word & ARMED != 0 {
            self.wake(word);
        }
    }

    #[cold]
    fn wake(&self, word: u32) {
        let next = word.wrapping_add(1);
        if self.0.compare_exchange(word, next, Ordering::SeqCst, Ordering::Relaxed).is_ok() {
            _ = futex::wake(&self.0, futex::Flags::empty(), i32::MAX as u32);
        }
    }
}

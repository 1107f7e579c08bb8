//! Descriptors that a forked child closes. Another world learns of this process's death from the
//! end of its connections, ports and pipes, which a child with copies of them would hide.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

/// A bit for each descriptor that Linux allows by default.
static MARKS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

/// Drop it before its descriptor closes.
pub struct Uninherited(usize);

impl Uninherited {
    pub fn mark(file: BorrowedFd) -> Option<Self> {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler does only what is allowed after a fork, and its code stays loaded.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_all)) });
        let number = file.as_raw_fd() as usize;
        MARKS.get(number / 64)?.fetch_or(1 << (number % 64), SeqCst);
        WORDS_USED.fetch_max(number / 64 + 1, SeqCst);
        Some(Self(number))
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        MARKS[self.0 / 64].fetch_and(!(1 << (self.0 % 64)), SeqCst);
    }
}

extern "C" fn close_all() {
    for (index, word) in MARKS[..WORDS_USED.load(SeqCst)].iter().enumerate() {
        let marks = word.swap(0, SeqCst);
        for bit in (0..64).filter(|bit| marks >> bit & 1 == 1) {
            // SAFETY: the descriptor is ours, and a child may not use its parent's MPI.
            unsafe { libc::close((64 * index + bit) as libc::c_int) };
        }
    }
}

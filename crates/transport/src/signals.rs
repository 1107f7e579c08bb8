//! Keeps the program's signals from threads that are not its own.

/// Threads that `work` starts get none of the program's signals.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are a valid set of signals, and the mask is this thread's own.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

//! Hints to the processor's caches. They change speed only, and exist only on x86-64.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{
    __m128i, _MM_HINT_T0, _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
};

/// Starts to bring the bytes at any address into this core's second cache.
#[inline]
pub fn will_read(_start: *const u8, _len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0.._len).step_by(64) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(_start.wrapping_add(offset).cast()) };
    }
}

/// Starts to bring a line into this core's nearest cache.
#[inline]
pub(super) fn will_poll<T>(_line: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_line).cast());
    }
}

/// Fills `to` by way of main memory, from which a distant core reads faster than from this one's
/// cache. The bytes are visible before any later store.
///
/// # Safety
/// `from` is readable for the length of `to`, and apart from it.
pub(super) unsafe fn copy_past(from: *const u8, to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for `from`, the streaming stores are aligned, and a fence follows.
    let done = unsafe {
        let (before, vectors, _) = to.align_to_mut::<__m128i>();
        let count = if before.is_empty() { vectors.len() } else { 0 };
        for (index, vector) in vectors[..count].iter_mut().enumerate() {
            _mm_stream_si128(vector, _mm_loadu_si128(from.cast::<__m128i>().add(index)));
        }
        _mm_sfence();
        count * size_of::<__m128i>()
    };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    // SAFETY: the caller vouches for `from`.
    unsafe { from.add(done).copy_to_nonoverlapping(to[done..].as_mut_ptr(), to.len() - done) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_past_the_cache_is_exact_at_any_length_and_alignment() {
        let source: Vec<u8> = (0..200).collect();
        for (shift, len) in (0..32).flat_map(|shift| (0..100).map(move |len| (shift, len))) {
            let (mut target, mut expected) = ([255; 200], [255; 200]);
            expected[shift..shift + len].copy_from_slice(&source[1..=len]);
            // SAFETY: the source is longer than any `len`.
            unsafe { super::copy_past(source[1..].as_ptr(), &mut target[shift..shift + len]) };
            assert_eq!(target, expected);
        }
    }
}

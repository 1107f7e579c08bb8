//! Hints to the processor's caches. They change speed only, and exist only on x86-64.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch, _mm_sfence};

/// Starts to bring the bytes at any address into this core's second cache.
#[inline]
pub fn will_read(_start: *const u8, _len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0.._len).step_by(64) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(_start.wrapping_add(offset).cast()) };
    }
}

/// Starts to bring the line at any address into this core's nearest cache.
#[inline]
pub(super) fn will_poll(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(_address));
    }
}

/// Starts to take the line at any address out of another core's cache.
#[inline]
pub(super) fn will_write(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults. The intrinsic gives a plain one unless the build names a CPU.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nomem, nostack, preserves_flags));
    }
}

/// Copies to main memory, past the cache and without reading what it overwrites. The bytes are
/// visible before any later store.
///
/// # Safety
/// As for `copy_nonoverlapping`.
pub unsafe fn copy_past(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for both ranges, the streaming stores are aligned, and a fence
    // follows.
    let done = unsafe {
        let head = len.min(to.addr().wrapping_neg() % 64);
        let end = head + (len - head) / 64 * 64;
        from.copy_to_nonoverlapping(to, head);
        for line in (head..end).step_by(64) {
            // Bytes that were never set must not become a Rust value.
            std::arch::asm!(
                "movdqu {0}, [{from}]", "movdqu {1}, [{from} + 16]",
                "movdqu {2}, [{from} + 32]", "movdqu {3}, [{from} + 48]",
                "movntdq [{to}], {0}", "movntdq [{to} + 16], {1}",
                "movntdq [{to} + 32], {2}", "movntdq [{to} + 48], {3}",
                out(xmm_reg) _, out(xmm_reg) _, out(xmm_reg) _, out(xmm_reg) _,
                from = in(reg) from.add(line), to = in(reg) to.add(line),
                options(nostack, preserves_flags),
            );
        }
        _mm_sfence();
        end
    };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    // SAFETY: the caller vouches for both ranges.
    unsafe { from.add(done).copy_to_nonoverlapping(to.add(done), len - done) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_past_the_cache_is_exact_at_any_length_and_alignment() {
        let source: Vec<u8> = (0..=200).collect();
        for (shift, len) in (0..64).flat_map(|shift| (0..=200).map(move |len| (shift, len))) {
            let (mut target, mut expected) = ([255; 300], [255; 300]);
            expected[shift..shift + len].copy_from_slice(&source[1..=len]);
            // SAFETY: both are long enough for any `len`.
            unsafe { super::copy_past(source[1..].as_ptr(), target[shift..].as_mut_ptr(), len) };
            assert_eq!(target, expected);
        }
    }
}

//! Hints to the processor's caches. They change speed only, and exist only on x86-64.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm256_zeroupper};

use crate::cpu::Tuning;

/// Starts to bring the bytes at any address into this core's second cache.
#[inline]
pub fn will_read(_start: *const u8, _len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0.._len).step_by(64) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(_start.wrapping_add(offset).cast()) };
        // A core drops those that come faster than memory answers.
        if offset % 512 == 0 {
            std::hint::spin_loop();
        }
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

/// Copies a payload, and near the end starts to fetch the line at `address`, whose writer is likely
/// to have changed it since the start.
///
/// # Safety
/// `to` is writable for the payload's length, and does not overlap it.
#[inline]
pub(super) unsafe fn copy_and_poll(payload: &[u8], to: *mut u8, address: usize) {
    let (most, end) = payload.split_at(payload.len().saturating_sub(2048));
    // SAFETY: the caller's promise is the same.
    unsafe {
        crate::copy(most.as_ptr(), to, most.len());
        will_poll(address);
        crate::copy(end.as_ptr(), to.add(most.len()), end.len());
    }
}

/// Above this size no part of a message stays in the cache.
pub const LARGEST_CACHED: usize = 8 << 20;

/// Whether so many bytes leave the cache before they are read.
#[inline]
pub fn outgrows_cache(len: usize) -> bool {
    // The first test spares most messages the look-up.
    len > Tuning::USUAL.cached && len > Tuning::of_this_cpu().cached
}

/// How many parts of a copy go side by side, each with a prefetcher at work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lanes {
    One,
    /// A fifth faster for bytes that come from main memory, and a little slower for cached ones.
    /// Four are several times slower on Zen 3.
    Two,
    /// Two, of which the second stays in the cache. Stores to memory and to the cache each have a
    /// bandwidth of their own.
    Split,
}

impl Lanes {
    /// For the receiver of a message that [outgrows the cache](outgrows_cache).
    pub fn to_receive(len: usize, is_distant: bool) -> Self {
        match len {
            ..=LARGEST_CACHED => Self::Split,
            _ if is_distant => Self::Two,
            _ => Self::One,
        }
    }
}

/// Copies to lines that a distant core has read, without fetching them back.
///
/// # Safety
/// As for `copy_nonoverlapping`.
pub(super) unsafe fn copy_over(from: *const u8, to: *mut u8, len: usize, lanes: Lanes) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        if Tuning::of_this_cpu().copies_strings {
            crate::copy(from, to, len)
        } else {
            copy_past(from, to, len, lanes)
        }
    }
}

/// With AVX, copies to main memory, past the cache and without reading what it overwrites; only
/// half of the bytes for [`Lanes::Split`]. All are visible before any later store.
///
/// # Safety
/// As for `copy_nonoverlapping`.
pub unsafe fn copy_past(from: *const u8, to: *mut u8, len: usize, _lanes: Lanes) {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx") {
        // SAFETY: the CPU can, and the caller's promise is the same.
        return unsafe { stream(from, to, len, _lanes) };
    }
    // SAFETY: the caller's promise is the same.
    unsafe { from.copy_to_nonoverlapping(to, len) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn stream(from: *const u8, to: *mut u8, len: usize, lanes: Lanes) {
    const STEP: usize = 128;
    // SAFETY: each step is within both ranges, and begins at a line of `to`.
    let step = |at: usize| unsafe {
        // Bytes that were never set must not become a Rust value.
        std::arch::asm!(
            "vmovdqu {0}, [{from}]", "vmovdqu {1}, [{from} + 32]",
            "vmovdqu {2}, [{from} + 64]", "vmovdqu {3}, [{from} + 96]",
            "vmovntdq [{to}], {0}", "vmovntdq [{to} + 32], {1}",
            "vmovntdq [{to} + 64], {2}", "vmovntdq [{to} + 96], {3}",
            out(ymm_reg) _, out(ymm_reg) _, out(ymm_reg) _, out(ymm_reg) _,
            from = in(reg) from.add(at), to = in(reg) to.add(at),
            options(nostack, preserves_flags),
        );
    };
    let head = len.min(to.addr().wrapping_neg() % 64);
    let half = (len - head) / (2 * STEP) * STEP;
    let tail = head + 2 * half;
    match lanes {
        Lanes::One => (head..tail).step_by(STEP).for_each(step),
        Lanes::Two => {
            (head..head + half).step_by(STEP).flat_map(|at| [at, at + half]).for_each(step)
        }
        Lanes::Split => (head..head + half).step_by(STEP).for_each(|at| {
            step(at);
            // SAFETY: the second half is within both ranges.
            unsafe { from.add(at + half).copy_to_nonoverlapping(to.add(at + half), STEP) };
        }),
    }
    // The compiler does not see that the wide registers were used, which slows SSE code on Intel.
    _mm256_zeroupper();
    // SAFETY: the head, the halves and the tail make up the range.
    unsafe {
        from.copy_to_nonoverlapping(to, head);
        from.add(tail).copy_to_nonoverlapping(to.add(tail), len - tail);
    }
    _mm_sfence();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_messages_are_received_partly_and_then_wholly_past_the_cache() {
        let way = |len, is_distant| outgrows_cache(len).then(|| Lanes::to_receive(len, is_distant));
        let split = (Tuning::of_this_cpu().cached < LARGEST_CACHED).then_some(Lanes::Split);
        for (is_distant, lanes) in [(false, Lanes::One), (true, Lanes::Two)] {
            let ways =
                [3 << 20, (3 << 20) + 1, 8 << 20, (8 << 20) + 1].map(|it| way(it, is_distant));
            assert_eq!(ways, [None, split, split, Some(lanes)]);
        }
    }

    #[test]
    fn a_copy_past_the_cache_is_exact_at_any_length_and_alignment() {
        let source: Vec<u8> = (0..=800).map(|index| (index % 251) as u8).collect();
        for (shift, len) in (0..64).flat_map(|shift| (0..=800).map(move |len| (shift, len))) {
            for lanes in [Lanes::One, Lanes::Two, Lanes::Split] {
                let (mut target, mut expected) = ([255; 900], [255; 900]);
                expected[shift..shift + len].copy_from_slice(&source[1..=len]);
                // SAFETY: both are long enough for any `len`.
                unsafe {
                    copy_past(source[1..].as_ptr(), target[shift..].as_mut_ptr(), len, lanes)
                };
                assert_eq!(target, expected);
            }
        }
    }
}

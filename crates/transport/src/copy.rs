//! Copies of payloads.

use crate::MIN_FRAGMENT;

/// Up to this size glibc copies with vector instructions, and not with `rep movsb`.
const SHORT: usize = 2048;

/// `copy_nonoverlapping`, for bytes that may be in another core's cache.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        match len {
            ..=MIN_FRAGMENT => copy_small(from, to, len),
            _ if len <= SHORT => from.copy_to_nonoverlapping(to, len),
            _ => copy_long(from, to, len),
        }
    }
}

/// [`copy`] of up to 32 bytes, with no call: one move from each end.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub(crate) unsafe fn copy_small(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise is the same, and no move is longer than `len`.
    let ends = |width: usize| unsafe {
        from.copy_to_nonoverlapping(to, width);
        from.add(len - width).copy_to_nonoverlapping(to.add(len - width), width);
    };
    match len {
        8..=16 => ends(8),
        0 => {}
        4..8 => ends(4),
        17.. => ends(16),
        2..4 => ends(2),
        1 => ends(1),
    }
}

const _: () = assert!(MIN_FRAGMENT <= 32);

#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::Tuning::of_this_cpu().copies_strings {
        // SAFETY: the caller's promise is the same.
        return unsafe { copy_string(from, to, len) };
    } else if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU can, and the caller's promise is the same.
        return unsafe { copy_in_lanes(from, to, len) };
    }
    // SAFETY: the caller's promise is the same.
    unsafe { from.copy_to_nonoverlapping(to, len) }
}

/// On Zen 5 this beats vectors at any alignment, and does not fetch the lines that it overwrites.
/// On Zen 3 it is ten times slower between some pairs of addresses. The bytes are visible before
/// any later store.
///
/// # Safety
/// As for `copy_nonoverlapping`.
#[cfg(target_arch = "x86_64")]
#[inline]
unsafe fn copy_string(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for both ranges, and the direction flag is clear in all Rust code.
    unsafe {
        std::arch::asm!(
            "rep movsb",
            inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
}

/// Copies two halves side by side, so that two of the CPU's prefetchers are at work. More lanes
/// crowd the sets of its nearest cache.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_in_lanes(from: *const u8, to: *mut u8, len: usize) {
    const LANES: usize = 2;
    const STEP: usize = 128;
    let head = to.addr().wrapping_neg() % 64;
    let lane = (len - head) / (LANES * STEP) * STEP;
    let tail = head + LANES * lane;
    // SAFETY: the head, the lanes and the tail make up the range, which is longer than the head.
    unsafe {
        from.copy_to_nonoverlapping(to, 64);
        for at in (head..head + lane).step_by(STEP) {
            for at in (0..LANES).map(|index| at + index * lane) {
                from.add(at).copy_to_nonoverlapping(to.add(at), STEP);
            }
        }
        from.add(tail).copy_to_nonoverlapping(to.add(tail), len - tail);
    }
}

#[cfg(test)]
mod tests {
    fn check(lengths: impl IntoIterator<Item = usize>, copy: unsafe fn(*const u8, *mut u8, usize)) {
        let source: Vec<u8> = (0..5 * 4096).map(|index| (1 + index % 251) as u8).collect();
        for len in lengths {
            for shift in 0..4096 {
                let mut target = vec![255; 4096 + len + 1];
                // SAFETY: both have `len` bytes there.
                unsafe { copy(source.as_ptr(), target[shift..].as_mut_ptr(), len) };
                assert_eq!(target[shift..shift + len], source[..len]);
                assert_eq!(target[shift + len], 255);
                assert!(target[..shift].last().is_none_or(|&before| before == 255));
            }
        }
    }

    #[test]
    fn every_length_and_distance_copies_exactly_its_bytes() {
        check((0..=33).chain([2048, 2049, 4096, 10_000]), super::copy);
    }

    #[cfg(target_arch = "x86_64")]
    #[test]
    fn so_do_the_ways_that_other_processors_take() {
        check([0, 1, 2049, 4096, 10_000], super::copy_string);
        if std::arch::is_x86_feature_detected!("avx2") {
            check([2049, 4096, 10_000], super::copy_in_lanes);
        }
    }
}

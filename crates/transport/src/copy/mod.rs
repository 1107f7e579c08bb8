//! Copies of payloads.

#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(test)]
mod tests;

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
        return unsafe { lanes::copy(from, to, len) };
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

/// A copy that has yet to be made.
#[derive(Clone, Copy)]
pub struct Move {
    pub from: *const u8,
    pub to: *mut u8,
    pub len: usize,
}

impl Move {
    /// Cuts up to `most` bytes off the front.
    #[inline(always)]
    pub fn take(&mut self, most: usize) -> Self {
        let (Self { from, to, .. }, len) = (*self, self.len.min(most));
        *self =
            Self { from: from.wrapping_add(len), to: to.wrapping_add(len), len: self.len - len };
        Self { from, to, len }
    }

    /// # Safety
    /// As for `copy_nonoverlapping`.
    #[inline(always)]
    pub unsafe fn copy(self) {
        // SAFETY: the caller's promise is the same.
        unsafe { copy(self.from, self.to, self.len) }
    }
}

/// Makes two copies, of which the first reads another core's cache. The second fills its waits.
///
/// # Safety
/// As for `copy_nonoverlapping`, for each. Neither writes what the other reads or writes.
#[inline]
pub unsafe fn copy_both(far: Move, near: Move) {
    #[cfg(target_arch = "x86_64")]
    if far.len.min(near.len) > SHORT
        && !crate::cpu::Tuning::of_this_cpu().copies_strings
        && std::arch::is_x86_feature_detected!("avx2")
    {
        // SAFETY: the CPU can, both are long enough, and the caller's promise is the same.
        return unsafe { lanes::copy_both(far, near) };
    }
    // SAFETY: the caller's promise is the same.
    unsafe { [far, near].into_iter().for_each(|it| it.copy()) }
}

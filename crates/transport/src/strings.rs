//! Copies with `rep movsb`, on the processors where nothing beats it.
//!
//! From Zen 5 on it is faster than vectors at any alignment, in one core's cache or between two
//! dies, and mostly faster than stores that bypass the cache. On Zen 3 it is ten times slower between
//! some pairs of addresses. Whether glibc uses it depends on the release.

/// Whether this is such a processor.
#[inline]
pub(crate) fn are_best() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        const ZEN_5: u8 = 0x1a;
        static ARE_BEST: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            let cpu = raw_cpuid::CpuId::new();
            cpu.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD")
                && cpu.get_feature_info().is_some_and(|features| features.family_id() >= ZEN_5)
        });
        *ARE_BEST
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The bytes are visible before any later store.
///
/// # Safety
/// As for `copy_nonoverlapping`.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for both ranges, and the direction flag is clear in all Rust code.
    unsafe {
        std::arch::asm!(
            "rep movsb",
            inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
}

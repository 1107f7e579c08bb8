//! The kind of processor, where the fastest way differs and no feature flag tells.

/// Whether it is AMD's Zen 5 or later.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn is_zen_5() -> bool {
    const FAMILY: u8 = 0x1a;
    static IS_ZEN_5: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let cpu = raw_cpuid::CpuId::new();
        cpu.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD")
            && cpu.get_feature_info().is_some_and(|features| features.family_id() >= FAMILY)
    });
    *IS_ZEN_5
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn is_zen_5() -> bool {
    false
}

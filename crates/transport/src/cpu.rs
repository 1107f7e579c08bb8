//! The choices whose fastest way differs between processors, where no feature flag tells.

use crate::Burst;

/// They change speed only.
pub(crate) struct Tuning {
    /// Long copies use `rep movsb`. It then keeps up with the kernel's copy at any distance, and
    /// takes the place of stores past the cache.
    pub copies_strings: bool,
    /// The smallest fragment of a message for a near reader, and for a distant one.
    pub near_fragment: usize,
    pub distant_fragment: usize,
    /// How many frames ahead the reader of a burst prefetches.
    pub read_ahead: usize,
    /// The longest message that stays in the cache whole.
    pub cached: usize,
    /// Whether a long write to a socket goes in pieces.
    pub writes_pieces: bool,
}

impl Tuning {
    /// Measured on Zen 3.
    pub const USUAL: Self = Self {
        copies_strings: false,
        near_fragment: 8 << 10,
        distant_fragment: 8 << 10,
        read_ahead: Burst::AHEAD,
        cached: 3 << 20,
        writes_pieces: false,
    };

    /// For AMD's Zen 5 and later.
    #[cfg(any(test, target_arch = "x86_64"))]
    pub const ZEN_5: Self = Self {
        copies_strings: true,
        // Copies are so fast that the start of each weighs more.
        near_fragment: 16 << 10,
        // The reader's prefetchers begin anew with each, and wait for a distant cache.
        distant_fragment: 64 << 10,
        // A reader that looks further overtakes the writer.
        read_ahead: Burst::AHEAD / 2,
        cached: crate::LARGEST_CACHED,
        writes_pieces: true,
    };

    #[inline]
    pub fn of_this_cpu() -> &'static Self {
        #[cfg(target_arch = "x86_64")]
        if is_zen_5() {
            return &Self::ZEN_5;
        }
        &Self::USUAL
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn is_zen_5() -> bool {
    const FAMILY: u8 = 0x1a;
    static IS_ZEN_5: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let cpu = raw_cpuid::CpuId::new();
        cpu.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD")
            && cpu.get_feature_info().is_some_and(|features| features.family_id() >= FAMILY)
    });
    *IS_ZEN_5
}

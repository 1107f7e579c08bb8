//! Buffers hold any bits, also those that no arithmetic makes.

use muster_datatype::{Basic, Datatype};

fn to_external32(basic: Basic, native: u128) -> u128 {
    let mut external = [0; 16];
    let from = (&raw const native).cast();
    // SAFETY: the types under test have 16 bytes on both sides.
    unsafe { Datatype::basic(basic).pack_external32(from, 1, external.as_mut_ptr()) };
    u128::from_be_bytes(external)
}

fn from_external32(basic: Basic, external: u128) -> u128 {
    let (external, mut native) = (external.to_be_bytes(), 0u128);
    let to = (&raw mut native).cast();
    // SAFETY: the types under test have 16 bytes on both sides.
    unsafe { Datatype::basic(basic).unpack_external32(to, 1, external.as_ptr()) };
    native
}

/// Zeros, subnormals, the ends of the normal range, infinities and NaNs.
const EXPONENTS: [u128; 6] = [0, 1, 0x3fff, 0x7ffe, 0x7fff, 0xffff];

#[test]
fn binary128_keeps_every_bit() {
    for bits in EXPONENTS.iter().flat_map(|top| (0..112).map(move |bit| top << 112 | 1 << bit)) {
        assert_eq!(to_external32(Basic::Real16, bits), bits);
        assert_eq!(from_external32(Basic::Real16, bits), bits);
    }
}

#[cfg(target_arch = "x86_64")]
mod x87 {
    use super::*;

    const INTEGER_BIT: u128 = 1 << 63;
    const INFINITY: u128 = 0x7fff << 112;

    fn is_nan(binary128: u128) -> bool {
        binary128 & (u128::MAX >> 1) > INFINITY
    }

    fn fractions(bits: u32) -> impl Iterator<Item = u128> {
        (0..bits).map(|bit| 1 << bit).chain([0, (1 << bits) - 1])
    }

    #[test]
    fn every_number_is_exact_in_external32_whatever_its_spare_bytes_hold() {
        for (top, fraction) in EXPONENTS.iter().flat_map(|t| fractions(63).map(move |f| (t, f))) {
            let native = top << 64 | if *top == 0 { 0 } else { INTEGER_BIT } | fraction;
            let wanted = top << 112 | fraction << 49;
            let external = to_external32(Basic::LongDouble, native | u128::MAX << 80);
            if is_nan(wanted) {
                assert!(is_nan(external), "{native:x} became {external:x}");
            } else {
                assert_eq!(external, wanted, "{native:x}");
                assert_eq!(from_external32(Basic::LongDouble, external), native);
            }
        }
    }

    #[test]
    fn encodings_that_the_processor_refuses_become_nans() {
        for (top, fraction) in EXPONENTS.iter().flat_map(|t| fractions(63).map(move |f| (t, f))) {
            let external = to_external32(Basic::LongDouble, top << 64 | fraction);
            assert_eq!(is_nan(external), *top != 0, "{top:x} {fraction:x} became {external:x}");
        }
    }

    #[test]
    fn a_nan_stays_one_though_its_payload_does_not_fit() {
        for fraction in fractions(112).filter(|fraction| *fraction != 0) {
            let native = from_external32(Basic::LongDouble, INFINITY | fraction);
            assert!(native >> 63 == 0xffff && native & (INTEGER_BIT - 1) != 0, "{native:x}");
        }
    }

    #[test]
    fn rounding_up_carries_into_the_exponent() {
        for top in [0, 1, 0x3fff, 0x7ffe] {
            let native = from_external32(Basic::LongDouble, top << 112 | ((1 << 112) - 1));
            assert_eq!(native, (top + 1) << 64 | INTEGER_BIT);
        }
    }
}

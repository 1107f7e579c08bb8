//! The floating-point formats, behind one trait.

use half::{bf16, f16};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;
use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr, Mul, Sub};

pub(super) trait Real:
    Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    type Bits: BitAnd<Output = Self::Bits> + BitOr<Output = Self::Bits>;
    /// The positive quiet NaN with no payload.
    const NAN: Self;
    fn to_bits(self) -> Self::Bits;
    fn from_bits(bits: Self::Bits) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// Which NaN an instruction gives depends on its operand order, which the compiler may swap.
    #[inline(always)]
    fn canonical(self) -> Self {
        if self.is_nan() { Self::NAN } else { self }
    }
}

macro_rules! real {
    ($($real:ty: $bits:ty = $nan:literal),+) => {$(
        impl Real for $real {
            type Bits = $bits;
            const NAN: Self = <$real>::from_bits($nan);

            #[inline(always)]
            fn to_bits(self) -> $bits {
                <$real>::to_bits(self)
            }

            #[inline(always)]
            fn from_bits(bits: $bits) -> Self {
                <$real>::from_bits(bits)
            }
        }
    )+};
}

real!(f16: u16 = 0x7e00, bf16: u16 = 0x7fc0, f32: u32 = 0x7fc0_0000, f64: u64 = 0x7ff8_0000_0000_0000);
real!(Binary128: u128 = 0x7fff_8000_0000_0000_0000_0000_0000_0000);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Binary128(u128);

impl Binary128 {
    const fn from_bits(bits: u128) -> Self {
        Binary128(bits)
    }

    fn to_bits(self) -> u128 {
        self.0
    }

    fn soft(self) -> Quad {
        Quad::from_bits(self.0)
    }
}

macro_rules! soft_arithmetic {
    ($($name:ident $method:ident),+) => {$(
        impl $name for Binary128 {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Binary128(self.soft().$method(other.soft()).value.to_bits())
            }
        }
    )+};
}

soft_arithmetic!(Add add, Sub sub, Mul mul);

impl PartialEq for Binary128 {
    fn eq(&self, other: &Self) -> bool {
        self.soft() == other.soft()
    }
}

impl PartialOrd for Binary128 {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.soft().partial_cmp(&other.soft())
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) type LongDouble = Binary128;
#[cfg(target_arch = "x86_64")]
pub(super) use x87::LongDouble;

#[cfg(target_arch = "x86_64")]
mod x87 {
    use super::{Add, Mul, Ordering, Real, Sub};
    use std::arch::asm;

    /// 80 bits and 6 spare bytes. Those count as data in MPI, so arithmetic clears them.
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    pub struct LongDouble(u128);

    real!(LongDouble: u128 = 0x7fff_c000_0000_0000_0000);

    impl LongDouble {
        const fn from_bits(bits: u128) -> Self {
            LongDouble(bits)
        }

        fn to_bits(self) -> u128 {
            self.0 & ((1 << 80) - 1)
        }
    }

    /// Loads `$right` and then `$left` onto the x87 stack, and runs lines that must empty it.
    macro_rules! with_operands {
        ($left:expr, $right:expr, $($line:literal),+; $($operand:tt)+) => {
            asm!(
                "fld tbyte ptr [{right}]",
                "fld tbyte ptr [{left}]",
                $($line,)+
                left = in(reg) &raw const $left.0,
                right = in(reg) &raw const $right.0,
                $($operand)+,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        };
    }

    macro_rules! arithmetic {
        ($($name:ident $method:ident $instruction:literal),+) => {$(
            impl $name for LongDouble {
                type Output = Self;

                #[inline]
                fn $method(self, other: Self) -> Self {
                    let mut result = 0u128;
                    // SAFETY: touches only these three locals, and leaves the x87 stack empty.
                    unsafe {
                        with_operands!(self, other,
                            $instruction, "fstp tbyte ptr [{result}]", "fstp st(0)";
                            result = in(reg) &raw mut result);
                    }
                    LongDouble(result)
                }
            }
        )+};
    }

    arithmetic!(Add add "fadd st, st(1)", Sub sub "fsub st, st(1)", Mul mul "fmul st, st(1)");

    impl PartialEq for LongDouble {
        fn eq(&self, other: &Self) -> bool {
            self.partial_cmp(other) == Some(Ordering::Equal)
        }
    }

    impl PartialOrd for LongDouble {
        #[inline]
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            let (unordered, above, below): (u8, u8, u8);
            // SAFETY: reads only the two operands, and leaves the x87 stack empty.
            unsafe {
                with_operands!(self, other,
                    "fucomip st, st(1)", "fstp st(0)", "setp {p}", "seta {a}", "setb {b}";
                    p = out(reg_byte) unordered, a = out(reg_byte) above, b = out(reg_byte) below);
            }
            (unordered == 0).then(|| above.cmp(&below))
        }
    }
}

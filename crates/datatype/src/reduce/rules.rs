//! What each operation does to each kind of element, and which pairs of them are defined.

use super::Op;
use super::loops::{Isa, Loop, Rule, located, plain};
use super::real::{Binary128, LongDouble, Real};
use crate::basic::{Basic, Form, Scalar};
use half::{bf16, f16};
use std::marker::PhantomData;

macro_rules! markers {
    ($($name:ident)+) => {$(struct $name<T>(PhantomData<T>);)+};
}

markers!(Max Min Sum Prod Land Lor Lxor Band Bor Bxor);
markers!(RealMax RealMin RealSum RealProd ComplexSum ComplexProd);

macro_rules! rule {
    ($(<$generic:ident>)? for $rule:ty, $value:ty, |$a:pat_param, $b:pat_param| $body:expr) => {
        impl$(<$generic: Real>)? Rule for $rule {
            type Value = $value;

            #[inline(always)]
            fn combine($a: $value, $b: $value) -> $value {
                $body
            }
        }
    };
}

macro_rules! ordered {
    ($($int:ty)+) => {$(
        rule!(for Max<$int>, $int, |a, b| a.max(b));
        rule!(for Min<$int>, $int, |a, b| a.min(b));
    )+};
}

// Apart from their order, signed integers behave as unsigned ones.
macro_rules! unsigned {
    ($($int:ty)+) => {$(
        rule!(for Sum<$int>, $int, |a, b| a.wrapping_add(b));
        rule!(for Prod<$int>, $int, |a, b| a.wrapping_mul(b));
        rule!(for Land<$int>, $int, |a, b| ((a != 0) & (b != 0)).into());
        rule!(for Lor<$int>, $int, |a, b| ((a != 0) | (b != 0)).into());
        rule!(for Lxor<$int>, $int, |a, b| ((a != 0) ^ (b != 0)).into());
        rule!(for Band<$int>, $int, |a, b| a & b);
        rule!(for Bor<$int>, $int, |a, b| a | b);
        rule!(for Bxor<$int>, $int, |a, b| a ^ b);
    )+};
}

ordered!(i8 i16 i32 i64 i128 u8 u16 u32 u64);
unsigned!(u8 u16 u32 u64 u128);

// The two selections differ only for zeros of unlike sign, where the sign bits then decide.
rule!(<T> for RealMax<T>, T, |a, b| {
    let (one, other) = (if a > b { a } else { b }, if b > a { b } else { a });
    if a.is_nan() | b.is_nan() { T::NAN } else { T::from_bits(one.to_bits() & other.to_bits()) }
});
rule!(<T> for RealMin<T>, T, |a, b| {
    let (one, other) = (if a < b { a } else { b }, if b < a { b } else { a });
    if a.is_nan() | b.is_nan() { T::NAN } else { T::from_bits(one.to_bits() | other.to_bits()) }
});
rule!(<T> for RealSum<T>, T, |a, b| (a + b).canonical());
rule!(<T> for RealProd<T>, T, |a, b| (a * b).canonical());
rule!(<T> for ComplexSum<T>, [T; 2], |[a, b], [c, d]| [(a + c).canonical(), (b + d).canonical()]);
rule!(<T> for ComplexProd<T>, [T; 2], |[a, b], [c, d]| {
    [(a * c - b * d).canonical(), (a * d + b * c).canonical()]
});

/// The loop for `op` on `basic`, if that is defined. Beyond the standard, and like MPICH, it treats
/// characters and Fortran's integers as C integers.
pub(super) fn select(op: Op, basic: Basic, isa: Isa) -> Option<Loop> {
    // `$make` is `vector` for what the hardware has lanes for, and `scalar` for the rest.
    macro_rules! make {
        (vector $rule:ty) => {
            Some(isa.vectorised::<$rule>())
        };
        (scalar $rule:ty) => {
            Some(plain::<$rule> as Loop)
        };
    }
    macro_rules! integer {
        ($make:ident $int:ty, $unsigned:ty) => {
            match op {
                Op::Max => make!($make Max<$int>),
                Op::Min => make!($make Min<$int>),
                Op::Sum => make!($make Sum<$unsigned>),
                Op::Prod => make!($make Prod<$unsigned>),
                Op::Land => make!($make Land<$unsigned>),
                Op::Lor => make!($make Lor<$unsigned>),
                Op::Lxor => make!($make Lxor<$unsigned>),
                Op::Band => make!($make Band<$unsigned>),
                Op::Bor => make!($make Bor<$unsigned>),
                Op::Bxor => make!($make Bxor<$unsigned>),
                _ => None,
            }
        };
    }
    macro_rules! real {
        ($make:ident $real:ty) => {
            match (op, basic.form()) {
                (Op::Max, Form::Real(_)) => make!($make RealMax<$real>),
                (Op::Min, Form::Real(_)) => make!($make RealMin<$real>),
                (Op::Sum, Form::Real(_)) => make!($make RealSum<$real>),
                (Op::Prod, Form::Real(_)) => make!($make RealProd<$real>),
                (Op::Sum, _) => make!($make ComplexSum<$real>),
                (Op::Prod, _) => make!($make ComplexProd<$real>),
                _ => None,
            }
        };
    }
    let scalar = match basic.form() {
        _ if basic == Basic::Byte && !matches!(op, Op::Band | Op::Bor | Op::Bxor) => return None,
        Form::Integer(scalar) | Form::Real(scalar) | Form::Complex(scalar) => scalar,
        Form::Logical(scalar) if matches!(op, Op::Land | Op::Lor | Op::Lxor) => scalar,
        Form::Pair(..) if op == Op::Maxloc => return select_located::<true>(basic),
        Form::Pair(..) if op == Op::Minloc => return select_located::<false>(basic),
        _ => return None,
    };
    match scalar {
        Scalar::I8 => integer!(vector i8, u8),
        Scalar::I16 => integer!(vector i16, u16),
        Scalar::I32 => integer!(vector i32, u32),
        Scalar::I64 => integer!(vector i64, u64),
        Scalar::I128 => integer!(scalar i128, u128),
        Scalar::U8 => integer!(vector u8, u8),
        Scalar::U16 => integer!(vector u16, u16),
        Scalar::U32 => integer!(vector u32, u32),
        Scalar::U64 => integer!(vector u64, u64),
        Scalar::F16 => real!(scalar f16),
        Scalar::BF16 => real!(vector bf16),
        Scalar::F32 => real!(vector f32),
        Scalar::F64 => real!(vector f64),
        Scalar::F128 => real!(scalar Binary128),
        #[cfg(target_arch = "x86_64")]
        Scalar::X87 => real!(scalar LongDouble),
    }
}

fn select_located<const MAX: bool>(pair: Basic) -> Option<Loop> {
    Some(match pair {
        Basic::FloatInt => located::<f32, i32, MAX>,
        Basic::DoubleInt => located::<f64, i32, MAX>,
        Basic::LongInt => located::<i64, i32, MAX>,
        Basic::ShortInt => located::<i16, i32, MAX>,
        Basic::LongDoubleInt => located::<LongDouble, i32, MAX>,
        Basic::TwoInt | Basic::TwoInteger => located::<i32, i32, MAX>,
        Basic::TwoReal => located::<f32, f32, MAX>,
        Basic::TwoDoublePrecision => located::<f64, f64, MAX>,
        _ => return None,
    })
}

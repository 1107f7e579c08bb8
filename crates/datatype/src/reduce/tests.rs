//! Kernels against scalar models, in every instruction set that this processor has.

use super::*;
use crate::basic::{Form, Scalar};
use fastrand::Rng;
use rustc_apfloat::{Float, ieee};

const OPS: [Op; 10] = {
    use Op::*;
    [Max, Min, Sum, Prod, Land, Lor, Lxor, Band, Bor, Bxor]
};

fn bits(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

fn integer(op: Op, signed: bool, size: usize, a: u128, b: u128) -> u128 {
    let flip = u128::from(signed) << (8 * size - 1);
    match op {
        Op::Max => (a ^ flip).max(b ^ flip) ^ flip,
        Op::Min => (a ^ flip).min(b ^ flip) ^ flip,
        Op::Sum => a.wrapping_add(b),
        Op::Prod => a.wrapping_mul(b),
        Op::Land => (a != 0 && b != 0).into(),
        Op::Lor => (a != 0 || b != 0).into(),
        Op::Lxor => ((a != 0) != (b != 0)).into(),
        Op::Band => a & b,
        Op::Bor => a | b,
        _ => a ^ b,
    }
}

/// Real or complex, by the length of the operands.
fn real<F: Float>(op: Op, a: &[u128], b: &[u128]) -> Vec<u128> {
    let [a, b]: [Vec<F>; 2] = [a, b].map(|x| x.iter().map(|&x| F::from_bits(x)).collect());
    let times = |i: usize, j: usize| (a[i] * b[j]).value;
    let result = match (op, a.len()) {
        (Op::Max, _) => vec![a[0].maximum(b[0])],
        (Op::Min, _) => vec![a[0].minimum(b[0])],
        (Op::Sum, n) => (0..n).map(|i| (a[i] + b[i]).value).collect(),
        (_, 1) => vec![times(0, 0)],
        _ => vec![(times(0, 0) - times(1, 1)).value, (times(0, 1) + times(1, 0)).value],
    };
    result.iter().map(|x| if x.is_nan() { F::NAN } else { *x }.to_bits()).collect()
}

fn random_real<F: Float>(rng: &mut Rng) -> u128 {
    let magnitude = match rng.u8(..10) {
        0 => F::ZERO,
        1 => F::INFINITY,
        2 => F::qnan(Some(rng.u128(..32))),
        3 => F::SMALLEST,
        4 => F::largest(),
        _ => (F::from_u128(rng.u128(..1000)).value / F::from_u128(7).value).value,
    };
    if rng.bool() { magnitude } else { -magnitude }.to_bits()
}

type Format = (fn(&mut Rng) -> u128, fn(Op, &[u128], &[u128]) -> Vec<u128>);

fn format(scalar: Scalar) -> Option<Format> {
    fn of<F: Float>() -> Option<Format> {
        Some((random_real::<F>, real::<F>))
    }
    match scalar {
        Scalar::F16 => of::<ieee::Half>(),
        Scalar::BF16 => of::<ieee::BFloat>(),
        Scalar::F32 => of::<ieee::Single>(),
        Scalar::F64 => of::<ieee::Double>(),
        Scalar::F128 => of::<ieee::Quad>(),
        #[cfg(target_arch = "x86_64")]
        Scalar::X87 => of::<ieee::X87DoubleExtended>(),
        _ => None,
    }
}

fn check(op: Op, basic: Basic, scalar: Scalar, combine: Loop, rng: &mut Rng) {
    let (size, count) = (scalar.size(), rng.usize(300..600));
    let encode = |number: u128| number.to_le_bytes().into_iter().take(size);
    let mut number = || match format(scalar) {
        Some((random, _)) => random(rng),
        None => rng.u128(..) * rng.u128(..2),
    };
    let [left, right]: [Vec<u8>; 2] =
        [(); 2].map(|()| (0..count * basic.size() / size).flat_map(|_| encode(number())).collect());
    let model = |(a, b): (&[u8], &[u8])| {
        let [a, b]: [Vec<_>; 2] = [a, b].map(|x| x.chunks(size).map(bits).collect());
        let signed = !matches!(scalar, Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64);
        match format(scalar) {
            Some((_, real)) => real(op, &a, &b),
            None => vec![integer(op, signed, size, a[0], b[0])],
        }
    };
    let pairs = left.chunks(basic.size()).zip(right.chunks(basic.size()));
    let wanted: Vec<_> = pairs.flat_map(model).flat_map(encode).collect();
    for target in 0..3 {
        // The three buffers, misaligned, with a guard byte around each.
        let mut memory = [&[7][..], &left, &[7], &right, &[7], &left, &[7]].concat();
        let start = |buffer: usize| 1 + buffer * (left.len() + 1);
        let mut expected = memory.clone();
        expected[start(target)..][..left.len()].copy_from_slice(&wanted);
        let base = memory.as_mut_ptr();
        // SAFETY: each buffer holds `count` elements.
        unsafe { combine(base.add(start(0)), base.add(start(1)), base.add(start(target)), count) };
        assert!(memory == expected, "{op:?} on {basic:?} into buffer {target}");
    }
}

#[test]
fn every_loop_matches_its_model() {
    let rng = &mut Rng::with_seed(1);
    let mut sets = vec![Isa::Baseline];
    #[cfg(target_arch = "x86_64")]
    sets.extend([Isa::Avx2, Isa::Avx512]);
    sets.retain(|isa| *isa <= Isa::best());
    for &basic in Basic::ALL {
        let (scalar, defined) = match basic.form() {
            _ if basic == Basic::Byte => (Scalar::U8, &OPS[7..]),
            Form::Integer(scalar) => (scalar, &OPS[..]),
            Form::Real(scalar) => (scalar, &OPS[..4]),
            Form::Complex(scalar) => (scalar, &OPS[2..4]),
            Form::Logical(scalar) => (scalar, &OPS[4..7]),
            _ => (Scalar::U8, &OPS[..0]),
        };
        for (op, &isa) in OPS.into_iter().flat_map(|op| sets.iter().map(move |isa| (op, isa))) {
            let selected = rules::select(op, basic, isa);
            assert_eq!(selected.is_some(), defined.contains(&op), "{op:?} on {basic:?}");
            selected.into_iter().for_each(|combine| check(op, basic, scalar, combine, rng));
        }
    }
}

fn reduce<T: Copy>(
    op: Op,
    datatype: &Datatype,
    count: usize,
    left: &[T],
    right: &[T],
    out: &mut [T],
) {
    let kernel = Kernel::new(op, datatype).unwrap();
    let out = out.as_mut_ptr().cast();
    // SAFETY: the tests pass buffers that hold `count` items.
    unsafe { kernel.apply(datatype, left.as_ptr().cast(), right.as_ptr().cast(), out, count) };
}

#[test]
fn derived_types_keep_their_gaps() {
    let strided = Datatype::vector(2, 1, 2, Datatype::basic(Basic::Int)).unwrap();
    for (op, wanted) in [
        (Op::Sum, [11, -1, 33, 44, -1, 66]),
        (Op::Replace, [10, -1, 30, 40, -1, 60]),
        (Op::NoOp, [1, -1, 3, 4, -1, 6]),
    ] {
        let mut out = [-1; 6];
        reduce(op, &strided, 2, &[1, 2, 3, 4, 5, 6], &[10, 20, 30, 40, 50, 60], &mut out);
        assert_eq!(out, wanted);
    }
}

#[test]
fn locations_prefer_the_lower_index_and_keep_their_padding() {
    let pair = Datatype::basic(Basic::ShortInt);
    let left = [-5i16, 0, 1, 0, 4, 0, 9, 0, 4, 0, 2, 0];
    let right = [3, 0, 7, 0, 4, 0, 8, 0, 4, 0, 3, 0];
    for (datatype, count) in [(pair.clone(), 3), (Datatype::new_contiguous(3, pair).unwrap(), 1)] {
        let mut out = [-1; 12];
        reduce(Op::Maxloc, &datatype, count, &left, &right, &mut out);
        assert_eq!(out, [3, -1, 7, 0, 4, -1, 8, 0, 4, -1, 2, 0]);
        reduce(Op::Minloc, &datatype, count, &left, &right, &mut out);
        assert_eq!(out, [-5, -1, 1, 0, 4, -1, 8, 0, 4, -1, 2, 0]);
    }
}

#[test]
fn a_nan_wins_its_location_from_either_side() {
    let (left, right) = ([f64::NAN, 5.0, 1.0, 0.0], [1.0, 0.0, f64::NAN, 6.0]);
    for op in [Op::Minloc, Op::Maxloc] {
        let mut out = [0.0; 4];
        reduce(op, Datatype::basic(Basic::TwoDoublePrecision), 2, &left, &right, &mut out);
        assert_eq!((out[0].is_nan(), out[1], out[2].is_nan(), out[3]), (true, 5.0, true, 6.0));
    }
}

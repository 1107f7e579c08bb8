//! The loops that apply a rule to arrays, compiled once for each instruction set.

/// `(left, right, out, count)`: arrays of one predefined type, at any alignment. `out` equals an
/// input or does not overlap it.
pub(super) type Loop = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// An operation on values for which every bit pattern is valid.
pub(super) trait Rule {
    type Value: Copy;
    fn combine(left: Self::Value, right: Self::Value) -> Self::Value;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Isa {
    /// SSE2 or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    #[inline]
    pub fn best() -> Isa {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                return Isa::Avx512;
            }
            if has!("avx2") {
                return Isa::Avx2;
            }
        }
        Isa::Baseline
    }

    pub fn vectorised<R: Rule>(self) -> Loop {
        match self {
            Isa::Baseline => by_aliasing::<R>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2::<R>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::<R>,
        }
    }
}

#[inline(always)]
pub(super) unsafe fn plain<R: Rule>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    let (left, right) = (left.cast::<R::Value>(), right.cast::<R::Value>());
    for i in 0..count {
        // SAFETY: the contract of `Loop`.
        unsafe {
            let value = R::combine(left.add(i).read_unaligned(), right.add(i).read_unaligned());
            out.cast::<R::Value>().add(i).write_unaligned(value);
        }
    }
}

/// The compiler guards a vector loop with an overlap test that equal pointers fail, so each way
/// of reducing in place gets a loop in which it can see that they are equal.
#[inline(always)]
unsafe fn by_aliasing<R: Rule>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the contract of `Loop`.
    unsafe {
        if left == out {
            plain::<R>(out, right, out, count)
        } else if right == out {
            plain::<R>(left, out, out, count)
        } else {
            plain::<R>(left, right, out, count)
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<R: Rule>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the contract of `Loop`.
    unsafe { by_aliasing::<R>(left, right, out, count) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512dq,avx512vl")]
unsafe fn avx512<R: Rule>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the contract of `Loop`.
    unsafe { by_aliasing::<R>(left, right, out, count) }
}

/// `MPI_MAXLOC` if `MAX`, else `MPI_MINLOC`. A NaN wins; of equal values, the lower index does.
pub(super) unsafe fn located<V: Copy + PartialOrd, I: Copy + PartialOrd, const MAX: bool>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let index_at = size_of::<V>().next_multiple_of(size_of::<I>());
    let extent = (index_at + size_of::<I>()).next_multiple_of(size_of::<V>());
    let is_nan = |value: V| value.partial_cmp(&value).is_none();
    for at in (0..count).map(|i| i * extent) {
        // SAFETY: the contract of `Loop`. Only the two fields are touched, never the padding.
        unsafe {
            let read = |pairs: *const u8| {
                let value = pairs.add(at).cast::<V>().read_unaligned();
                (value, pairs.add(at + index_at).cast::<I>().read_unaligned())
            };
            let (a, b) = (read(left), read(right));
            let order = if MAX { a.0.partial_cmp(&b.0) } else { b.0.partial_cmp(&a.0) };
            let order = order.unwrap_or_else(|| is_nan(a.0).cmp(&is_nan(b.0)));
            let (value, index) = if order.is_lt() || (order.is_eq() && b.1 < a.1) { b } else { a };
            out.add(at).cast::<V>().write_unaligned(value);
            out.add(at + index_at).cast::<I>().write_unaligned(index);
        }
    }
}

//! The predefined reduction operations.
//!
//! A result's bits depend on the operands alone, not on their place in a buffer or on the
//! instruction set. So every NaN that comes out is the same quiet NaN, and the minimum and maximum
//! are those of IEEE 754-2019: a NaN wins, and -0 is less than +0.

mod loops;
mod real;
mod rules;
#[cfg(test)]
mod tests;

use crate::address::displaced;
use crate::{Basic, Datatype, Error};
use loops::{Isa, Loop};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Max,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    Minloc,
    Maxloc,
    /// Gives the right operand.
    Replace,
    /// Gives the left operand.
    NoOp,
}

const _: () = {
    let mut index = 0;
    while index < Op::ALL.len() {
        assert!(Op::ALL[index] as usize == index);
        index += 1;
    }
};

impl Op {
    /// In the order of their numbers.
    pub const ALL: [Self; 14] = {
        use Op::*;
        [Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Minloc, Maxloc, Replace, NoOp]
    };

    pub const fn name(self) -> &'static str {
        match self {
            Op::Max => "MPI_MAX",
            Op::Min => "MPI_MIN",
            Op::Sum => "MPI_SUM",
            Op::Prod => "MPI_PROD",
            Op::Land => "MPI_LAND",
            Op::Band => "MPI_BAND",
            Op::Lor => "MPI_LOR",
            Op::Bor => "MPI_BOR",
            Op::Lxor => "MPI_LXOR",
            Op::Bxor => "MPI_BXOR",
            Op::Minloc => "MPI_MINLOC",
            Op::Maxloc => "MPI_MAXLOC",
            Op::Replace => "MPI_REPLACE",
            Op::NoOp => "MPI_NO_OP",
        }
    }
}

/// An operation, ready to run on one kind of element.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(Action);

#[derive(Clone, Copy, Debug)]
enum Action {
    Combine(Op, Basic, Loop),
    Left,
    Right,
}

impl Kernel {
    #[inline]
    pub fn new(op: Op, datatype: &Datatype) -> Result<Kernel, Error> {
        Ok(Kernel(match (op, datatype.uniform()) {
            (Op::Replace, _) => Action::Right,
            (Op::NoOp, _) => Action::Left,
            (_, Some(basic)) => match rules::select(op, basic, Isa::best()) {
                Some(combine) => Action::Combine(op, basic, combine),
                None => return Err(Error::UndefinedOp { op, basic }),
            },
            (_, None) => match datatype.predefined() {
                Some(basic) => return Err(Error::UndefinedOp { op, basic }),
                None if datatype.size() == 0 => Action::Left,
                None => return Err(Error::MixedOp { op }),
            },
        }))
    }

    /// Its operation, unless it only picks an operand.
    #[inline]
    pub fn op(self) -> Option<Op> {
        if let Action::Combine(op, ..) = self.0 { Some(op) } else { None }
    }

    /// For one-sided calls, in which MPICH takes bytes for numbers, and mpi4py relies on that.
    #[inline]
    pub fn accumulating(op: Op, datatype: &Datatype) -> Result<Kernel, Error> {
        let is_bytes = datatype.uniform() == Some(Basic::Byte);
        Self::new(op, if is_bytes { Datatype::basic(Basic::Uint8) } else { datatype })
    }

    /// `out[i] = left[i] op right[i]` for `count` items. Gaps in `out` are not touched.
    ///
    /// # Safety
    /// `datatype` must be made of the same predefined type as the one given to [`new`](Self::new).
    /// All three are bases of buffers of `count` such items, `out` a writable one that either
    /// equals an input or does not overlap it.
    #[inline]
    pub unsafe fn apply(
        &self,
        datatype: &Datatype,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        count: usize,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.0 {
                Action::Combine(_, basic, combine) if datatype.predefined() == Some(basic) => {
                    combine(left, right, out, count)
                }
                Action::Combine(_, basic, combine) => {
                    combine_derived(basic, combine, datatype, left, right, out, count)
                }
                Action::Left => keep(datatype, left, out, count),
                Action::Right => keep(datatype, right, out, count),
            }
        }
    }
}

unsafe fn keep(datatype: &Datatype, kept: *const u8, out: *mut u8, count: usize) {
    if kept != out {
        // SAFETY: the contract of `apply`.
        unsafe { crate::copy(kept, datatype, count, out, datatype, count) };
    }
}

unsafe fn combine_derived(
    basic: Basic,
    combine: Loop,
    datatype: &Datatype,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let combine_at = |at, count| {
        // SAFETY: the contract of `apply`; `count` elements of the type map start at `at`.
        unsafe { combine(displaced(left, at), displaced(right, at), displaced(out, at), count) }
    };
    let element = Datatype::basic(basic);
    let (size, bytes) = (element.size(), datatype.size() * count);
    if element.extent() == size as isize {
        return datatype.runs(0, bytes, |at, len| combine_at(at, len / size));
    }
    // Pairs with padding do not line up with runs: take each where its first byte is.
    let mut next = 0;
    datatype.runs(0, bytes, |at, len| {
        while next < len {
            combine_at(at.wrapping_add_unsigned(next), 1);
            next += size;
        }
        next -= len;
    });
}

//! Why a constructor or a reduction was refused.

use crate::{Basic, MAX_DEPTH, Op};
use std::fmt;

/// Arguments go by their names in the standard.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{argument}{} is {value}, but must not be negative", Subscript(*.index))]
    Negative { argument: &'static str, index: Option<usize>, value: i64 },
    #[error("{argument}{} is {value}, but must be from {min} to {max}", Subscript(*.index))]
    OutOfRange { argument: &'static str, index: Option<usize>, value: i64, min: i64, max: i64 },
    #[error("{argument} has {found} entries, but must have {expected}")]
    Length { argument: &'static str, found: usize, expected: usize },
    #[error("the product of array_of_psizes is not size, which is {size}")]
    ProcessGrid { size: i64 },
    #[error("the size or the bounds of the new datatype do not fit in 64 bits")]
    Overflow,
    #[error("the new datatype nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("p and r are both MPI_UNDEFINED")]
    NoPrecisionOrRange,
    #[error("size is {size}, but no predefined datatype of that class has that size")]
    NoSuchSize { size: i64 },
    #[error("{} is not defined on {}", .op.name(), .basic.name())]
    UndefinedOp { op: Op, basic: Basic },
    #[error("{} needs a datatype that is made of one predefined datatype", .op.name())]
    MixedOp { op: Op },
}

struct Subscript(Option<usize>);

impl fmt::Display for Subscript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

pub(crate) fn non_negative(
    argument: &'static str,
    index: Option<usize>,
    value: i64,
) -> Result<usize, Error> {
    usize::try_from(value).map_err(|_| Error::Negative { argument, index, value })
}

pub(crate) fn within(
    argument: &'static str,
    index: Option<usize>,
    value: i64,
    min: i64,
    max: i64,
) -> Result<i64, Error> {
    if (min..=max).contains(&value) {
        Ok(value)
    } else {
        Err(Error::OutOfRange { argument, index, value, min, max })
    }
}

pub(crate) fn has_length<T>(
    argument: &'static str,
    array: &[T],
    expected: usize,
) -> Result<(), Error> {
    let found = array.len();
    if found == expected { Ok(()) } else { Err(Error::Length { argument, found, expected }) }
}

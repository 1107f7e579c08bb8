//! Where statuses go.

use std::ffi::c_int;

use muster_engine::{Outcome, Source, Status};

use crate::abi::*;
use crate::arg::{Arg, ArrayMut, Out};
use crate::error::Result;

impl From<Status> for MPI_Status {
    #[inline]
    fn from(status: Status) -> Self {
        let source = match status.source {
            Source::Rank(rank) => rank as c_int,
            Source::Any => MPI_ANY_SOURCE,
            Source::Null => MPI_PROC_NULL,
        };
        let tag = status.tag.unwrap_or(MPI_ANY_TAG);
        let mut result = Self { MPI_SOURCE: source, MPI_TAG: tag, ..Self::default() };
        result.set_hidden(status.bytes, status.cancelled);
        result
    }
}

/// Where a status goes, unless the program ignores it.
#[derive(Clone, Copy)]
pub struct StatusOut(Option<Out<MPI_Status>>);

impl StatusOut {
    #[inline(always)]
    pub fn new(status: Arg<*mut MPI_Status>) -> Result<Self> {
        Ok(StatusesOut::new(status, 1)?.at(0))
    }

    /// Leaves `MPI_ERROR` alone, as the standard demands of calls that complete one request.
    #[inline(always)]
    pub fn set(self, status: impl Into<MPI_Status>) {
        if let Some(out) = self.0 {
            out.set(MPI_Status { MPI_ERROR: out.get().get().MPI_ERROR, ..status.into() });
        }
    }

    #[inline(always)]
    pub fn set_error(self, code: c_int) {
        if let Some(out) = self.0 {
            out.set(MPI_Status { MPI_ERROR: code, ..out.get().get() });
        }
    }

    /// The status of a null or inactive request.
    #[inline]
    pub fn set_empty(self) {
        self.set(Status::EMPTY);
        self.set_error(MPI_SUCCESS);
    }

    #[inline(always)]
    pub fn report(self, outcome: Outcome) -> Result {
        self.set(outcome.status);
        outcome.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }
}

/// An array of statuses, unless the program ignores them.
#[derive(Clone, Copy)]
pub struct StatusesOut(Option<ArrayMut<MPI_Status>>);

impl StatusesOut {
    #[inline(always)]
    pub fn new(statuses: Arg<*mut MPI_Status>, len: usize) -> Result<Self> {
        let ignored = statuses.get().addr() == MPI_STATUSES_IGNORE;
        Ok(Self(if ignored { None } else { Some(statuses.array(len)?) }))
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> StatusOut {
        StatusOut(self.0.map(|array| array.at(index)))
    }
}

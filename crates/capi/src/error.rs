//! An error on its way to an error handler.

use std::ffi::c_int;
use std::sync::Arc;

use muster_engine::{Comm, Failure};

use crate::abi::*;
use crate::object::errhandler::Handler;
use crate::object::file;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Boxed, so that a `Result` travels in a register.
pub struct Error(pub Box<Detail>);

pub struct Detail {
    pub class: c_int,
    pub message: String,
    /// The code to return as it is, rather than a new one that carries the message.
    pub code: Option<c_int>,
    /// Whose handler hears of it, if the call's arguments do not say.
    pub comm: Option<Arc<Comm>>,
    /// Likewise, and it goes first.
    pub file: Option<(MPI_File, Handler)>,
}

impl Error {
    #[cold]
    pub fn new(class: c_int, message: std::fmt::Arguments<'_>) -> Self {
        Self(Box::new(Detail {
            class,
            message: message.to_string(),
            code: None,
            comm: None,
            file: None,
        }))
    }

    /// Makes the call return exactly `code`.
    pub fn with_code(mut self, code: c_int) -> Self {
        self.0.code = Some(code);
        self
    }

    pub fn on(mut self, comm: &Arc<Comm>) -> Self {
        self.0.comm = Some(Arc::clone(comm));
        self
    }

    pub fn on_file(mut self, file: &file::Object) -> Self {
        self.0.file = Some((file.handle, file.handler()));
        self
    }

    /// Says which argument it is about.
    pub fn about(mut self, argument: impl std::fmt::Display) -> Self {
        self.0.message = format!("{argument}: {}", self.0.message);
        self
    }
}

/// An [`Error`] of a class, with a formatted message.
macro_rules! error {
    ($class:expr, $($message:tt)+) => {
        $crate::error::Error::new($class, format_args!($($message)+))
    };
}

/// Runs a closure away from the hot path, which then need not put what it captures in memory.
#[cold]
#[inline(never)]
pub fn aside(make: impl FnOnce() -> Error) -> Error {
    make()
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $class:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::aside(move || $crate::error::error!($class, $($message)+)));
        }
    };
}

pub(crate) use {ensure, error};

impl From<muster_engine::Error> for Error {
    #[cold]
    fn from(cause: muster_engine::Error) -> Self {
        use muster_engine::Error::*;
        let class = match cause {
            Truncated { .. } | CollectiveTruncated { .. } => MPI_ERR_TRUNCATE,
            Mismatch { is_truncation: true, .. } => MPI_ERR_TRUNCATE,
            Mismatch { .. } => MPI_ERR_NOT_SAME,
            WrongType { .. } => MPI_ERR_TYPE,
            ProcFailed(_) | LeaderFailed => MPIX_ERR_PROC_FAILED,
            ProcFailedPending(_) => MPIX_ERR_PROC_FAILED_PENDING,
            Revoked => MPIX_ERR_REVOKED,
            Unconnected(_) => MPI_ERR_OTHER,
            GroupsOverlap(_) => MPI_ERR_COMM,
            RankOutOfRange { .. } | RankRepeated(_) => MPI_ERR_RANK,
            NoBufferSpace { .. } => MPI_ERR_BUFFER,
            NoMemory(_) | TooManyRequests => MPI_ERR_NO_MEM,
            UnknownRequest | UnknownMessage => MPI_ERR_REQUEST,
        };
        error!(class, "{cause}")
    }
}

impl From<Box<Failure>> for Error {
    #[cold]
    fn from(failure: Box<Failure>) -> Self {
        Self::from(failure.error).on(&failure.comm)
    }
}

impl From<muster_datatype::Error> for Error {
    #[cold]
    fn from(cause: muster_datatype::Error) -> Self {
        use muster_datatype::Error::*;
        let class = match cause {
            Negative { argument: "count", .. } | Overflow => MPI_ERR_COUNT,
            UndefinedOp { .. } | MixedOp { .. } => MPI_ERR_OP,
            TooDeep => MPI_ERR_TYPE,
            _ => MPI_ERR_ARG,
        };
        error!(class, "{cause}")
    }
}

//! Why a call failed.

use std::io::ErrorKind;

use muster_engine::{Process, rma};

/// The result of a call.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each text says what went wrong, with its ranks, sizes or path.
///
/// The first three are how deaths show in a [fault-tolerant](crate::Job::fault_tolerant) job.
/// A collective call that fails may have succeeded at other ranks, and leaves any values in its
/// output buffer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A process that the call depends on has died.
    #[error("{} has died", describe(*.world_rank))]
    ProcFailed {
        /// Its rank in this process's world, if it has one and that is known. For its rank in a
        /// communicator, see [`Comm::failed`](crate::Comm::failed).
        world_rank: Option<usize>,
    },
    /// A process has died that a receive from [`Any`](crate::Any) may be waiting for. The request
    /// is still posted, and waits again after [`Comm::ack_failed`](crate::Comm::ack_failed).
    #[error("{} has died, and the wildcard receive is still posted", describe(*.world_rank))]
    ProcFailedPending {
        /// As in [`Self::ProcFailed`].
        world_rank: Option<usize>,
    },
    /// A member has [revoked](crate::Comm::revoke) the communicator.
    #[error("the communicator is revoked")]
    Revoked,
    /// The request was [cancelled](crate::Request::cancel).
    #[error("the request was cancelled")]
    Cancelled,
    /// A message was longer than its buffer.
    #[error("{0}")]
    Truncated(String),
    /// A message does not hold what it was received as, or a value cannot be encoded.
    #[error("{0}")]
    WrongType(String),
    /// Ranks have given a collective different roots, lengths or operations, or have called
    /// different ones.
    #[error("{0}")]
    Mismatch(String),
    /// An argument is wrong, or the call does not suit the state of its object.
    #[error("{0}")]
    Argument(String),
    /// A call on a file has failed. All ranks of a collective one get the same kind.
    #[error("{message}")]
    Io {
        /// The cause, as the standard library sorts them.
        kind: ErrorKind,
        /// With the rank that met it.
        message: String,
    },
    /// Processes could not be started.
    #[error("{0}")]
    Spawn(String),
    /// There is not enough memory.
    #[error("{0}")]
    NoMemory(String),
    /// The closure of [`run`](crate::run) has returned, so this process has left its job.
    #[error("this process has left its job")]
    Finalized,
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

fn describe(world_rank: Option<usize>) -> String {
    world_rank.map_or("a process".into(), |rank| format!("world rank {rank}"))
}

fn world_rank(process: Process) -> Option<usize> {
    (!process.is_foreign()).then(|| process.index())
}

/// Builds an error away from the hot path.
#[cold]
#[inline(never)]
pub(crate) fn aside(make: impl FnOnce() -> Error) -> Error {
    make()
}

/// Returns an error that holds a text, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        if !$condition {
            let make = move || $crate::Error::$variant(format!($($message)+));
            return Err($crate::error::aside(make));
        }
    };
}

pub(crate) use ensure;

#[doc(hidden)]
impl From<muster_engine::Error> for Error {
    #[cold]
    fn from(cause: muster_engine::Error) -> Self {
        use muster_engine::Error::*;
        let text = cause.to_string();
        match cause {
            ProcFailed(dead) => Self::ProcFailed { world_rank: world_rank(dead) },
            ProcFailedPending(dead) => Self::ProcFailedPending { world_rank: world_rank(dead) },
            LeaderFailed => Self::ProcFailed { world_rank: None },
            Revoked => Self::Revoked,
            Truncated { .. } | CollectiveTruncated { .. } => Self::Truncated(text),
            Mismatch { .. } => Self::Mismatch(text),
            WrongType { .. } => Self::WrongType(text),
            GroupsOverlap(_) | RankOutOfRange { .. } | RankRepeated(_) => Self::Argument(text),
            NoMemory(_) | TooManyRequests => Self::NoMemory(text),
            _ => Self::Other(text),
        }
    }
}

#[doc(hidden)]
impl From<rma::Error> for Error {
    #[cold]
    fn from(cause: rma::Error) -> Self {
        use rma::Error::*;
        let text = cause.to_string();
        match cause {
            Engine(cause) => cause.into(),
            Abandoned => Self::ProcFailed { world_rank: None },
            NoMemory { .. } | TargetOutOfMemory(_) => Self::NoMemory(text),
            NotShared(_) => Self::Other(text),
            _ => Self::Argument(text),
        }
    }
}

#[doc(hidden)]
impl From<muster_io::Error> for Error {
    #[cold]
    fn from(cause: muster_io::Error) -> Self {
        use muster_io::Class::*;
        let (class, message) = (cause.class(), cause.to_string());
        let kind = match class {
            ProcFailed if let muster_io::Error::Engine(cause) = cause => return cause.into(),
            ProcFailed => return Self::ProcFailed { world_rank: None },
            Revoked => return Self::Revoked,
            NoMem => return Self::NoMemory(message),
            Arg | Count | Type | Buffer | Info | Amode | NotSame => {
                return Self::Argument(message);
            }
            UnsupportedOperation | UnsupportedDatarep => ErrorKind::Unsupported,
            BadFile => ErrorKind::InvalidFilename,
            NoSuchFile => ErrorKind::NotFound,
            FileExists => ErrorKind::AlreadyExists,
            FileInUse => ErrorKind::ResourceBusy,
            Access | ReadOnly => ErrorKind::PermissionDenied,
            NoSpace => ErrorKind::StorageFull,
            Quota => ErrorKind::QuotaExceeded,
            Conversion | Io => ErrorKind::Other,
        };
        Self::Io { kind, message }
    }
}

#[doc(hidden)]
impl From<muster_runtime::Error> for Error {
    #[cold]
    fn from(cause: muster_runtime::Error) -> Self {
        use muster_runtime::Class;
        let text = cause.to_string();
        match (cause.class(), cause) {
            (_, muster_runtime::Error::Engine(cause)) => cause.into(),
            (Class::Arg | Class::Info | Class::InfoValue, _) => Self::Argument(text),
            (Class::Spawn, _) => Self::Spawn(text),
            _ => Self::Other(text),
        }
    }
}

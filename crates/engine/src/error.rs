//! Why an operation failed.

use std::sync::Arc;

use crate::{Comm, MAX_REQUESTS, Process};

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "a message of {size} bytes from rank {rank} with tag {tag} does not fit the buffer of \
         {capacity} bytes"
    )]
    Truncated { rank: u32, tag: i32, size: usize, capacity: usize },
    #[error(
        "a message of {size} bytes from rank {rank} with tag {tag} ends inside an element of the \
         receive's datatype"
    )]
    WrongType { rank: u32, tag: i32, size: usize },
    #[error("rank {rank} gave {size} bytes to a collective where this rank expects {capacity}")]
    CollectiveTruncated { rank: u32, size: usize, capacity: usize },
    /// Ranks have given a collective different arguments, or have called different ones.
    #[error("{text}")]
    Mismatch { text: String, is_truncation: bool },
    #[error("{} has died", describe(*.0))]
    ProcFailed(Process),
    #[error("{} has died, and the wildcard receive is still posted", describe(*.0))]
    ProcFailedPending(Process),
    #[error("the communicator is revoked")]
    Revoked,
    #[error("the leaders of the two groups could not reach each other")]
    LeaderFailed,
    #[error("cannot connect the two groups: {0}")]
    Unconnected(String),
    #[error("the two groups of an intercommunicator both hold {}", describe(*.0))]
    GroupsOverlap(Process),
    #[error("rank {rank} is outside a group of {size}")]
    RankOutOfRange { rank: i64, size: usize },
    #[error("rank {0} is listed twice")]
    RankRepeated(usize),
    #[error("a buffered send needs {needed} bytes, and {free} of the {attached} attached are free")]
    NoBufferSpace { needed: usize, free: usize, attached: usize },
    #[error("cannot allocate {0} bytes of working memory")]
    NoMemory(usize),
    #[error("more than {MAX_REQUESTS} requests are outstanding")]
    TooManyRequests,
    #[error("the request has already been completed or freed, or never existed")]
    UnknownRequest,
    #[error("the message has already been received, or never existed")]
    UnknownMessage,
}

fn describe(process: Process) -> String {
    if process.is_foreign() { process.to_string() } else { format!("world {process}") }
}

/// The error of a request, with the communicator whose error handler it concerns.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Error,
    pub comm: Arc<Comm>,
}

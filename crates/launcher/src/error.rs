//! Why a job could not start.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use crate::protocol::Report;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no program to run; see mpiexec --help")]
    NoProgram,
    #[error("unknown flag {0}; see mpiexec --help")]
    UnknownFlag(String),
    #[error("{0} needs a value")]
    MissingValue(String),
    #[error("{flag} {value:?} is not valid: expected {expected}")]
    BadValue { flag: String, value: String, expected: String },
    #[error("{flag} is not supported: {reason}")]
    Unsupported { flag: String, reason: &'static str },
    #[error("{0}")]
    Syntax(String),
    #[error("{}:{line}: {cause}", path.display())]
    InFile { path: PathBuf, line: usize, cause: Box<Error> },
    #[error("cannot run {what}: that takes {needed} open files, and `ulimit -Hn` is {limit}")]
    TooFewFiles { what: String, needed: usize, limit: u64 },
    #[error("cannot run {ranks} ranks: {limit}")]
    TooManyRanks { ranks: usize, limit: String },
    #[error("cannot run {}: {cause}", program.display())]
    Program { program: OsString, cause: io::Error },
    #[error(
        "rank {rank} uses shared memory alone while other ranks need a network; give all ranks \
         the same MUSTER_TRANSPORT"
    )]
    MixedTransports { rank: u32 },
    #[error(transparent)]
    Settings(#[from] muster_bootstrap::SettingsError),
    #[error("cannot {action}: {cause}")]
    System { action: String, cause: io::Error },
}

impl Error {
    pub fn system<E: Into<io::Error>>(action: impl ToString) -> impl FnOnce(E) -> Self {
        move |cause| Self::System { action: action.to_string(), cause: cause.into() }
    }

    pub fn bad_value(flag: &str, value: &str, expected: &str) -> Self {
        Self::BadValue { flag: flag.into(), value: value.into(), expected: expected.into() }
    }

    /// The statuses are a shell's.
    pub fn status(&self) -> u8 {
        match self {
            Self::Program { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Self::Program { .. } => 126,
            Self::System { .. } => 1,
            _ => 2,
        }
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self::Error { status: error.status(), text: error.to_string() }
    }
}

/// Reads a count of at least 1 that was given as `flag`.
pub fn positive(flag: &str, value: &str) -> Result<usize, Error> {
    let count = value.trim().parse::<i32>().ok().and_then(|n| usize::try_from(n).ok());
    count
        .filter(|&n| n > 0)
        .ok_or_else(|| Error::bad_value(flag, value, "a whole number from 1 to 2147483647"))
}

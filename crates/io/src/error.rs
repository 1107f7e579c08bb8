//! Why a call on a file failed.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($class:ident)+) => {
        /// The standard's error classes. Of several in one collective call, the first is reported.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class { $($class),+ }

        impl Class {
            pub const ALL: &[Self] = &[$(Self::$class),+];
        }
    };
}

classes! {
    ProcFailed Arg Count Type Buffer Info Amode NotSame UnsupportedOperation UnsupportedDatarep
    Conversion BadFile NoSuchFile FileExists FileInUse Access ReadOnly NoSpace Quota NoMem Io
    Revoked
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The path comes last, since an error string has a limit.
    #[error("rank {rank}: {cause}, {doing} {}", path.display())]
    System { rank: usize, cause: Arc<io::Error>, doing: String, path: PathBuf },
    /// The call's arguments are wrong, or do not suit the file.
    #[error("{message}")]
    Refused { class: Class, message: String },
    /// What another rank of a collective call has met.
    #[error("{message}")]
    Elsewhere { class: Class, message: String },
    #[error(transparent)]
    Engine(#[from] muster_engine::Error),
}

impl Error {
    pub fn refused(class: Class, message: impl Into<String>) -> Self {
        Self::Refused { class, message: message.into() }
    }

    pub fn class(&self) -> Class {
        use muster_engine::Error::*;
        match self {
            Self::Refused { class, .. } | Self::Elsewhere { class, .. } => *class,
            Self::Engine(ProcFailed(_) | ProcFailedPending(_)) => Class::ProcFailed,
            Self::Engine(Revoked) => Class::Revoked,
            Self::Engine(NoMemory(_) | TooManyRequests) => Class::NoMem,
            Self::Engine(_) => Class::Io,
            Self::System { cause, .. } if cause.raw_os_error() == Some(libc::ELOOP) => {
                Class::BadFile
            }
            Self::System { cause, .. } => match cause.kind() {
                ErrorKind::NotFound => Class::NoSuchFile,
                ErrorKind::AlreadyExists => Class::FileExists,
                ErrorKind::PermissionDenied => Class::Access,
                ErrorKind::ReadOnlyFilesystem => Class::ReadOnly,
                ErrorKind::StorageFull => Class::NoSpace,
                ErrorKind::QuotaExceeded => Class::Quota,
                ErrorKind::OutOfMemory => Class::NoMem,
                ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Class::FileInUse,
                ErrorKind::InvalidFilename | ErrorKind::IsADirectory | ErrorKind::NotADirectory => {
                    Class::BadFile
                }
                _ => Class::Io,
            },
        }
    }
}

/// Returns [`Error::Refused`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::refused($crate::Class::$class, format!($($message)+)));
        }
    };
}

pub(crate) use require;

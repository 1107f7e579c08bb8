//! Why a process could not start, spawn or meet another job.

use muster_bootstrap::{ConnectError, JoinError};

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The standard's error classes. A root tells its group of one by its number here, which is the
/// same in every language and ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Other,
    Arg,
    Info,
    InfoValue,
    Port,
    Spawn,
}

impl Class {
    pub const ALL: [Self; 6] =
        [Self::Other, Self::Arg, Self::Info, Self::InfoValue, Self::Port, Self::Spawn];
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Engine(#[from] muster_engine::Error),
    /// Here, or at the root of a collective call.
    #[error("{message}")]
    Failed { class: Class, message: String },
}

impl Error {
    pub fn class(&self) -> Class {
        match self {
            Self::Failed { class, .. } => *class,
            _ => Class::Other,
        }
    }
}

/// An [`Error::Failed`] of a class, with a formatted message.
macro_rules! failed {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::Failed { class: $crate::Class::$class, message: format!($($message)+) }
    };
}

pub(crate) use failed;

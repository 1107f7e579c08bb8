//! Why a call on a window failed.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] crate::Error),
    #[error("{0}")]
    Sync(&'static str),
    #[error("no epoch gives access to rank {0}")]
    NoEpoch(usize),
    #[error("the data would lie at bytes {start}..{end} of rank {rank}'s window, which has {size}")]
    Range { rank: usize, start: i128, end: i128, size: usize },
    #[error("an operation named memory that rank {0} has not attached to the window")]
    Detached(usize),
    #[error("{size} bytes do not fit the {capacity} that are described for them")]
    Truncated { size: usize, capacity: usize },
    #[error("the origin's {size} bytes are no whole number of the target's {name}")]
    Fraction { size: usize, name: &'static str },
    #[error("rank {0} of the group is no member of the window")]
    Outsider(usize),
    #[error("the window is not dynamic")]
    NotDynamic,
    #[error("the memory overlaps that which is attached at {0:#x}")]
    Overlap(usize),
    #[error("rank {rank} cannot allocate {size} bytes for the window")]
    NoMemory { rank: usize, size: u128 },
    #[error("rank {0} has no working memory for an operation")]
    TargetOutOfMemory(usize),
    #[error("the ranks cannot share memory: {0}")]
    NotShared(String),
    #[error("a member of the window has died")]
    Abandoned,
}

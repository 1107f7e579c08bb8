//! The messages on a window's communicator.
//!
//! A request is a [`Head`], then the target datatype's layout and the origin's data. Each of the
//! two that does not fit [`ROOM`] follows as a message of its own. A target serves one origin's
//! requests in order, so its replies need no numbers.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Tags of requests, of their parts, and of what comes back.
pub const REQUEST: i32 = 0;
pub const PART: i32 = 1;
pub const REPLY: i32 = 2;
/// The answer to [`LOCK`], which may come out of turn.
pub const GRANT: i32 = 3;

/// Tags of signals.
pub const POSTED: i32 = 0;
pub const COMPLETED: i32 = 1;
pub const PASSED_ON: i32 = 2;

pub fn is_grant(tag: i32) -> bool {
    tag == GRANT
}

/// The call that sends a signal.
pub fn sender_of_signal(tag: i32) -> &'static str {
    match tag {
        POSTED => "MPI_Win_post",
        COMPLETED => "MPI_Win_complete",
        _ => "the making of the window",
    }
}

/// Kinds of request. Those from [`GET`] on have a reply.
pub const PUT: u8 = 0;
pub const ACCUMULATE: u8 = 1;
pub const STOP: u8 = 2;
pub const GET: u8 = 3;
pub const GET_ACCUMULATE: u8 = 4;
/// The data is the new value and then the expected one.
pub const COMPARE_AND_SWAP: u8 = 5;
/// These are answered with a word.
pub const FLUSH: u8 = 6;
pub const LOCK: u8 = 7;
pub const UNLOCK: u8 = 8;

/// Answers. A flush or an unlock reports the first mishap since the last.
pub const DONE: u64 = 0;
pub const DETACHED: u64 = 1;
pub const NO_MEMORY: u64 = 2;
pub const DENIED: u64 = 3;

pub const HEAD: usize = size_of::<Head>();
pub const ROOM: usize = 4096;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    pub address: u64,
    pub count: u64,
    pub data_len: u64,
    /// With no layout, the items are of the type `basic`.
    pub layout_words: u32,
    pub kind: u8,
    pub op: u8,
    pub basic: u8,
    pub is_exclusive: u8,
}

impl Head {
    pub fn of(kind: u8) -> Self {
        Self { kind, ..Self::default() }
    }

    /// The bytes of layout and of data that are in the request itself, unless they follow it.
    pub fn inline(&self) -> (Option<usize>, Option<usize>) {
        let layout = Some(self.layout_words as usize * size_of::<u64>()).filter(|&len| len <= ROOM);
        (layout, Some(self.data_len as usize).filter(|&len| len <= ROOM - layout.unwrap_or(0)))
    }
}

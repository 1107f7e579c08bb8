//! What a rank and the launcher say to each other on their second socket: one packet each, in
//! postcard's format. A change here must raise the versions of both of the launcher's protocols.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Blockage, Portrait, Ranks};

/// Linux's default send buffer takes no more.
pub const MAX_PACKET: usize = 208 << 10;

/// Asks these ranks for their portraits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub serial: u32,
    pub ranks: Ranks,
    /// A stack can take seconds, where there is much debug information to read.
    pub wants_stacks: bool,
}

pub type Answer = Result<Box<Portrait>, Absence>;

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// It takes questions from now on.
    Ready,
    Blocked(Option<Blockage>),
    Answer(u32, Answer),
    /// Encoded [`Record`]s.
    Trace(Vec<u8>),
    /// It replaces the last one of the same world.
    Tally(Tally),
}

/// Why a rank gives no portrait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Absence {
    BeforeInit,
    InInit,
    AfterFinalize,
    Ended,
    NoThread,
    Silent,
}

/// Where a rank's time has gone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub world: u64,
    /// Since `MPI_Init`.
    pub elapsed: Duration,
    /// Each call's name, count and time.
    pub calls: Vec<(String, u64, Duration)>,
    /// The world ranks whose frames have ended the most waiting.
    pub waits: Vec<(u32, Duration)>,
}

/// An event of a trace. Times are nanoseconds since 1970, and threads have the kernel's ids.
#[derive(Debug, Serialize, Deserialize)]
pub enum Record<'a> {
    Enter { time: u64, thread: u32, call: &'a str, on: &'a str },
    Leave { time: u64, thread: u32 },
    Send { time: u64, thread: u32, message: Passage<'a> },
    Receive { time: u64, thread: u32, message: Passage<'a> },
}

/// A message at one of its ends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Passage<'a> {
    /// The world rank of the other end.
    pub peer: u32,
    /// Which of the frames between the two began it.
    pub serial: u32,
    pub tag: i32,
    pub bytes: usize,
    pub on: &'a str,
}

/// The size of the file in which a rank gathers records, so that its daemon finds the last ones
/// however it ends. It begins with a [`TraceMark`].
pub const TRACE_BYTES: usize = 64 << 10;

/// How many batches the rank has sent, and the bytes of the next. One store changes both.
#[derive(Clone, Copy, Default)]
pub struct TraceMark {
    pub batches: u32,
    pub len: u32,
}

impl TraceMark {
    pub const BYTES: usize = size_of::<u64>();

    pub fn encode(self) -> u64 {
        u64::from(self.batches) << 32 | u64::from(self.len)
    }

    pub fn decode(word: u64) -> Self {
        Self { batches: (word >> 32) as u32, len: word as u32 }
    }
}

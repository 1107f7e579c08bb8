//! How the poller names each of a rank's descriptors.

use crate::Process;
use crate::net::poller::TIMER;

/// What a descriptor is for.
#[derive(Clone, Copy)]
pub enum Token {
    Link(Process),
    Dial(Process),
    Caller(u32),
    Door,
    Timer,
}

impl Token {
    pub fn encode(self) -> u64 {
        match self {
            Self::Link(peer) => peer.0.into(),
            Self::Dial(peer) => 1 << 32 | u64::from(peer.0),
            Self::Caller(number) => 2 << 32 | u64::from(number),
            Self::Door => 3 << 32,
            Self::Timer => TIMER,
        }
    }

    pub fn decode(word: u64) -> Self {
        match word >> 32 {
            0 => Self::Link(Process(word as u32)),
            1 => Self::Dial(Process(word as u32)),
            2 => Self::Caller(word as u32),
            3 => Self::Door,
            _ => Self::Timer,
        }
    }
}

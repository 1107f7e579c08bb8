//! What a rank and its host's warden say to each other. The warden's own rank is one of them.

use crate::wire::{Message, first_word};

/// From a rank.
#[derive(Debug, PartialEq, Eq)]
pub enum Note {
    /// Comes with the rank's lifeline.
    Hello {
        token: String,
        rank: usize,
    },
    /// From the warden's rank: every rank of the job has said hello to its warden.
    Met,
    /// Whether this rank will give a card.
    Network(bool),
    /// From the warden's rank, with the descriptor of the host's directory.
    Directory,
    End(Ending, String),
}

/// From the warden.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// Comes with the warden's lifeline and the shared segment.
    Welcome(Host),
    /// Comes with the descriptor of the host's directory.
    Directory,
    End(Ending),
}

/// A rank's place on its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// The warden's world rank.
    pub warden: usize,
    pub local_rank: usize,
    pub local_size: usize,
    pub usable_cpus: usize,
    /// Of all the host's ranks.
    pub ancestor: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub status: u8,
    /// Every rank exits with the status, which the launcher's own abort would lose.
    pub by_exit: bool,
}

impl Ending {
    pub const FAILURE: Self = Self { status: 1, by_exit: false };

    fn encode(self) -> String {
        format!("end {} {}", self.status, self.by_exit)
    }

    fn decode(text: &str) -> Option<(Self, &str)> {
        let (status, rest) = first_word(text);
        let (by_exit, rest) = first_word(rest);
        Some((Self { status: status.parse().ok()?, by_exit: by_exit.parse().ok()? }, rest))
    }
}

impl Message for Note {
    fn encode(&self) -> String {
        match self {
            Self::Hello { token, rank } => format!("hello {token} {rank}"),
            Self::Met => "met".to_owned(),
            Self::Network(is_needed) => format!("network {is_needed}"),
            Self::Directory => "directory".to_owned(),
            Self::End(ending, line) => format!("{} {line}", ending.encode()),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        Some(match first_word(text) {
            ("hello", rest) => {
                let (token, rank) = first_word(rest);
                Self::Hello { token: token.to_owned(), rank: rank.parse().ok()? }
            }
            ("met", _) => Self::Met,
            ("network", rest) => Self::Network(rest.parse().ok()?),
            ("directory", _) => Self::Directory,
            ("end", rest) => {
                Ending::decode(rest).map(|(it, line)| Self::End(it, line.to_owned()))?
            }
            _ => return None,
        })
    }
}

impl Message for Answer {
    fn encode(&self) -> String {
        match self {
            Self::Welcome(Host { warden, local_rank, local_size, usable_cpus, ancestor }) => {
                let ancestor = ancestor.unwrap_or(0);
                format!("welcome {warden} {local_rank} {local_size} {usable_cpus} {ancestor}")
            }
            Self::Directory => "directory".to_owned(),
            Self::End(ending) => ending.encode(),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let (verb, rest) = first_word(text);
        let mut words = rest.split(' ');
        let mut number = || words.next()?.parse::<usize>().ok();
        Some(match verb {
            "welcome" => Self::Welcome(Host {
                warden: number()?,
                local_rank: number()?,
                local_size: number()?,
                usable_cpus: number()?,
                ancestor: u32::try_from(number()?).ok().filter(|&pid| pid != 0),
            }),
            "directory" => Self::Directory,
            "end" => Self::End(Ending::decode(rest)?.0),
            _ => return None,
        })
    }
}

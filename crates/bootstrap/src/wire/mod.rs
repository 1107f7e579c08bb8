//! What a rank and its node daemon say to each other.
//!
//! Each message is one packet of text on an abstract `SOCK_SEQPACKET` socket. A wrapper may close
//! every descriptor, so the rank learns the socket's name from [`JOB_VARIABLE`]. That variable's
//! form, the first two words of `join`, and `refused` must never change: they let any two
//! releases tell the user that they differ.

mod channel;

use std::{fmt, io};

pub use channel::{Channel, is_own_user, listen, peer_credentials};
pub(crate) use channel::{socket, socket_pair};
use muster_transport::MAX_CARD;
use muster_transport::abroad::Address;

use crate::InitialErrhandler;
use crate::names::NameCall;
use crate::spawn::Ending;

/// Raised with any change to these messages or to the layout of the shared segment.
pub const VERSION: u32 = 9;

/// Holds an [`Invitation`].
pub const JOB_VARIABLE: &str = "MUSTER_JOB";

/// Where a rank's daemon listens, and what to tell it.
#[derive(Debug, PartialEq, Eq)]
pub struct Invitation {
    pub socket: String,
    /// Secret, unlike the socket's name, which every user can list.
    pub token: String,
    pub rank: usize,
}

impl Invitation {
    pub fn parse(text: &str) -> Option<Self> {
        let [socket, token, rank] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        Some(Self { socket: socket.to_owned(), token: token.to_owned(), rank: rank.parse().ok()? })
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.socket, self.token, self.rank)
    }
}

/// From a rank to the daemon, or from the `mpiexec` of a job that one has spawned.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Join {
        token: String,
        rank: usize,
    },
    /// A `join` from a release that speaks another version.
    JoinOtherVersion(u32),
    /// How others reach this rank. The answer is [`Reply::Directory`].
    Card(Vec<u8>),
    /// This rank will give no card.
    NoCard,
    /// This world rank cannot be reached.
    Suspect {
        rank: usize,
        reason: String,
    },
    /// Comes with the socket on which the root will tell an `mpiexec` to start so many ranks.
    Spawn(usize),
    /// Comes with a socket for the answer, which is [`Reply::Port`].
    Name(NameCall),
    /// The last word of a spawned job.
    Ended(Ending),
    Finalize,
    Abort {
        code: i32,
        message: String,
    },
}

/// The daemon's answers.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// Comes with the shared segment, the lifeline pipe, and the descriptors of an
    /// [`Oversight`](crate::Oversight).
    Welcome(Welcome),
    /// The caller is a child of the process that holds the rank.
    Singleton,
    /// Comes with the descriptor of the host's directory.
    Directory,
    /// Empty for none.
    Port(Vec<u8>),
    Refused(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Welcome {
    pub size: usize,
    pub local_rank: usize,
    pub local_size: usize,
    pub appnum: usize,
    pub universe_size: usize,
    pub usable_cpus: usize,
    pub initial_errhandler: InitialErrhandler,
    pub fault_tolerant: bool,
    pub verbose: bool,
    pub trace: bool,
    pub profile: bool,
    pub secret: Secret,
    /// See [`crate::Membership::fate`].
    pub fate: u64,
    /// Where the root of the spawn that made this world waits for it.
    pub parent: Option<Address>,
}

/// Key material, which `Debug` does not show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secret(pub [u8; 32]);

impl Secret {
    pub fn random() -> io::Result<Self> {
        muster_transport::net::random().map(Self)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

pub trait Message: Sized {
    fn encode(&self) -> String;
    fn decode(text: &str) -> Option<Self>;
}

pub(crate) fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

impl Message for Request {
    fn encode(&self) -> String {
        match self {
            Self::Join { token, rank } => format!("join {VERSION} {token} {rank}"),
            Self::JoinOtherVersion(version) => format!("join {version}"),
            Self::Card(card) => format!("card {}", hex::encode(card)),
            Self::NoCard => "nocard".to_owned(),
            Self::Suspect { rank, reason } => format!("suspect {rank} {reason}"),
            Self::Spawn(ranks) => format!("spawn {ranks}"),
            Self::Name(call) => format!("name {}", call.encode()),
            Self::Ended(ending) => format!("ended {}", ending.encode()),
            Self::Finalize => "finalize".to_owned(),
            Self::Abort { code, message } => format!("abort {code} {message}"),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let (verb, whole) = first_word(text);
        let (number, rest) = first_word(whole);
        Some(match verb {
            "join" => match (number.parse().ok()?, first_word(rest)) {
                (VERSION, (token, rank)) => {
                    Self::Join { token: token.to_owned(), rank: rank.parse().ok()? }
                }
                (other, _) => Self::JoinOtherVersion(other),
            },
            "card" => Self::Card(hex::decode(number).ok().filter(|card| card.len() <= MAX_CARD)?),
            "nocard" => Self::NoCard,
            "suspect" => Self::Suspect { rank: number.parse().ok()?, reason: rest.to_owned() },
            "spawn" => Self::Spawn(number.parse().ok()?),
            "name" => Self::Name(NameCall::decode(whole)?),
            "ended" => Self::Ended(Ending::decode(whole)?),
            "finalize" => Self::Finalize,
            "abort" => Self::Abort { code: number.parse().ok()?, message: rest.to_owned() },
            _ => return None,
        })
    }
}

impl Message for Reply {
    fn encode(&self) -> String {
        match self {
            Self::Welcome(Welcome {
                size,
                local_rank,
                local_size,
                appnum,
                universe_size,
                usable_cpus,
                initial_errhandler,
                fault_tolerant,
                verbose,
                trace,
                profile,
                secret,
                fate,
                parent,
            }) => {
                let parent = parent.as_ref().map_or(String::new(), Address::to_string);
                let (handler, secret) = (initial_errhandler.name(), hex::encode(secret.0));
                format!(
                    "welcome {size} {local_rank} {local_size} {appnum} {universe_size} \
                     {usable_cpus} {handler} {fault_tolerant} {verbose} {trace} {profile} \
                     {secret} {fate} {parent}"
                )
            }
            Self::Directory => "directory".to_owned(),
            Self::Port(port) => format!("port {}", hex::encode(port)),
            Self::Singleton => "singleton".to_owned(),
            Self::Refused(reason) => format!("refused {reason}"),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let (verb, rest) = first_word(text);
        let mut words = rest.split(' ');
        let mut number = || words.next()?.parse().ok();
        Some(match verb {
            "welcome" => Self::Welcome(Welcome {
                size: number()?,
                local_rank: number()?,
                local_size: number()?,
                appnum: number()?,
                universe_size: number()?,
                usable_cpus: number()?,
                initial_errhandler: InitialErrhandler::from_name(words.next()?)?,
                fault_tolerant: words.next()?.parse().ok()?,
                verbose: words.next()?.parse().ok()?,
                trace: words.next()?.parse().ok()?,
                profile: words.next()?.parse().ok()?,
                secret: Secret(hex::FromHex::from_hex(words.next()?).ok()?),
                fate: words.next()?.parse().ok()?,
                parent: Address::parse(words.next()?),
            }),
            "port" => Self::Port(hex::decode(rest).ok()?),
            "directory" => Self::Directory,
            "singleton" => Self::Singleton,
            "refused" => Self::Refused(rest.to_owned()),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_recognised_whatever_follows_it() {
        assert_eq!(Request::decode("join 99 a b c d"), Some(Request::JoinOtherVersion(99)));
        assert_eq!(
            ["", "join", &format!("join {VERSION} t"), "abort x", "hello"].map(Request::decode),
            [const { None }; 5]
        );
    }
}

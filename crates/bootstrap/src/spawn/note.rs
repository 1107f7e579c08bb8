//! What the root of a spawn and its `mpiexec` say to each other, in the order of [`Note`].

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::str::FromStr;

use muster_transport::abroad::{Address, Key};

/// Puts each field behind its length.
pub fn pack(fields: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend((field.as_ref().len() as u32).to_le_bytes());
        bytes.extend(field.as_ref());
    }
    bytes
}

/// The fields that are whole.
pub fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
        bytes.split_off(..len as usize)
    })
}

fn pack_words(words: &[OsString]) -> Vec<u8> {
    pack(words.iter().map(|word| word.as_bytes()))
}

fn word(bytes: &[u8]) -> OsString {
    OsString::from_vec(bytes.to_vec())
}

fn words(bytes: &[u8]) -> Vec<OsString> {
    unpack(bytes).map(word).collect()
}

fn number<T: FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

/// What is not given is empty.
#[derive(Debug, Default, PartialEq)]
pub struct Program {
    pub command: Vec<OsString>,
    pub ranks: usize,
    pub hosts: OsString,
    pub host_file: OsString,
    pub directory: OsString,
    pub search_path: OsString,
    /// Each `NAME=VALUE`, beside the root's.
    pub environment: Vec<OsString>,
}

#[derive(Debug, PartialEq)]
pub struct Order {
    pub programs: Vec<Program>,
    /// The root's, like all that follows.
    pub directory: OsString,
    pub environment: Vec<OsString>,
    pub world_size: usize,
    pub universe_size: usize,
}

pub enum Note {
    Order(Order),
    /// The answer: whether all ranks will run on the root's host, and the key for its port.
    Placed {
        is_here: bool,
        key: Key,
    },
    /// Where that port is. The ranks now start.
    Address(Address),
    /// The children have met their parents. From now on they fail as any ranks do.
    Commit,
    Committed,
    /// In place of any answer, or at any time before the last.
    Failed(String),
}

impl Program {
    fn encode(&self) -> Vec<u8> {
        pack([
            &pack_words(&self.command)[..],
            self.ranks.to_string().as_bytes(),
            self.hosts.as_bytes(),
            self.host_file.as_bytes(),
            self.directory.as_bytes(),
            self.search_path.as_bytes(),
            &pack_words(&self.environment),
        ])
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = unpack(bytes);
        Some(Self {
            command: Some(words(fields.next()?)).filter(|command| !command.is_empty())?,
            ranks: number(fields.next()?)?,
            hosts: word(fields.next()?),
            host_file: word(fields.next()?),
            directory: word(fields.next()?),
            search_path: word(fields.next()?),
            environment: words(fields.next()?),
        })
    }
}

impl Note {
    pub fn encode(&self) -> Vec<u8> {
        pack([match self {
            Self::Order(order) => pack([
                b"order",
                &pack(order.programs.iter().map(Program::encode))[..],
                order.directory.as_bytes(),
                &pack_words(&order.environment),
                order.world_size.to_string().as_bytes(),
                order.universe_size.to_string().as_bytes(),
            ]),
            Self::Placed { is_here, key } => {
                pack(["placed", &is_here.to_string(), &key.0.to_string()])
            }
            Self::Address(address) => pack(["address", &address.to_string()]),
            Self::Commit => pack(["commit"]),
            Self::Committed => pack(["committed"]),
            Self::Failed(cause) => pack(["failed", cause]),
        }])
    }

    /// `fill` fills its argument from the socket.
    pub fn read(mut fill: impl FnMut(&mut [u8]) -> io::Result<()>) -> io::Result<Self> {
        let mut len = [0; 4];
        fill(&mut len)?;
        let mut bytes = vec![0; u32::from_le_bytes(len) as usize];
        fill(&mut bytes)?;
        Self::decode(&bytes).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = unpack(bytes);
        let mut next = || fields.next();
        Some(match next()? {
            b"order" => Self::Order(Order {
                programs: unpack(next()?).map(Program::decode).collect::<Option<_>>()?,
                directory: word(next()?),
                environment: words(next()?),
                world_size: number(next()?)?,
                universe_size: number(next()?)?,
            }),
            b"placed" => Self::Placed { is_here: number(next()?)?, key: Key(number(next()?)?) },
            b"address" => Self::Address(Address::parse(str::from_utf8(next()?).ok()?)?),
            b"commit" => Self::Commit,
            b"committed" => Self::Committed,
            b"failed" => Self::Failed(String::from_utf8_lossy(next()?).into_owned()),
            _ => return None,
        })
    }
}

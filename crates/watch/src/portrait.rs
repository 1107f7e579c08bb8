//! What a rank is doing.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Testimony;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Portrait {
    pub pid: u32,
    pub activity: Activity,
    /// The call that any thread began or ended last. Empty if that is not known.
    pub call: String,
    /// Of the activity.
    pub duration: Duration,
    /// The threads that wait in MPI.
    pub waiters: Vec<Waiter>,
    pub depths: Depths,
    /// Of the messages that no receive has taken, the one most like what it waits for.
    pub unexpected: Option<Message>,
    /// How another rank's call differs from the collective that it is in.
    pub mismatch: Option<String>,
    pub locks: Vec<Lock>,
    /// Unless it can go on by itself.
    pub testimony: Option<Testimony>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// It has just begun or ended a call.
    #[default]
    Running,
    /// Outside MPI.
    Computing,
    /// In a call that is at work, as on a disk.
    Working,
    Waiting,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiter {
    /// Empty if it is not known.
    pub call: String,
    /// The program's frames, innermost first.
    pub stack: Vec<Frame>,
    /// Equal for threads of any rank whose stacks are.
    pub stack_hash: u64,
    /// A few of the operations, the one that holds it up first.
    pub waits: Vec<Wait>,
    /// How many are left out.
    pub more: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Empty in a Rust program.
    pub function: String,
    pub file_and_line: Option<(String, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Depths {
    pub requests: usize,
    pub posted_receives: usize,
    pub unexpected_messages: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub on: Venue,
    pub awaited: Awaited,
}

/// `None` is a wildcard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Awaited {
    /// Or a probe.
    Receive {
        source: Option<Peer>,
        tag: Option<i32>,
    },
    Send {
        dest: Peer,
        tag: i32,
        bytes: usize,
        is_synchronous: bool,
    },
    /// `place` tells which of the communicator's it is, and `call` is its name and arguments.
    Collective {
        place: String,
        call: String,
        peer: Peer,
    },
    /// The last that `MPI_Finalize` does.
    Parting,
    Agreement,
    Lock {
        target: Peer,
    },
    /// A call of another rank's, with its name.
    Call {
        name: String,
        peer: Peer,
    },
    /// A message of the library's own.
    Word {
        peer: Option<Peer>,
    },
    /// Something that only the program's own later calls can bring, in words.
    Own(String),
}

/// A member of a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub rank: u32,
    /// Missing if it is of another job.
    pub world_rank: Option<u32>,
}

/// A communicator, a window or a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Venue {
    /// The same at all members.
    pub id: u64,
    pub role: Role,
    /// As the program gave it. It may be empty.
    pub name: String,
    /// This process's, and the size of its peers' group.
    pub rank: u32,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Communicator,
    Window,
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub on: Venue,
    pub source: Peer,
    pub tag: i32,
    pub bytes: usize,
}

/// A passive-target lock that a rank holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lock {
    pub on: Venue,
    pub target: u32,
    pub is_exclusive: bool,
}

impl Awaited {
    /// The one process that it names.
    pub fn peer(&self) -> Option<Peer> {
        match *self {
            Self::Receive { source: peer, .. } | Self::Word { peer } => peer,
            Self::Send { dest: peer, .. }
            | Self::Collective { peer, .. }
            | Self::Lock { target: peer }
            | Self::Call { peer, .. } => Some(peer),
            Self::Parting | Self::Agreement | Self::Own(_) => None,
        }
    }
}

impl Wait {
    /// In how many of communicator, source and tag a message differs, if this is a receive.
    pub fn distance(&self, message: &Message) -> Option<usize> {
        let Awaited::Receive { source, tag } = self.awaited else { return None };
        let differences = [
            self.on.id != message.on.id,
            source.is_some_and(|it| it.world_rank != message.source.world_rank),
            tag.is_some_and(|it| it != message.tag),
        ];
        Some(differences.into_iter().filter(|&it| it).count())
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.rank, self.world_rank) {
            (rank, None) => write!(f, "rank {rank} (of another job)"),
            (rank, Some(world)) if rank == world => write!(f, "rank {rank}"),
            (rank, Some(world)) => write!(f, "rank {rank} (world rank {world})"),
        }
    }
}

/// The program's names are quoted, so that they cannot pass for the report's words or move the cursor.
impl fmt::Display for Venue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let noun = match self.role {
            Role::Communicator => "communicator",
            Role::Window => "window",
            Role::File => "file",
        };
        match &*self.name {
            "MPI_COMM_WORLD" | "MPI_COMM_SELF" | "MPI_COMM_PARENT" => f.write_str(&self.name),
            "" => {
                let mark = self.id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
                write!(f, "unnamed {noun} #{mark:04x} of size {}", self.size)
            }
            name => write!(f, "{noun} {name:?}"),
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { on, source, tag, bytes } = self;
        write!(f, "a message of {bytes} bytes from {source} with tag {tag} on {on}")
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let printable = |text: &str| text.replace(char::is_control, "?");
        f.write_str(&printable(&self.function))?;
        let Some((file, line)) = &self.file_and_line else { return Ok(()) };
        if self.function.is_empty() {
            return write!(f, "{}:{line}", printable(file));
        }
        write!(f, " ({}:{line})", printable(file.rsplit('/').next().unwrap_or(file)))
    }
}

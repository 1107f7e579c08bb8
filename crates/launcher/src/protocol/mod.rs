//! What the head and the node daemons say to each other. Any change here must raise
//! [`muster_transport::net::auth::WIRE_VERSION`].

pub mod frames;

use std::time::Duration;

use muster_bootstrap::spawn::Ending;
use muster_transport::net::auth::Party;
use muster_watch::{News, Question};
use serde::{Deserialize, Serialize};

use crate::placement::Binding;
use crate::plan::Assignment;

/// From the head to a daemon. A `local` is a rank's place on its host, and a `world` counts the
/// MPI programs that a rank's script has run.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Returns the stamp of a [`Report::Beat`].
    Echo(Duration),
    /// Asks how many ranks this mapping puts on the host.
    Survey(Binding),
    Prepare(Box<Assignment>),
    Start,
    /// Some rank has joined this many worlds.
    Worlds(u32),
    /// Each rank's host and card.
    Directory {
        world: u32,
        rows: Vec<(u32, Vec<u8>)>,
    },
    /// These world ranks will never act again. Only in a fault-tolerant job.
    Left {
        world: u32,
        ranks: Vec<u32>,
    },
    /// Kill this rank, which others cannot reach.
    Condemn {
        world: u32,
        local: u32,
    },
    /// Answers [`Report::Spawn`], with the slots in use and the hosts that are gone.
    Spawn {
        errand: u32,
        taken: usize,
        lost: Vec<String>,
    },
    /// Answers [`Report::Name`].
    Port {
        errand: u32,
        port: Vec<u8>,
    },
    /// Pass on a signal that does not end the job.
    Signal(i32),
    /// Pass on one that does.
    Interrupt {
        signal: i32,
        from_terminal: bool,
    },
    Kill,
    Ask(Question),
    /// One of the host's batches of a trace has been written.
    Traced,
}

/// From a daemon to the head.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A heartbeat, stamped with the daemon's own clock.
    Beat(Duration),
    Capacity(usize),
    /// With lines for the user.
    Prepared(Vec<String>),
    /// A rank here has joined this many worlds.
    Worlds(u32),
    /// One for each rank of the host.
    Cards {
        world: u32,
        cards: Vec<Vec<u8>>,
    },
    Left {
        world: u32,
        local: u32,
    },
    Suspect {
        world: u32,
        local: u32,
        suspect: u32,
        reason: String,
    },
    Failed {
        local: u32,
        failure: Failure,
    },
    Exited {
        local: u32,
        status: u8,
    },
    /// A rank here wants to spawn so many.
    Spawn {
        errand: u32,
        ranks: usize,
    },
    /// Such a job has ended, or its `mpiexec` has died with this status.
    SpawnEnded {
        ranks: usize,
        ending: Result<Ending, u8>,
    },
    /// An encoded [`muster_bootstrap::names::NameCall`].
    Name {
        errand: u32,
        call: String,
    },
    /// Whether nothing is left to wait for here.
    Idle(bool),
    /// The daemon itself got a signal that ends a job.
    Signalled(i32),
    Error {
        status: u8,
        text: String,
    },
    /// Nothing of the job runs here any more. With the local index and status of each rank that
    /// had to be killed.
    Done(Vec<(u32, u8)>),
    News {
        local: u32,
        news: News,
    },
}

/// A death or an abort: the exit status, and the words that follow "rank R on HOST".
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    pub what: String,
    pub is_abort: bool,
}

/// Output, on a connection of its own. No text means that the stream has ended.
#[derive(Serialize, Deserialize)]
pub struct Piece<'a> {
    /// Twice the local index, plus one for standard error.
    pub stream: u32,
    pub text: &'a [u8],
}

/// What a daemon's connection is for. Input and output have their own, so that they can stall.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only to find an address at which the head answers.
    Probe,
    Control,
    Output,
    Input,
}

pub const HEAD: Party = Party::Launcher(u32::MAX);

impl Purpose {
    const ALL: [Self; 4] = [Self::Probe, Self::Control, Self::Output, Self::Input];

    pub fn party(self, host: u32) -> Party {
        Party::Launcher(host.wrapping_mul(4) + self as u32)
    }

    /// With the host's number.
    pub fn of(party: Party) -> Option<(Self, usize)> {
        let Party::Launcher(number) = party else { return None };
        Some((Self::ALL[number as usize % 4], number as usize / 4))
    }
}

/// The times that follow from `MUSTER_FAILURE_TIME`. `None` is never.
///
/// A daemon's lease runs from when it *sent* the last beat that was echoed, and the head's patience
/// from when it *received* that beat or a later one. So the lease always ends first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing(pub Duration);

impl Timing {
    fn tenths(self, count: u32) -> Option<Duration> {
        (!self.0.is_zero()).then(|| self.0 / 10 * count)
    }

    pub fn beat(self) -> Duration {
        const LONGEST: Duration = Duration::from_secs(1);
        self.tenths(1).unwrap_or(LONGEST).clamp(Duration::from_millis(1), LONGEST)
    }

    /// After this a daemon, and with it its ranks, is killed by its own kernel.
    pub fn lease(self) -> Option<Duration> {
        self.tenths(6)
    }

    /// After this the head gives a host up.
    pub fn silence(self) -> Option<Duration> {
        self.tenths(9)
    }

    /// How long news of a death gets to explain why a rank cannot be reached.
    pub fn doubt(self) -> Duration {
        self.beat().max(Duration::from_millis(250))
    }

    /// How long a daemon tries to reach the head.
    pub fn dialling(self) -> Duration {
        self.tenths(10).unwrap_or(Duration::from_secs(60))
    }

    /// How long the head waits for the next daemon to call.
    pub fn start(self) -> Option<Duration> {
        self.tenths(60)
    }
}

//! A process's place in its job, and what it tells its launcher.

mod join;

use std::fmt;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(crate) use join::world_id;
pub use join::{JoinError, join};
use muster_transport::abroad::PortName;
use muster_transport::{Directory, MAX_CARD, create_directory};
use serde::{Deserialize, Serialize};

use crate::spawn::Tether;
use crate::wire::{Channel, Reply, Request};
use crate::{foreign, guest};

/// The error handler in force before the program sets one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum InitialErrhandler {
    #[default]
    Fatal,
    Abort,
    Return,
}

impl InitialErrhandler {
    /// The standard's name for it as a value of `mpi_initial_errhandler`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fatal => "mpi_errors_are_fatal",
            Self::Abort => "mpi_errors_abort",
            Self::Return => "mpi_errors_return",
        }
    }

    /// Takes the standard's names and Open MPI's short ones, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "mpi_errors_are_fatal" | "fatal" => Some(Self::Fatal),
            "mpi_errors_abort" | "abort" => Some(Self::Abort),
            "mpi_errors_return" | "return" => Some(Self::Return),
            _ => None,
        }
    }
}

/// This process's place in its job. Keep it until the process exits: dropping it gives up the
/// guarantee that the process dies with its launcher.
pub struct Membership {
    pub rank: usize,
    pub size: usize,
    /// The place among this host's ranks, which rise with their world ranks.
    pub local_rank: usize,
    /// The ranks on this host, for which the segment is made.
    pub local_size: usize,
    pub appnum: usize,
    pub universe_size: usize,
    /// For the whole job on this host, by affinity mask and cgroup quota.
    pub usable_cpus: usize,
    /// An ancestor of all ranks, for `PR_SET_PTRACER`.
    pub launcher_pid: Option<u32>,
    pub initial_errhandler: InitialErrhandler,
    /// The job goes on when a rank dies.
    pub fault_tolerant: bool,
    /// The user wants to hear what was chosen, and why.
    pub verbose: bool,
    /// Known to the ranks of this world alone. Under another launcher, only after the exchange.
    pub secret: [u8; 32],
    /// Tells this world from all others. It is no secret.
    pub world_id: u64,
    /// Unless it is zero, one `mpiexec` ends all worlds that have it when one of them fails.
    pub fate: u64,
    /// Where the root of the spawn that made this world waits for it.
    pub parent: Option<PortName>,
    /// The memory that the ranks on this host share. Always `Some` at first.
    pub segment: Option<OwnedFd>,
    /// At first it is there if the launcher is Muster's.
    pub oversight: Option<Oversight>,
    launcher: Launcher,
    pub(crate) tether: Tether,
}

/// How `mpiexec` watches a rank.
pub struct Oversight {
    pub socket: OwnedFd,
    /// The file in which to gather a trace.
    pub trace: Option<OwnedFd>,
    pub profile: bool,
}

enum Launcher {
    None,
    Ours(Daemon),
    Foreign(foreign::Member),
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut shown = f.debug_struct("Membership");
        shown.field("rank", &self.rank).field("size", &self.size).finish_non_exhaustive()
    }
}

/// How the launcher is reached. At most one is there.
type Contacts = (Option<Arc<Channel>>, Option<Arc<foreign::Job>>);

struct Daemon {
    channel: Arc<Channel>,
    _lifeline: OwnedFd,
}

impl Membership {
    /// Publishes how others reach this rank, and waits until every rank has done so or is dead.
    /// Either all ranks call this, once, or all call [`Self::skip_exchange`].
    pub fn exchange(&mut self, card: &[u8]) -> Result<Directory, JoinError> {
        let file = match &self.launcher {
            _ if card.len() > MAX_CARD => {
                Err(io::Error::other(format!("this rank's take more than {MAX_CARD} bytes")))
            }
            Launcher::Ours(daemon) => daemon.exchange(card),
            Launcher::Foreign(member) => member.exchange(card, &mut self.secret),
            Launcher::None => create_directory(&[(0, card)]),
        };
        file.and_then(Directory::map).map_err(JoinError::Exchange)
    }

    /// Says that this rank uses shared memory alone, so that no other waits for its card.
    pub fn skip_exchange(&self) {
        match &self.launcher {
            // With the daemon gone this process is about to be killed.
            Launcher::Ours(daemon) => drop(daemon.channel.send(&Request::NoCard, &[])),
            Launcher::Foreign(member) => member.skip_exchange(),
            Launcher::None => {}
        }
    }

    /// Takes a world rank that cannot be reached, and the reason. That is only a suspicion: the
    /// launcher goes on to report the rank's death, or ends the job.
    pub fn reporter(&self) -> impl Fn(usize, &str) + Clone + Send + Sync + use<> {
        let (channel, job) = self.contacts();
        move |rank, reason: &str| {
            if let Some(channel) = &channel {
                // With the daemon gone this process is about to be killed.
                let _ = channel.send(&Request::Suspect { rank, reason: reason.to_owned() }, &[]);
            } else if let Some(job) = &job {
                job.suspect(rank, reason);
            } else {
                // A process that is alone can only mean itself.
                say(&format!("the network has failed for this process: {reason}"));
                guest::flush_stdio();
                guest::exit_now(1);
            }
        }
    }

    fn contacts(&self) -> Contacts {
        match &self.launcher {
            Launcher::Ours(daemon) => (Some(Arc::clone(&daemon.channel)), None),
            Launcher::Foreign(member) => (None, Some(member.job())),
            Launcher::None => (None, None),
        }
    }

    pub(crate) fn daemon(&self) -> Option<&Channel> {
        match &self.launcher {
            Launcher::Ours(daemon) => Some(&daemon.channel),
            _ => None,
        }
    }

    /// Whether the launcher is not Muster's. It may then miss a rank's exit, so a rank that cannot
    /// go on must [`Self::abort`], and peers must be answered until [`Self::finalize`] returns.
    pub fn is_foreign(&self) -> bool {
        matches!(self.launcher, Launcher::Foreign(_))
    }

    /// Tells the launcher that this rank's exit is now in order. Under a foreign one this waits
    /// for all ranks to call it.
    pub fn finalize(&self) {
        self.tether.release();
        match &self.launcher {
            // With the daemon gone there is nobody left to misjudge our exit.
            Launcher::Ours(daemon) => drop(daemon.channel.send(&Request::Finalize, &[])),
            Launcher::Foreign(member) => member.finalize(),
            Launcher::None => {}
        }
    }

    /// Ends the whole job. `message` is printed once, after the rank and its host.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        abort(&self.contacts(), code, message)
    }

    /// [`Self::abort`], for those who cannot borrow this.
    pub fn aborter(&self) -> impl Fn(i32, &str) + Send + use<> {
        let contacts = self.contacts();
        move |code, message: &str| abort(&contacts, code, message)
    }
}

fn abort(contacts: &Contacts, code: i32, message: &str) -> ! {
    guest::flush_stdio();
    let message = message.lines().collect::<Vec<_>>().join(" ");
    let request = Request::Abort { code, message: message.clone() };
    match contacts {
        // Wait to be killed, so that a wrapper script does not go on to its next command.
        (Some(channel), _) if channel.send(&request, &[]).is_ok() => {
            drop(channel.receive::<Reply>())
        }
        (_, Some(job)) => job.abort(abort_status(code), &message),
        _ => say(&message),
    }
    guest::exit_now(abort_status(code))
}

impl Daemon {
    fn exchange(&self, card: &[u8]) -> io::Result<OwnedFd> {
        self.channel.send(&Request::Card(card.to_vec()), &[])?;
        match self.channel.receive()? {
            (Reply::Directory, mut files) => Ok(files.pop().ok_or(rustix::io::Errno::MFILE)?),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// The exit status for `MPI_Abort(code)`: its low byte, unless that would hide a failure.
pub fn abort_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}

/// Prints a line of the library's own.
pub fn say(line: &str) {
    // One write keeps the line whole, and a closed stderr is no reason to panic.
    let _ = io::stderr().write_all(format!("muster: {line}\n").as_bytes());
}

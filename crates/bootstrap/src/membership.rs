//! Joining a job, and leaving it.

use std::fmt;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use muster_transport::abroad::PortName;
use muster_transport::{Directory, MAX_CARD, create_directory};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sha2::{Digest, Sha256};

use crate::settings::UnknownSetting;
use crate::spawn::{self, Tether};
use crate::wire::{Channel, Invitation, JOB_VARIABLE, Reply, Request, Secret};
use crate::{foreign, guest};

/// The error handler in force before the program sets one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(
        "this program uses Muster but was started by {launcher} ({marker}={value}), which offers \
         neither PMI nor PMIx; start it with `srun --mpi=pmix`, `srun --mpi=pmi2` or Muster's own \
         `mpiexec -n {count}`"
    )]
    ForeignLauncher { launcher: &'static str, marker: &'static str, value: String, count: String },
    #[error(
        "this program uses Muster and cannot join {launcher} ({marker}={value}): {cause}; \
         Muster's own `mpiexec -n {count}` can start it"
    )]
    ForeignProtocol {
        launcher: &'static str,
        marker: &'static str,
        value: String,
        count: String,
        cause: io::Error,
    },
    #[error(transparent)]
    Settings(#[from] crate::SettingsError),
    #[error("{JOB_VARIABLE} is not as mpiexec set it; unset it to run this program alone")]
    BadInvitation,
    #[error(
        "cannot reach the mpiexec named in {JOB_VARIABLE}: {0}; it has ended or is in another \
         network namespace (unset the variable to run this program alone)"
    )]
    Unreachable(io::Error),
    #[error("mpiexec refused this process: {0}")]
    Refused(String),
    #[error("cannot set up the job's shared memory: {0}")]
    Segment(io::Error),
    #[error("cannot exchange addresses with the other ranks: {0}")]
    Exchange(io::Error),
    #[error("cannot make the job's secret: {0}")]
    Secret(io::Error),
}

/// Joins the job that started this process, or makes a job of one if there is none.
pub fn join() -> Result<Membership, JoinError> {
    crate::tripwire::remove();
    let lookup =
        |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    if let Err(refusal) = foreign::check(lookup) {
        return foreign::join(lookup, refusal)?.map_or_else(singleton, |it| Ok(adopted(it)));
    }
    let Some(invitation) = lookup(JOB_VARIABLE) else {
        warn_of_unknown_settings();
        return singleton();
    };
    let Invitation { socket, token, rank } =
        Invitation::parse(&invitation).ok_or(JoinError::BadInvitation)?;

    let ask = || {
        let channel = Channel::connect(&socket)?;
        let launcher_pid = channel.trusted_peer()?;
        channel.send(&Request::Join { token, rank }, &[])?;
        Ok((channel.receive()?, channel, launcher_pid))
    };
    let ((reply, mut descriptors), channel, launcher_pid) =
        ask().map_err(JoinError::Unreachable)?;
    let welcome = match reply {
        Reply::Welcome(welcome) => welcome,
        Reply::Singleton => return singleton(),
        Reply::Refused(reason) => return Err(JoinError::Refused(reason)),
        Reply::Directory | Reply::Port(_) => {
            return Err(JoinError::Unreachable(io::ErrorKind::InvalidData.into()));
        }
    };
    // The kernel silently drops passed descriptors for which the receiver has no room.
    let trace = descriptors.pop_if(|_| welcome.trace);
    let [segment, lifeline, socket] = <[OwnedFd; 3]>::try_from(descriptors)
        .map_err(|_| JoinError::Segment(rustix::io::Errno::MFILE.into()))?;
    hold_lifeline(&lifeline).map_err(JoinError::Unreachable)?;
    guest::line_buffer_stdout();
    Ok(Membership {
        rank,
        size: welcome.size,
        local_rank: welcome.local_rank,
        local_size: welcome.local_size,
        appnum: welcome.appnum,
        universe_size: welcome.universe_size,
        usable_cpus: welcome.usable_cpus,
        launcher_pid,
        initial_errhandler: welcome.initial_errhandler,
        fault_tolerant: welcome.fault_tolerant,
        verbose: welcome.verbose,
        secret: welcome.secret.0,
        world_id: world_id(&welcome.secret.0),
        fate: welcome.fate,
        parent: welcome
            .parent
            .map(|address| PortName { key: spawn::key(&welcome.secret.0), address }),
        tether: Tether::default(),
        segment: Some(segment),
        oversight: Some(Oversight { socket, trace, profile: welcome.profile }),
        launcher: Launcher::Ours(Daemon { channel: Arc::new(channel), _lifeline: lifeline }),
    })
}

/// From random bytes that all ranks of the world have.
pub(crate) fn world_id(seed: &[u8]) -> u64 {
    let digest = Sha256::new().chain_update("world id").chain_update(seed).finalize();
    u64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

fn warn_of_unknown_settings() {
    for unknown in std::env::vars_os().filter_map(|(name, _)| UnknownSetting::check(&name)) {
        say(&unknown.to_string());
    }
}

fn adopted(
    foreign::Joined { place, host, segment, secret, world_id, member }: foreign::Joined,
) -> Membership {
    if place.rank == 0 {
        warn_of_unknown_settings();
    }
    guest::line_buffer_stdout();
    Membership {
        rank: place.rank,
        size: place.size,
        local_rank: host.local_rank,
        local_size: host.local_size,
        appnum: place.appnum,
        universe_size: place.universe_size,
        usable_cpus: host.usable_cpus,
        launcher_pid: host.ancestor,
        initial_errhandler: InitialErrhandler::Fatal,
        fault_tolerant: false,
        verbose: false,
        secret: secret.0,
        world_id,
        fate: 0,
        parent: None,
        tether: Tether::default(),
        segment: Some(segment),
        oversight: None,
        launcher: Launcher::Foreign(member),
    }
}

fn hold_lifeline(lifeline: &OwnedFd) -> io::Result<()> {
    guest::die_with(lifeline.as_fd())?;
    // A daemon that died before that took effect will cause no signal.
    let mut closed = [PollFd::new(lifeline, PollFlags::IN)];
    match rustix::io::retry_on_intr(|| poll(&mut closed, Some(&Timespec::default())))? {
        0 => Ok(()),
        _ => Err(io::ErrorKind::BrokenPipe.into()),
    }
}

fn singleton() -> Result<Membership, JoinError> {
    let (usable_cpus, secret) =
        (crate::usable_cpus(), Secret::random().map_err(JoinError::Secret)?.0);
    let segment = muster_transport::shm::create_segment(1).and_then(guest::above_stdio);
    Ok(Membership {
        rank: 0,
        size: 1,
        local_rank: 0,
        local_size: 1,
        appnum: 0,
        universe_size: usable_cpus,
        usable_cpus,
        launcher_pid: None,
        initial_errhandler: InitialErrhandler::Fatal,
        fault_tolerant: false,
        verbose: false,
        secret,
        world_id: world_id(&secret),
        fate: 0,
        parent: None,
        tether: Tether::default(),
        segment: Some(segment.map_err(JoinError::Segment)?),
        oversight: None,
        launcher: Launcher::None,
    })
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

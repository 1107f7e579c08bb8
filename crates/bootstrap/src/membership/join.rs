//! Joining a job: under our `mpiexec`, under another launcher, or alone.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use muster_transport::abroad::PortName;
use muster_transport::net::above_stdio;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sha2::{Digest, Sha256};

use super::{Daemon, InitialErrhandler, Launcher, Membership, Oversight, say};
use crate::settings::UnknownSetting;
use crate::spawn::{self, Tether};
use crate::wire::{Channel, Invitation, JOB_VARIABLE, Reply, Request, Secret};
use crate::{foreign, guest};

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
    let segment = muster_transport::shm::create_segment(1).and_then(above_stdio);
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

//! Choosing and opening a rank's transport.

use std::io;
use std::sync::Arc;

use muster_transport::net::{Card, Job, Mixed};
use muster_transport::shm::{self, Segment, SharedMemory};
use muster_transport::tcp::{Listener, Tcp};
use muster_transport::{Process, Transport};

use crate::membership::say;
use crate::settings::TransportChoice;
use crate::{JoinError, Membership, Settings};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error("MUSTER_TRANSPORT=shm cannot serve a job on several hosts")]
    SeveralHosts,
    #[error("cannot set up TCP: {0}")]
    Tcp(io::Error),
}

/// Opens the transport to all ranks of the job. Every rank calls this, once.
pub fn connect(
    settings: &Settings,
    membership: &mut Membership,
) -> Result<Box<dyn Transport>, ConnectError> {
    let near = join_segment(settings, membership).map_err(JoinError::Segment)?;
    let (choice, one_host) = (settings.transport, membership.local_size == membership.size);
    if matches!(choice, TransportChoice::Auto | TransportChoice::Shm) && one_host {
        membership.skip_exchange();
        return Ok(Box::new(near));
    } else if choice == TransportChoice::Shm {
        return Err(ConnectError::SeveralHosts);
    }
    let listener =
        Listener::new(&settings.interfaces, settings.ports, one_host).map_err(ConnectError::Tcp)?;
    let mut card = Card::default();
    listener.publish(&mut card);
    let directory = Arc::new(membership.exchange(&card.encode())?);
    let (me, report) = (Process(membership.rank as u32), membership.reporter());
    let reporter = Box::new(move |rank: Process, reason: &str| report(rank.index(), reason));
    let job = Job::new(me, membership.secret, directory.clone(), settings.failure_time, reporter);
    if membership.verbose && membership.rank == 0 {
        say("transport: tcp");
    }
    let tcp = Tcp::new(listener, job).map_err(ConnectError::Tcp)?;
    let mixed = Mixed::new(near, tcp, directory, me, choice == TransportChoice::Auto);
    Ok(Box::new(mixed.map_err(ConnectError::Tcp)?))
}

fn join_segment(settings: &Settings, membership: &mut Membership) -> io::Result<SharedMemory> {
    if let Some(launcher) = membership.launcher_pid.filter(|_| settings.single_copy) {
        shm::admit_descendants_of(launcher);
    }
    let file = membership.segment.take().expect("a new member has the segment");
    let segment = Segment::map(file, membership.local_size)?;
    let me = Process(membership.local_rank as u32);
    // SAFETY: the launcher gives each rank to one process, and its segment is taken only once.
    unsafe { SharedMemory::new(segment, me, settings.single_copy) }
}

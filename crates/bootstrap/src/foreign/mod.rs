//! Joining the job of another launcher, through PMI-1, PMI-2 or PMIx.
//!
//! Such a launcher gives a rank its number, a key-value [`store`] and a way to abort. The rest of
//! what our node daemon does falls to one rank of each host, its *warden*.

mod claim;
mod job;
mod markers;
mod member;
mod neighbours;
mod notes;
pub mod pmi;
mod pmix;
mod processes;
mod store;
mod warden;

use std::io;

pub use job::Job;
pub use markers::{LAUNCHER_MARKERS, check};
pub use member::{Joined, Member};

use crate::{JoinError, Settings, guest};
use claim::Claim;
use job::Alarm;
use markers::Protocol;
use pmi::{Pmi, codec::Version};
use store::{Place, Store};

/// Joins the launcher for which [`check`] gave `refusal`. `None` for a rank's child process.
pub fn join(
    lookup: impl Fn(&str) -> Option<String>,
    refusal: JoinError,
) -> Result<Option<Joined>, JoinError> {
    let Some(protocol) = Protocol::offered(&lookup) else { return Err(refusal) };
    let settings = Settings::from_env()?;
    let failure = |cause| protocol.failure(&lookup, cause);
    let silent = failure(io::Error::other("it does not answer (see MUSTER_JOIN_TIME)")).to_string();
    let give_up = move || job::exit_alone(1, &silent);
    let alarm = Alarm::set(settings.join_time, give_up).map_err(failure)?;
    let Some((place, store)) = open(protocol, &lookup).map_err(failure)? else { return Ok(None) };
    drop(alarm);
    if place.rank >= place.size || place.size > i32::MAX as usize {
        let cause = format!("it makes this rank {} of {}", place.rank, place.size);
        return Err(failure(io::Error::other(cause)));
    }
    Ok(Some(Member::join(place, store, settings)))
}

fn open(
    protocol: Protocol,
    lookup: &impl Fn(&str) -> Option<String>,
) -> io::Result<Option<(Place, Box<dyn Store>)>> {
    let text = |name| lookup(name).ok_or_else(|| io::Error::other(format!("{name} is not set")));
    let number = |name| {
        let number = text(name)?.parse::<u32>().ok().filter(|&number| number <= i32::MAX as u32);
        number.map(|it| it as usize).ok_or_else(|| io::Error::other(format!("{name} is no number")))
    };
    let claim = Claim::new(lookup);
    let (place, pmi) = match protocol {
        Protocol::Pmix | Protocol::Port if !claim.take()? => return Ok(None),
        Protocol::Pmix => {
            text("PMIX_NAMESPACE")?;
            let (place, pmix) = pmix::Pmix::open(lookup)?;
            return Ok(Some((place, Box::new(pmix))));
        }
        Protocol::Port => Pmi::call(&text("PMI_PORT")?, number("PMI_ID")?)?,
        Protocol::Descriptor(version) => {
            let Some(socket) = guest::adopt_socket(number("PMI_FD")? as i32) else {
                let cause = "that is not an open socket, so a wrapper has closed it (which \
                    `srun --mpi=pmix` and MPICH's `mpiexec -pmi-port` allow)";
                return claim.is_an_ancestors().then_some(None).ok_or(io::Error::other(cause));
            };
            claim.take_for_descendants()?;
            let (socket, rank) = (socket.try_clone_to_owned()?, number("PMI_RANK")?);
            match version {
                Version::One => Pmi::open_first(socket, rank, number("PMI_SIZE")?)?,
                Version::Two => Pmi::open_second(socket, rank, text("PMI_JOBID")?)?,
            }
        }
    };
    Ok(Some((place, Box::new(pmi))))
}

//! `mpiexec` as that of a spawn: it takes its job from the root, and not from a command line.

mod commission;
mod heritage;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use commission::Commission;
pub use heritage::Heritage;
use muster_bootstrap::spawn::{self, Ending, Note, Order, Start};
use muster_bootstrap::wire::{Channel, JOB_VARIABLE};
use nix::unistd::{ForkResult, fork};

use crate::daemon::world_secret;
use crate::job::Job;
use crate::options::{App, Options};
use crate::placement::slurm;
use crate::protocol::frames;
use crate::{Error, alone, cluster};

pub fn run(lib_dir: &Path) -> Result<u8, Error> {
    // SAFETY: nothing in this process owns a descriptor yet. These are the root's program's.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let action = "take the orders of MPI_Comm_spawn, whose library must be of this install";
    let (commission, heritage) = receive().map_err(Error::system(action))?;
    if heritage.is_none() {
        // SAFETY: the process has one thread, as `mpiexec` demands of its caller.
        let forked = unsafe { fork() }.map_err(Error::system("leave the root"))?;
        if let ForkResult::Parent { .. } = forked {
            return Ok(0);
        }
    }
    launch(&commission, heritage, lib_dir).or_else(|error| {
        if commission.is_committed() {
            return Err(error);
        }
        commission.conclude(&error.to_string(), Some(Ending::Void));
        Ok(error.status())
    })
}

fn receive() -> io::Result<(Commission, Option<Heritage>)> {
    let starter = Channel(io::stdin().as_fd().try_clone_to_owned()?);
    let (start, descriptors) = starter.receive()?;
    let [root, extra] =
        <[OwnedFd; 2]>::try_from(descriptors).map_err(|_| rustix::io::Errno::MFILE)?;
    Ok(match start {
        Start::ByRoot => (Commission::of_root(root, extra), None),
        Start::ByDaemon => {
            (Commission::of_daemon(root, starter), Some(frames::read(&mut File::from(extra))?))
        }
    })
}

fn launch(
    commission: &Commission,
    heritage: Option<Heritage>,
    lib_dir: &Path,
) -> Result<u8, Error> {
    let confused = || Error::Syntax("the root of the spawn makes no sense".into());
    let Note::Order(order) = commission.read()? else { return Err(confused()) };
    adopt_surroundings(&order)?;
    let size = order.programs.iter().map(|program| program.ranks).fold(0, usize::saturating_add);
    let mut heritage = match heritage {
        Some(heritage) => heritage,
        None => {
            let allocation = slurm::allocation(|name| std::env::var(name).ok())?;
            Heritage::without_launcher(allocation.unwrap_or_default(), order.world_size)
        }
    };
    let mut job = Job::new(options(&order, size, &heritage)?, lib_dir)?;
    let layout = job.lay_out(None)?;
    let is_here = job.is_on_this_host(&layout);
    commission.write(&Note::Placed { is_here, key: spawn::key(&world_secret(&job.secret, 0)) });
    let Note::Address(address) = commission.read()? else { return Err(confused()) };
    if heritage.fate == 0 {
        heritage.fate = job.spec.heritage.fate;
    }
    (job.spec.heritage, job.spec.parent) = (heritage, Some(address.to_string()));
    job.commission = Some(commission.clone());
    if is_here { alone::run(&job, &layout) } else { cluster::run(&job, Some(layout)) }
}

/// From here on this is an `mpiexec` that the root has run.
fn adopt_surroundings(order: &Order) -> Result<(), Error> {
    // These would make the allocation count as shared out already.
    let is_kept = |(name, _): &(OsString, _)| name != JOB_VARIABLE && name != slurm::STEP_SIZE;
    let variables = order.environment.iter().filter_map(|text| assignment(text));
    // SAFETY: the process has one thread, as `mpiexec` demands of its caller.
    unsafe {
        libc::clearenv();
        variables.filter(is_kept).for_each(|(name, value)| std::env::set_var(name, value));
    }
    let entered = std::env::set_current_dir(&order.directory);
    entered.map_err(Error::system(format!("enter {}", order.directory.display())))
}

fn assignment(text: &OsStr) -> Option<(OsString, OsString)> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    Some((parts.next().filter(|name| !name.is_empty())?.into(), parts.next()?.into()))
}

fn options(order: &Order, size: usize, heritage: &Heritage) -> Result<Options, Error> {
    let mut options = heritage.options();
    // It holds at least what runs.
    let running = heritage.taken.saturating_add(size).min(i32::MAX as usize);
    options.universe_size = Some(order.universe_size.max(running));
    options.hosts.entries = heritage.place(&order.programs)?;
    for program in &order.programs {
        let given = |text: &OsString| Some(text.clone()).filter(|text| !text.is_empty());
        let mut app = App {
            ranks: Some(program.ranks),
            command: program.command.clone(),
            directory: given(&program.directory).map(Into::into),
            search_path: given(&program.search_path),
            ..App::default()
        };
        for line in &program.environment {
            let bad = || Error::bad_value("env", &line.to_string_lossy(), "lines of NAME=VALUE");
            app.environment.set.push(assignment(line).ok_or_else(bad)?);
        }
        options.apps.push(app);
    }
    Ok(options)
}

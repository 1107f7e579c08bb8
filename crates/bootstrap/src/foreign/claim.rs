//! Tells a rank from its children, which inherit the same variables.
//!
//! The rank holds an abstract socket that is named after them, until it exits.

use std::io;

use rustix::io::Errno;
use rustix::net::{SocketAddrUnix, SocketFlags};

use super::processes::{ancestors, socket_name};
use crate::wire::{self, Channel};

const VARIABLES: [&str; 11] = [
    "PMI_FD",
    "PMI_PORT",
    "PMI_ID",
    "PMI_RANK",
    "PMI_JOBID",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "PMIX_SERVER_URI2",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_PROCID",
];

pub struct Claim(String);

impl Claim {
    pub fn new(lookup: impl Fn(&str) -> Option<String>) -> Self {
        Self(socket_name("claim", format!("{:?}", VARIABLES.map(lookup)).as_bytes()))
    }

    /// False if another process is this rank. The variables must name their job.
    pub fn take(&self) -> io::Result<bool> {
        match hold(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && is_held(&self.0) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// With `PMI_FD`, the variables of two jobs may be the same, so the name has the pid too.
    pub fn take_for_descendants(&self) -> io::Result<()> {
        hold(&self.of(std::process::id()))
    }

    pub fn is_an_ancestors(&self) -> bool {
        ancestors(std::process::id()).any(|pid| is_held(&self.of(pid)))
    }

    fn of(&self, pid: u32) -> String {
        format!("{}-{pid}", self.0)
    }
}

fn hold(name: &str) -> io::Result<()> {
    wire::listen(name).map(std::mem::forget)
}

/// By a process that this one can trust.
fn is_held(name: &str) -> bool {
    let ask = || -> io::Result<()> {
        let socket = wire::socket(SocketFlags::NONBLOCK)?;
        match rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?) {
            // Nobody accepts, so the calls of earlier children may have filled the queue.
            Err(Errno::AGAIN) => Ok(()),
            result => result.map_err(Into::into).and(Channel(socket).trusted_peer()).map(drop),
        }
    };
    ask().is_ok()
}

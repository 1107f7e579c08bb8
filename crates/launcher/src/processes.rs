//! Finding, signalling and reaping processes. Only our own descendants are ever signalled.

use std::fmt;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};

use muster_bootstrap::procfs::{Stat, ancestors, parent};
use nix::sys::signal::Signal;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Resource, Rlimit, WaitId, WaitIdOptions, WaitOptions, getpid, getrlimit, setrlimit,
    waitid, waitpid,
};

use crate::Error;

/// Descriptors for our own use, and any that we inherited.
const SPARE_DESCRIPTORS: usize = 32;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(i32),
}

impl Exit {
    pub fn from_wait_status(status: i32) -> Self {
        match libc::WIFSIGNALED(status) {
            true => Self::Signal(libc::WTERMSIG(status)),
            false => Self::Code(libc::WEXITSTATUS(status) as u8),
        }
    }

    /// As a shell would report it.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(number) => 128 + number as u8,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(number) => write!(f, "was killed by {}", crate::signals::name(number)),
        }
    }
}

/// Whether the signal was sent.
pub fn send(pid: Pid, signal: Signal) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.as_raw_pid()), signal).is_ok()
}

/// Makes this process the parent of its orphaned descendants, so that none can slip away.
pub fn adopt_orphans() -> rustix::io::Result<()> {
    rustix::process::set_child_subreaper(Some(getpid()))
}

/// Raises this process's limit on open files to fit `what`, and returns the user's.
pub fn allow_open_files(count: usize, what: &str) -> Result<Rlimit, Error> {
    let (before, needed) = (getrlimit(Resource::Nofile), count + SPARE_DESCRIPTORS);
    if let Some(limit) = before.maximum.filter(|&limit| limit < needed as u64) {
        return Err(Error::TooFewFiles { what: what.to_owned(), needed, limit });
    }
    setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before })
        .map_err(Error::system("raise the limit on open files"))?;
    Ok(before)
}

pub fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::All, peek), Err(Errno::CHILD))
}

/// The child `pid`, or any child, if it has ended. Its id stays taken until it is collected.
pub fn peek_ended(pid: Option<Pid>) -> Option<Pid> {
    let (kind, id) = pid.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid.as_raw_pid()));
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeros are a valid `siginfo_t`, whose pid the call sets or leaves at zero. rustix
    // does not give that field.
    Pid::from_raw(unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, id as libc::id_t, &mut info, options);
        info.si_pid()
    })
}

/// Collects the child `pid`, or any child, if it has ended.
pub fn try_reap(pid: Option<Pid>) -> Option<(Pid, Exit)> {
    let found = match pid {
        Some(_) => waitpid(pid, WaitOptions::NOHANG),
        None => rustix::process::wait(WaitOptions::NOHANG),
    };
    found.ok()?.map(|(pid, status)| (pid, Exit::from_wait_status(status.as_raw())))
}

/// Kills and collects these children.
pub fn kill_and_reap(mut children: Vec<Pid>) -> Vec<(Pid, Exit)> {
    children.retain(|&pid| send(pid, Signal::SIGKILL));
    let reap = |pid| retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())).ok()?;
    children
        .into_iter()
        .filter_map(reap)
        .map(|(pid, status)| (pid, Exit::from_wait_status(status.as_raw())))
        .collect()
}

/// Kills all descendants but the `spared` children and theirs. Each generation becomes our
/// children as the one before it dies, so an id cannot be reused between our look and our signal.
pub fn kill_descendants(spared: &[Pid]) {
    loop {
        let doomed = children().into_iter().filter(|pid| !spared.contains(pid)).collect();
        if kill_and_reap(doomed).is_empty() {
            return;
        }
    }
}

pub fn children() -> Vec<Pid> {
    if !has_children() {
        return Vec::new();
    }
    let us = getpid();
    all().filter(|&pid| parent(pid) == Some(us)).collect()
}

pub fn descendants() -> Vec<Pid> {
    let us = getpid();
    all().filter(|&pid| descends_from(pid, us)).collect()
}

pub fn descends_from(pid: Pid, ancestor: Pid) -> bool {
    ancestors(pid).any(|pid| pid == ancestor)
}

fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// How a dead process that is not our child ended, if the kernel still knows. `/proc` does until
/// the parent collects it; from Linux 6.15 the pidfd does afterwards.
pub fn exit_of(pid: Pid, pidfd: &OwnedFd) -> Option<Exit> {
    let zombie = Stat::read(pid).filter(|stat| stat.field(3) == Some("Z"));
    let status = zombie.and_then(|stat| stat.field(52)?.parse().ok()).or_else(|| {
        // SAFETY: the struct is plain integers, for which zero is valid.
        let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
        info.mask = libc::PIDFD_INFO_EXIT.into();
        // SAFETY: the request writes one `pidfd_info`, whose size its number encodes.
        let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) };
        (result == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
    });
    status.map(Exit::from_wait_status)
}

//! What `/proc` says of a process.

use std::{fs, iter};

use rustix::process::Pid;

/// `/proc/PID/stat`, after the command's name, which may hold any byte.
pub struct Stat(String);

impl Stat {
    pub fn read(pid: Pid) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).rsplit_once(')')?.1.to_owned()))
    }

    /// By its number in proc(5).
    pub fn field(&self, number: usize) -> Option<&str> {
        self.0.split_whitespace().nth(number - 3)
    }
}

pub fn parent(pid: Pid) -> Option<Pid> {
    Pid::from_raw(Stat::read(pid)?.field(4)?.parse().ok()?)
}

/// The parent comes first.
pub fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    iter::successors(parent(pid), |&pid| parent(pid))
}

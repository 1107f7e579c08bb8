//! `muster status`: a job's head answers at an abstract socket, and only to the user who runs it.
//! Anyone can bind or call such a name, so both ends check.

mod desk;
mod json;

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub(crate) use desk::Desk;
use muster_bootstrap::wire::is_own_user;
use muster_transport::net::auth::WIRE_VERSION;
use muster_watch::{Answer, report};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use serde::{Deserialize, Serialize};

use crate::protocol::frames;

/// Well beyond the time that a head gives its ranks.
const PATIENCE: Duration = Duration::from_secs(5);

/// A running job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// Of its `mpiexec`.
    pid: u32,
    /// Each program, with its arguments.
    commands: Vec<Vec<String>>,
    elapsed: Duration,
    /// Each one's host and answer.
    ranks: Vec<(String, Answer)>,
}

/// A job that this user's `mpiexec` runs from this host.
pub struct Listing {
    pub pid: u32,
    name: String,
    is_of_this_release: bool,
}

/// Its form must stay, so that any release lists the jobs of any other.
fn socket_prefix() -> String {
    format!("muster-status.{}.", rustix::process::geteuid().as_raw())
}

/// In the order of their process ids.
pub fn jobs() -> io::Result<Vec<Listing>> {
    let (table, prefix) = (std::fs::read("/proc/net/unix")?, socket_prefix());
    let listing = |line: &str| {
        let name = line.rsplit_once(" @")?.1;
        let mut parts = name.strip_prefix(&prefix)?.split('.').map(|part| part.parse().ok());
        let (pid, version) = (parts.next()??, parts.next()??);
        Some(Listing { pid, name: name.into(), is_of_this_release: version == WIRE_VERSION })
    };
    let mut jobs = Vec::from_iter(String::from_utf8_lossy(&table).lines().filter_map(listing));
    // A connection is listed under its listener's name.
    jobs.sort_by(|a, b| (a.pid, &a.name).cmp(&(b.pid, &b.name)));
    jobs.dedup_by(|a, b| a.name == b.name);
    Ok(jobs)
}

impl Listing {
    /// `None` if the job has ended meanwhile, or is another user's after all.
    pub fn ask(&self) -> io::Result<Option<Status>> {
        use io::ErrorKind::*;
        let ask = || {
            let flags = SocketFlags::CLOEXEC;
            let mut stream = UnixStream::from(socket_with(
                AddressFamily::UNIX,
                SocketType::STREAM,
                flags,
                None,
            )?);
            // It bounds the wait for room in the listener's queue too.
            stream.set_write_timeout(Some(PATIENCE))?;
            connect(&stream, &SocketAddrUnix::new_abstract_name(self.name.as_bytes())?)?;
            if !is_own_user(&stream) {
                return Ok(None);
            }
            if !self.is_of_this_release {
                return Err(io::Error::other("its mpiexec is of another release of Muster"));
            }
            stream.set_read_timeout(Some(PATIENCE))?;
            frames::read(&mut stream).map(Some)
        };
        ask().or_else(|error: io::Error| match error.kind() {
            ConnectionRefused | ConnectionReset | UnexpectedEof => Ok(None),
            WouldBlock => Err(io::Error::other("its mpiexec does not answer, and may be stopped")),
            _ => Err(error),
        })
    }
}

impl Status {
    /// A heading and a table.
    pub fn text(&self) -> String {
        let answers = (0..).zip(&self.ranks).map(|(rank, it)| (rank, it.1.clone())).collect();
        let mut hosts = Vec::from_iter(self.ranks.iter().map(|(host, _)| host));
        hosts.sort();
        hosts.dedup();
        let hosts =
            if let [only] = hosts[..] { only.clone() } else { format!("{} hosts", hosts.len()) };
        let commands = Vec::from_iter(self.commands.iter().map(|command| command.join(" ")));
        let heading = format!(
            "job {}: {} on {hosts}, for {}: {}",
            self.pid,
            muster_watch::Ranks::from_iter(0..self.ranks.len() as u32).named(),
            humantime::format_duration(Duration::from_secs(self.elapsed.as_secs())),
            commands.join(" : ").replace(char::is_control, "?"),
        );
        [heading].into_iter().chain(report::status(&answers, false)).map(|it| it + "\n").collect()
    }
}

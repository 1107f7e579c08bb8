//! Starting daemons through a remote shell, in a tree.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;
use std::sync::mpsc;

use rustix::process::Rlimit;
use serde::{Deserialize, Serialize};

use super::agent::{Agent, Ended, Notice};
use super::{DAEMON_FLAG, Ticket, stamped};

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub host: u32,
    pub name: String,
    pub user: Option<String>,
}

/// The hosts that one process is to start, itself or through others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    /// The remote shell and its first arguments.
    pub shell: Vec<String>,
    /// Our `mpiexec`, which has this path on every host.
    pub executable: OsString,
    pub fan_out: usize,
    pub targets: Vec<Target>,
}

/// Those that are started directly, each with those that it then starts.
pub fn branches(targets: &[Target], fan_out: usize) -> impl Iterator<Item = (&Target, &[Target])> {
    targets.chunks(targets.len().div_ceil(fan_out.max(1)).max(1)).filter_map(<[_]>::split_first)
}

impl Tree {
    /// Starts the top of the tree, with tickets like `model`.
    pub fn start(
        &self,
        model: &Ticket,
        file_limit: Rlimit,
        notify: &(impl Fn(Notice) + Clone + Send + 'static),
    ) -> Vec<Agent> {
        let start = |(target, below): (&Target, &[Target])| {
            let tree = Tree {
                targets: below.to_vec(),
                shell: self.shell.clone(),
                executable: self.executable.clone(),
                ..*self
            };
            let ticket = Ticket { host: target.host, ..model.clone() };
            send_ticket(self.command(target), &ticket, Some(tree), file_limit, notify)
        };
        branches(&self.targets, self.fan_out).filter_map(start).collect()
    }

    /// A remote shell joins its arguments and has a shell read them. So it gets one fixed command,
    /// and all else travels on standard input.
    fn command(&self, target: &Target) -> io::Result<Command> {
        let (program, arguments) = self.shell.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let path = shlex::bytes::try_quote(self.executable.as_bytes()).map_err(io::Error::other)?;
        let mut command = Command::new(program);
        command.args(arguments).args(target.user.iter().flat_map(|user| ["-l", user]));
        command.arg(target.name.trim_matches(['[', ']']));
        command.arg(OsString::from_vec([b"exec ", &*path, b" ", DAEMON_FLAG.as_bytes()].concat()));
        Ok(command)
    }
}

/// Runs a command that leads to a daemon's front, and gives that its ticket. A failure is a notice.
pub fn send_ticket(
    command: io::Result<Command>,
    ticket: &Ticket,
    below: Option<Tree>,
    file_limit: Rlimit,
    notify: &(impl Fn(Notice) + Clone + Send + 'static),
) -> Option<Agent> {
    let (host, (feed, input)) = (Some(ticket.host), mpsc::channel());
    feed.send(stamped(&(ticket, below))).expect("the receiver is at hand");
    let name = command.as_ref().map_or("ssh".into(), |it| it.get_program().display().to_string());
    let agent = command.and_then(|it| Agent::start(it, host, file_limit, input, notify.clone()));
    let complain =
        |cause| notify(Notice::Ended(Ended { host, text: format!("cannot run {name}: {cause}") }));
    agent.map_err(complain).ok()
}

//! Getting a daemon to run on each host, with a ticket that lets it call the head.

mod agent;
mod srun;
mod ssh;

use std::ffi::OsString;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use muster_transport::net::auth::{PREAMBLE, Secret, check_preamble};
use rustix::process::{Resource, Rlimit, getrlimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::daemon::remote;
use crate::front::{self, Stopping};
use crate::job::Job;
use crate::placement::{Host, this_host};
use crate::protocol::{Timing, frames};
use crate::{Error, say};
use agent::Agent;
pub use agent::{Ended, Notice};
pub use srun::Envelope;
use ssh::Target;
pub use ssh::Tree;

/// Make `mpiexec` a daemon. They must never change: another release's has to get as far as
/// saying that the versions differ.
pub const DAEMON_FLAG: &str = "--muster-daemon";
pub const SLURM_DAEMON_FLAG: &str = "--muster-slurm-daemon";

/// srun reports the end of its step to Slurm before it exits.
const SRUN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Launcher {
    Ssh,
    Rsh,
    Slurm,
    /// Every daemon runs on this host, whatever its name.
    Fork,
}

/// What flags say about starting daemons.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RemoteOptions {
    pub launcher: Option<Launcher>,
    /// Replaces ssh or srun. Never empty.
    pub program: Option<Vec<String>>,
    pub fan_out: Option<usize>,
}

impl RemoteOptions {
    /// The most remote shells that one process runs.
    pub fn fan_out(&self) -> usize {
        self.fan_out.unwrap_or(32)
    }
}

/// How to reach the head.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    pub addresses: Vec<SocketAddr>,
    pub timing: Timing,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub host: u32,
    pub secret: Secret,
    pub contact: Contact,
}

/// The path of this program, under the name that makes it `mpiexec`.
pub fn mpiexec() -> Result<OsString, Error> {
    let executable = std::env::current_exe().map_err(Error::system("find mpiexec"))?;
    let is_program = crate::embedded::is_serving();
    Ok(if is_program { executable } else { executable.with_file_name("mpiexec") }.into())
}

/// A frame that starts with the wire version.
fn stamped(message: &impl Serialize) -> Vec<u8> {
    [&PREAMBLE[..], &frames::encode(message)].concat()
}

fn read_stamped<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let mut preamble = [0; PREAMBLE.len()];
    input.read_exact(&mut preamble)?;
    check_preamble(&preamble).map_err(io::Error::other)?;
    frames::read(input)
}

/// The head's children.
pub struct Agents {
    all: Vec<Agent>,
    launcher: Launcher,
}

impl Agents {
    /// `file_limit` is the user's, which the children get back.
    pub fn start(
        job: &Job,
        hosts: &[Host],
        contact: Contact,
        secret: Secret,
        file_limit: Rlimit,
        post: impl Fn(Ended) + Clone + Send + 'static,
    ) -> Result<Self, Error> {
        let (options, launcher) = (&job.options.remote, job.launcher);
        let executable = mpiexec()?;
        let program = options.program.clone().unwrap_or_else(|| match launcher {
            Launcher::Slurm => vec!["srun".into()],
            Launcher::Rsh => vec!["rsh".into()],
            // A terminal would mangle the ticket, and a master connection outlive the job.
            Launcher::Ssh | Launcher::Fork => {
                ["ssh", "-T", "-o", "ControlMaster=no"].map(String::from).into()
            }
        });
        let explain = |line: String| {
            if job.options.verbose {
                say(&line)
            }
        };
        let addresses = Vec::from_iter(contact.addresses.iter().map(SocketAddr::to_string));
        explain(format!("listening for daemons at {}", addresses.join(", ")));
        let model = Ticket { host: 0, secret, contact };
        if launcher == Launcher::Slurm {
            let command = srun::command(&program, hosts, &executable);
            let arguments = Vec::from_iter(command.get_args().map(|word| word.to_string_lossy()));
            explain(format!("starting all daemons with {} {}", program[0], arguments.join(" ")));
            let agent = srun::start(command, hosts, model, file_limit, post);
            let agent = agent.map_err(Error::system(format!("run {}", program[0])))?;
            return Ok(Self { all: vec![agent], launcher });
        }

        let notify = move |notice| {
            if let Notice::Ended(ended) = notice {
                post(ended)
            }
        };
        let (mut all, mut targets) = (Vec::new(), Vec::new());
        for (host, Host { name, user, is_here, .. }) in (0..).zip(hosts) {
            if *is_here || launcher == Launcher::Fork {
                explain(format!("starting the daemon of {name} directly"));
                let (mut command, ticket) =
                    (Command::new(&executable), Ticket { host, ..model.clone() });
                command.arg(DAEMON_FLAG);
                all.extend(ssh::send_ticket(Ok(command), &ticket, None, file_limit, &notify));
            } else {
                targets.push(Target { host, name: name.clone(), user: user.clone() });
            }
        }
        let tree = Tree { shell: program, executable, fan_out: options.fan_out(), targets };
        let mut levels = std::collections::VecDeque::from([(this_host(), &tree.targets[..])]);
        while let Some((parent, targets)) = levels.pop_front() {
            for (Target { name, .. }, below) in ssh::branches(targets, tree.fan_out) {
                explain(format!(
                    "starting the daemon of {name} with {} from {parent}",
                    tree.shell[0]
                ));
                levels.push_back((name.clone(), below));
            }
        }
        all.extend(tree.start(&model, file_limit, &notify));
        Ok(Self { all, launcher })
    }

    /// What they have written to standard error, each after a colon.
    pub fn complaints(&self) -> String {
        self.all.iter().map(Agent::complaint).collect()
    }

    /// Remote shells simply die with us.
    pub fn dismiss(&self) {
        if self.launcher == Launcher::Slurm {
            self.all.iter().for_each(|agent| agent.wind_up(SRUN_PATIENCE));
        }
    }
}

/// What `mpiexec` does when an agent starts it. The front starts the hosts below this one, so that
/// all children of the daemon are the job's.
pub fn run_daemon(under_srun: bool) -> Result<u8, Error> {
    let received = match under_srun {
        true => srun::ask_for_ticket().map(|ticket| (ticket, None)),
        false => read_stamped::<(Ticket, Option<Tree>)>(&mut io::stdin().lock()),
    };
    let run = |(ticket, below): (Ticket, Option<Tree>)| {
        let start_below = || {
            let (limit, relay) = (getrlimit(Resource::Nofile), |notice: Notice| notice.print());
            let agents = below.iter().flat_map(|tree| tree.start(&ticket, limit, &relay));
            agents.map(|agent| agent.pid).collect()
        };
        let serve = |console| remote::serve(ticket.clone(), console);
        front::run(Stopping::WithGroup, serve, start_below)
    };
    let action = "take orders from the mpiexec that started this daemon";
    received.map_err(Error::system(action)).and_then(run).inspect_err(|error| {
        // srun itself runs on until its last task has ended.
        if under_srun {
            let text = format!("on {}: {error}", this_host());
            Notice::Ended(Ended { host: None, text }).print();
        }
    })
}

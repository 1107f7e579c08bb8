//! Starting all daemons with one `srun`.
//!
//! srun does not encrypt its tasks' streams, and gives every task the same input. So each daemon
//! prints a new X25519 key, and its ticket comes with the secret masked for that key alone.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::process::Command;
use std::sync::mpsc;

use muster_bootstrap::masking::KeyPair;
use rustix::process::Rlimit;
use serde::{Deserialize, Serialize};

use super::agent::{Agent, Ended, Notice};
use super::{SLURM_DAEMON_FLAG, Ticket, read_stamped, stamped};
use crate::placement::Host;

const FLAGS: [&str; 9] = [
    "--ntasks-per-node=1",
    // The daemon is no MPI task, and shares out all of the job's CPUs on its host.
    "--mpi=none",
    "--cpu-bind=none",
    "--overlap",
    // What the loss of a host means is for the head to decide.
    "--no-kill",
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--input=all",
    "--export=ALL",
];

/// Each would narrow the step to what one task was promised, change the number of tasks, or keep
/// the daemons' words from us.
const MISLEADING: [&str; 11] = [
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SLURM_LABELIO",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_EXACT",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
];

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    to: [u8; 32],
    from: [u8; 32],
    /// With its secret masked.
    ticket: Ticket,
}

pub fn command(srun: &[String], hosts: &[Host], executable: &OsStr) -> Command {
    let names = Vec::from_iter(hosts.iter().map(|host| host.name.as_str())).join(",");
    let mut command = Command::new(&srun[0]);
    command.args(&srun[1..]).args(FLAGS).arg(format!("--nodelist={names}"));
    command.args(["--nodes", "--ntasks"].map(|flag| format!("{flag}={}", hosts.len())));
    command.arg(executable).arg(SLURM_DAEMON_FLAG);
    MISLEADING.iter().for_each(|name| _ = command.env_remove(name));
    command
}

pub fn start(
    command: Command,
    hosts: &[Host],
    model: Ticket,
    file_limit: Rlimit,
    post: impl Fn(Ended) + Clone + Send + 'static,
) -> io::Result<Agent> {
    let numbers: HashMap<_, _> = hosts.iter().map(|host| host.name.clone()).zip(0..).collect();
    let (own, (feed, input)) = (KeyPair::new()?, mpsc::channel());
    let answer = move |notice| match notice {
        Notice::Ended(ended) => post(ended),
        Notice::Key { node, key } => match numbers.get(&node) {
            // If srun has gone, its exit is the news.
            Some(&host) => {
                _ = feed.send(stamped(&seal(&own, key, Ticket { host, ..model.clone() })))
            }
            None => {
                post(Ended { host: None, text: format!("srun started one on {node:?} instead") })
            }
        },
    };
    Agent::start(command, None, file_limit, input, answer)
}

/// The daemon's side.
pub fn ask_for_ticket() -> io::Result<Ticket> {
    let own = KeyPair::new()?;
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    Notice::Key { node, key: own.public() }.print();
    open(&own, &mut io::stdin().lock())
}

fn seal(own: &KeyPair, to: [u8; 32], ticket: Ticket) -> Envelope {
    Envelope { to, from: own.public(), ticket: mask(own, to, ticket) }
}

/// Passes over the envelopes for others.
fn open(own: &KeyPair, input: &mut impl Read) -> io::Result<Ticket> {
    let key = own.public();
    loop {
        let Envelope { to, from, ticket } = read_stamped(input)?;
        if to == key {
            return Ok(mask(own, from, ticket));
        }
    }
}

fn mask(own: &KeyPair, peer: [u8; 32], ticket: Ticket) -> Ticket {
    Ticket { secret: own.mask(peer, ticket.secret), ..ticket }
}

#[cfg(test)]
mod tests {
    use muster_bootstrap::wire::Secret;

    use super::*;
    use crate::protocol::Timing;
    use crate::start::Contact;

    #[test]
    fn each_daemon_finds_its_ticket_and_the_stream_never_shows_the_secret() {
        let [head, first, second, other] = [(); 4].map(|()| KeyPair::new().unwrap());
        let contact = Contact { addresses: Vec::new(), timing: Timing(Default::default()) };
        let (secret, mut stream) = (Secret::random().unwrap().0, Vec::new());
        for (host, daemon) in [(0, &first), (1, &second)] {
            let ticket = Ticket { host, secret, contact: contact.clone() };
            stream.extend(stamped(&seal(&head, daemon.public(), ticket)));
        }
        assert!(!stream.windows(8).any(|window| secret.windows(8).any(|part| part == window)));
        let found = |key| open(key, &mut &stream[..]).ok().map(|it| (it.host, it.secret));
        assert_eq!(
            [&first, &second, &other].map(found),
            [Some((0, secret)), Some((1, secret)), None]
        );
    }
}

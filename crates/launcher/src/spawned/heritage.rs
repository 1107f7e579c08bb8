//! What a spawned job takes over from the job that spawns it, and where its ranks go.

use std::path::Path;

use muster_bootstrap::spawn::Program;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::options::{Options, Stdin};
use crate::output::{Label, OutputOptions};
use crate::placement::{Entry, Hosts, Mapping};
use crate::start::{Launcher, RemoteOptions};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heritage {
    /// The same for a job and all its offspring.
    pub fate: u64,
    fault_tolerant: bool,
    quiet: bool,
    label: Label,
    merge: bool,
    remote: RemoteOptions,
    /// With none, ranks run where their root does.
    hosts: Vec<Entry>,
    /// How many of their slots are in use.
    pub taken: usize,
}

impl Heritage {
    pub fn new(options: &Options, hosts: Vec<Entry>, launcher: Launcher, fate: u64) -> Self {
        let Options { fault_tolerant, quiet, ref output, ref remote, .. } = *options;
        let launcher = remote.launcher.or((launcher == Launcher::Slurm).then_some(launcher));
        let (label, remote) = (output.label.clone(), RemoteOptions { launcher, ..remote.clone() });
        Self { fate, fault_tolerant, quiet, label, merge: output.merge, remote, hosts, taken: 0 }
    }

    /// For a root that our `mpiexec` has not started.
    pub fn without_launcher(hosts: Vec<Entry>, taken: usize) -> Self {
        Self { hosts, taken, ..Self::default() }
    }

    /// Once so many more slots are in use, and these hosts are gone.
    pub fn after(&self, taken: usize, lost: &[String]) -> Self {
        let mut heritage = Self { taken: self.taken.saturating_add(taken), ..self.clone() };
        heritage.hosts.retain(|host| !lost.contains(&host.name));
        heritage
    }

    pub fn options(&self) -> Options {
        let (label, merge) = (self.label.clone(), self.merge);
        Options {
            fault_tolerant: self.fault_tolerant,
            quiet: self.quiet,
            remote: self.remote.clone(),
            output: OutputOptions { label, merge, is_spawned: true, ..OutputOptions::default() },
            stdin: Stdin(None),
            ..Options::default()
        }
    }

    /// One slot for each rank, in order. A program with no hosts of its own gets the next of ours.
    pub fn place(&self, programs: &[Program]) -> Result<Vec<Entry>, Error> {
        let (mut slots, mut taken) = (Vec::new(), self.taken);
        for program in programs {
            let mut own = Hosts::default();
            if !program.hosts.is_empty() {
                own.add_list(&program.hosts.to_string_lossy())?;
            }
            if !program.host_file.is_empty() {
                own.add_file(Path::new(&program.host_file))?;
            }
            let (entries, skipped) = match (&own.entries[..], &self.hosts[..]) {
                ([], ours @ [_, ..]) => (ours, taken),
                (own, _) => (own, 0),
            };
            taken += if own.entries.is_empty() { program.ranks } else { 0 };
            let all = skipped.saturating_add(program.ranks);
            slots.extend(Mapping::default().slot_of_each(entries, all)?.drain(skipped..));
        }
        Ok(slots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(heritage: &Heritage, programs: &[(usize, &str)]) -> Result<String, String> {
        let program = |&(ranks, hosts): &(_, &str)| Program {
            ranks,
            hosts: hosts.into(),
            ..Program::default()
        };
        let slots = heritage.place(&Vec::from_iter(programs.iter().map(program)));
        slots.map(|it| it.into_iter().map(|slot| slot.name).collect()).map_err(|it| it.to_string())
    }

    #[test]
    fn ranks_take_the_next_slots_of_living_hosts_unless_they_name_their_own() {
        let hosts = ["a:2", "b:2", "c max_slots=1"].map(|it| Entry::parse(it).unwrap());
        let heritage = Heritage::without_launcher(hosts.into(), 1);
        assert_eq!(place(&heritage, &[(2, ""), (3, "x,y"), (5, "")]).unwrap(), "abxyxbcaab");
        assert_eq!(place(&heritage.after(1, &["b".into()]), &[(2, "")]).unwrap(), "ca");
        assert!(place(&heritage, &[(2, "x max_slots=1")]).unwrap_err().contains("max_slots"));
    }
}

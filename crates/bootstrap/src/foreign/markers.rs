//! Tells from the environment that another launcher started this program, and how to reach it.

use std::io;

use super::pmi::codec::Version;
use crate::JoinError;

/// Variables that show another launcher at work. Our `mpiexec` removes them from its ranks'
/// environment, so a process that sees one was started by that launcher, however they are nested.
/// The `PMI_PORT` of [`crate::tripwire`] is removed before they are looked at.
pub const LAUNCHER_MARKERS: [&str; 4] = ["PMI_FD", "PMI_PORT", "PMIX_RANK", SLURM_SIZE];

const PMI_LAUNCHER: &str = "a PMI launcher such as MPICH's mpiexec";
const PMIX_LAUNCHER: &str = "a PMIx launcher such as srun or Open MPI's mpiexec";
const PMI_SIZE: &str = "PMI_SIZE";
const OMPI_SIZE: &str = "OMPI_COMM_WORLD_SIZE";
/// Set for job steps only. `SLURM_NTASKS` would also be set in a batch script, which runs once.
const SLURM_SIZE: &str = "SLURM_STEP_NUM_TASKS";

/// Fails unless the process is ours or is known to be the only one that was started.
pub fn check(lookup: impl Fn(&str) -> Option<String>) -> Result<(), JoinError> {
    let ours = lookup(crate::wire::JOB_VARIABLE).is_some();
    // The last two are variables that our mpiexec sets too.
    let signs: [(&str, &[&str], &'static str, bool); 6] = [
        (SLURM_SIZE, &[SLURM_SIZE], "Slurm's srun", true),
        ("PMI_FD", &[PMI_SIZE], PMI_LAUNCHER, true),
        ("PMI_PORT", &[], PMI_LAUNCHER, true),
        ("PMIX_RANK", &[OMPI_SIZE, SLURM_SIZE], PMIX_LAUNCHER, true),
        (PMI_SIZE, &[PMI_SIZE], "a PMI launcher", !ours),
        (OMPI_SIZE, &[OMPI_SIZE], "Open MPI's mpiexec", !ours),
    ];
    for (marker, sizes, launcher, applies) in signs {
        let Some(value) = lookup(marker).filter(|_| applies) else { continue };
        let size = sizes.iter().find_map(|name| lookup(name)?.parse::<usize>().ok());
        if size != Some(1) {
            let count = size.map_or("N".to_owned(), |size| size.to_string());
            return Err(JoinError::ForeignLauncher { launcher, marker, value, count });
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// PMI on an inherited socket.
    Descriptor(Version),
    /// PMI-1 at a TCP address.
    Port,
    Pmix,
}

impl Protocol {
    /// That of the innermost launcher. MPICH's and Open MPI's may start their daemons with srun,
    /// whose variables then reach the ranks too.
    pub fn offered(lookup: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let has = |name| lookup(name).is_some();
        let is_mpich = has("MPI_LOCALNRANKS") && !has(crate::wire::JOB_VARIABLE);
        let version = if has("PMI_JOBID") && !is_mpich { Version::Two } else { Version::One };
        let protocol = if has("PMIX_RANK") && has(OMPI_SIZE) && !is_mpich {
            Self::Pmix
        } else if has("PMI_FD") && !(is_mpich && has("PMI_PORT") && has("PMI_JOBID")) {
            Self::Descriptor(version)
        } else if has("PMI_PORT") {
            Self::Port
        } else {
            has("PMIX_RANK").then_some(Self::Pmix)?
        };
        // Its one rank has been multiplied by a launcher that offers nothing.
        (protocol.size(lookup) != Some(1)).then_some(protocol)
    }

    fn size(self, lookup: impl Fn(&str) -> Option<String>) -> Option<usize> {
        let names: &[&str] = match self {
            Self::Descriptor(_) => &[PMI_SIZE],
            Self::Port => &[],
            Self::Pmix => &[OMPI_SIZE, SLURM_SIZE],
        };
        names.iter().find_map(|name| lookup(name)?.parse().ok())
    }

    pub fn failure(self, lookup: impl Fn(&str) -> Option<String>, cause: io::Error) -> JoinError {
        let (marker, launcher) = match self {
            Self::Descriptor(Version::One) => ("PMI_FD", PMI_LAUNCHER),
            Self::Descriptor(Version::Two) => ("PMI_FD", "Slurm's srun"),
            Self::Port => ("PMI_PORT", PMI_LAUNCHER),
            Self::Pmix => ("PMIX_RANK", PMIX_LAUNCHER),
        };
        let value = lookup(marker).unwrap_or_default();
        let count = self.size(lookup).map_or("N".to_owned(), |size| size.to_string());
        JoinError::ForeignProtocol { launcher, marker, value, count, cause }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(environment: &str) -> impl Fn(&str) -> Option<String> {
        let pairs = || environment.split(' ').filter_map(|pair| pair.split_once('='));
        move |name| pairs().find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
    }

    fn accepts(environment: &str) -> bool {
        check(lookup(environment)).is_ok()
    }

    #[test]
    fn the_innermost_launcher_is_joined() {
        let [first, second] = [Version::One, Version::Two].map(Protocol::Descriptor).map(Some);
        for (environment, protocol) in [
            ("SLURM_STEP_NUM_TASKS=2", None),
            ("SLURM_STEP_NUM_TASKS=2 PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=1", None),
            ("PMI_FD=5 PMI_JOBID=1.0", second),
            ("PMI_FD=5 PMI_JOBID=1.0 MPI_LOCALNRANKS=2", first),
            ("PMI_FD=5 PMI_JOBID=1.0 MPI_LOCALNRANKS=2 PMI_PORT=h:1", Some(Protocol::Port)),
            ("PMI_FD=5 PMIX_RANK=0 MPI_LOCALNRANKS=2", first),
            ("PMI_FD=5 PMI_JOBID=1.0 PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=2", Some(Protocol::Pmix)),
        ] {
            assert_eq!(Protocol::offered(lookup(environment)), protocol, "{environment}");
        }
    }

    #[test]
    fn only_several_foreign_copies_need_their_launcher() {
        for fine in [
            "",
            "SLURM_NTASKS=8 SLURM_PROCID=0",
            "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
            "PMI_FD=5 PMI_SIZE=1",
            "MUSTER_JOB=x PMI_SIZE=4 OMPI_COMM_WORLD_SIZE=4",
        ] {
            assert!(accepts(fine), "{fine}");
        }
        for refused in [
            "PMI_FD=5 PMI_SIZE=2",
            "PMI_PORT=h:1",
            "PMIX_RANK=0",
            "OMPI_COMM_WORLD_SIZE=2",
            "SLURM_STEP_NUM_TASKS=2",
            "SLURM_STEP_NUM_TASKS=1 PMI_FD=5 PMI_SIZE=2",
            "MUSTER_JOB=x PMI_FD=5 PMI_SIZE=2",
        ] {
            assert!(!accepts(refused), "{refused}");
        }
    }
}

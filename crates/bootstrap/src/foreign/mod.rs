//! Notices that another launcher started several copies of this program.

pub mod pmi;

use crate::JoinError;

/// Variables that show another launcher at work. Our `mpiexec` removes them from its ranks'
/// environment, so a process that sees one was started by that launcher, however they are nested.
pub const LAUNCHER_MARKERS: [&str; 4] = ["PMI_FD", "PMI_PORT", "PMIX_RANK", SLURM_SIZE];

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
        ("PMI_FD", &[PMI_SIZE], "a PMI launcher such as MPICH's mpiexec", true),
        ("PMI_PORT", &[], "a PMI launcher such as MPICH's mpiexec", true),
        ("PMIX_RANK", &[OMPI_SIZE, SLURM_SIZE], "a PMIx launcher such as Open MPI's mpiexec", true),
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

#[cfg(test)]
mod tests {
    fn accepts(environment: &str) -> bool {
        let pairs = || environment.split(' ').filter_map(|pair| pair.split_once('='));
        super::check(|name| pairs().find(|(key, _)| *key == name).map(|(_, v)| v.to_owned()))
            .is_ok()
    }

    #[test]
    fn only_several_foreign_copies_are_refused() {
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

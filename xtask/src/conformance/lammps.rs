//! The wheel of LAMMPS, whose thermodynamic output must equal that on MPICH.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::job::{Job, on_mpich};
use super::{APPLICATION_RANKS, Checks, input, output_of};
use crate::venv::venv;

const TIME_LIMIT: Duration = Duration::from_secs(300);

pub fn lmp() -> Result<PathBuf> {
    Ok(venv("lammps", &["lammps==2025.7.22.4.0"])?.join("bin/lmp"))
}

pub(super) fn run(checks: &mut Checks) -> Result<()> {
    let lmp = lmp()?;
    let mpich = crate::venv::mpich()?;
    let arguments = ["-in".into(), input("salt.lammps")];
    for ranks in APPLICATION_RANKS {
        checks.check(&format!("lammps-{ranks}"), |prefix, directory| {
            let ours =
                Job::new(prefix, directory, ranks, TIME_LIMIT).run(&lmp, &arguments)?.concat();
            ensure!(ours.contains(&format!(" on {ranks} procs ")), "it was not one job");
            let mut mpiexec = on_mpich(&mpich, directory, ranks, TIME_LIMIT);
            let theirs = output_of(mpiexec.arg(&lmp).args(&arguments))?;
            let (ours, theirs) = (table(&ours), table(&theirs));
            ensure!(
                ours.len() > 1 && ours == theirs,
                "Muster gave {ours:#?} and MPICH {theirs:#?}"
            );
            Ok(format!("{} rows of output equal those on MPICH", ours.len() - 1))
        });
    }
    Ok(())
}

fn table(output: &str) -> Vec<&str> {
    let lines = output.lines().map(str::trim).skip_while(|line| !line.starts_with("Step "));
    lines.take_while(|line| !line.starts_with("Loop time")).collect()
}

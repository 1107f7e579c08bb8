//! PETSc with its solvers as conda-forge builds them, with its MPICH still in the environment.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::job::Job;
use super::{APPLICATION_RANKS, Checks, input};
use crate::venv::conda_of;

const METHODS: [&str; 4] = ["gamg", "hypre", "mumps", "superlu_dist"];
const NORM: &str = "11329.209184";
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub fn python() -> Result<PathBuf> {
    Ok(conda_of("petsc", &["petsc4py=3.25.6", "petsc=*=real*", "mpich"])?.join("bin/python"))
}

pub(super) fn run(checks: &mut Checks) -> Result<()> {
    let python = python()?;
    for ranks in APPLICATION_RANKS {
        checks.check(&format!("petsc-{ranks}"), |prefix, directory| {
            let job = Job::new(prefix, directory, ranks, TIME_LIMIT).swapped();
            let said = job.run(&python, &[input("laplace.py")])?.concat();
            let expected = METHODS.map(|method| format!("{method} on {ranks}: {NORM}\n"));
            ensure!(said == expected.concat(), "it said\n{said}");
            Ok(format!("{} give the norm {NORM}", METHODS.join(", ")))
        });
    }
    Ok(())
}

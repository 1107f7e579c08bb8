//! The tests in mpi4py's source distribution, run by their own `main.py`: on its wheel for the ABI
//! of MPICH, and on a build from source for the standard one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_spec::Abi;

use super::job::{Job, Transport};
use super::{Checks, label, mpicc, output_of};
use crate::venv::venv;

const VERSION: &str = "4.1.2";
const NUMPY: &str = "numpy==2.4.6";
/// For each rank, since they may all share a core.
const TIME_LIMIT: Duration = Duration::from_secs(450);
const RANKS: [usize; 4] = [1, 2, 3, 5];

/// What runs unless the whole matrix is asked for.
const REPRESENTATIVE: (Abi, Transport, usize) = (Abi::Mpich, Transport::Shm, 2);

/// Its loops in Python take much of the suite's time, and send nothing.
const SLOW_AND_LOCAL: &str = "test_util_dtlib";

/// It fails on MPICH too: the wheel treats eight optional Fortran types as null.
const NOT_ON_THE_WHEEL: &str = "test_mpiabi.TestMPIABI.testGetFortranInfo";

/// The tests that rank 0 skips on MPICH 5.0.2.
fn skips_of_mpich(ranks: usize) -> usize {
    if ranks == 1 { 160 } else { 75 }
}

fn requirement() -> String {
    format!("mpi4py=={VERSION}")
}

/// An interpreter that has the wheel.
pub fn python_with_mpi4py() -> Result<PathBuf> {
    Ok(venv("mpi4py", &[&requirement(), NUMPY])?.join("bin/python"))
}

pub fn run(checks: &mut Checks, whole_matrix: bool) -> Result<()> {
    let wheel = python_with_mpi4py()?;
    let main = sources(&wheel, &checks.directory)?.join("test/main.py");
    for abi in Abi::ALL {
        let mixes = Transport::ALL.into_iter().flat_map(|it| RANKS.map(|ranks| (abi, it, ranks)));
        for (_, transport, ranks) in mixes.filter(|&mix| whole_matrix || mix == REPRESENTATIVE) {
            let python = if abi == Abi::Mpich { wheel.clone() } else { build(checks, abi)? };
            let arguments = arguments(&main, abi, whole_matrix);
            let name = format!("mpi4py-{}-{}-{ranks}", label(abi), transport.name());
            checks.check(&name, |prefix, directory| {
                let limit = TIME_LIMIT * ranks as u32;
                let job = Job { abi, transport, ..Job::new(prefix, directory, ranks, limit) };
                let (passed, skipped) = tallies(&job.run(&python, &arguments)?)?[0];
                let most = skips_of_mpich(ranks);
                ensure!(skipped <= most, "rank 0 skipped {skipped} tests, and on MPICH {most}");
                Ok(format!("rank 0 passed {passed} tests and skipped {skipped} (MPICH: {most})"))
            });
        }
    }
    Ok(())
}

fn arguments(main: &Path, abi: Abi, whole_matrix: bool) -> Vec<OsString> {
    let mut arguments = vec![main.into(), "--verbose".into(), "--no-builddir".into()];
    if !whole_matrix {
        arguments.extend(["-e".into(), SLOW_AND_LOCAL.into()]);
    }
    if abi == Abi::Mpich {
        arguments.extend(["-x".into(), NOT_ON_THE_WHEEL.into()]);
    }
    arguments
}

/// An interpreter with an mpi4py that this run has built, since our header may have changed.
pub fn build(checks: &mut Checks, abi: Abi) -> Result<PathBuf> {
    let python = venv(&format!("mpi4py-for-{}", label(abi)), &[NUMPY])?.join("bin/python");
    if !checks.built.contains(&abi) {
        let mut pip = Command::new(&python);
        pip.args([
            "-m",
            "pip",
            "install",
            "--force-reinstall",
            "--no-cache-dir",
            "--no-binary=mpi4py",
        ]);
        pip.arg(requirement()).env("MPICC", mpicc(&checks.prefix, abi));
        // Optimising its one huge C file takes minutes.
        output_of(pip.env("CFLAGS", "-O0"))?;
        checks.built.push(abi);
    }
    Ok(python)
}

/// Each rank's [`tally`].
pub fn tallies(outputs: &[String]) -> Result<Vec<(usize, usize)>> {
    let of_rank = |(rank, output): (usize, &String)| {
        // A process that missed its job would call itself rank 0, and pass alone.
        ensure!(output.contains(&format!("[{rank}@")), "rank {rank} ran as another");
        tally(output).with_context(|| format!("rank {rank} did not pass"))
    };
    outputs.iter().enumerate().map(of_rank).collect()
}

/// The unpacked source distribution.
pub fn sources(python: &Path, directory: &Path) -> Result<PathBuf> {
    crate::venv::sources(python, "mpi4py", VERSION, directory)
}

/// The tests that passed and the skips, if `unittest` closed with success and some test passed.
fn tally(output: &str) -> Option<(usize, usize)> {
    let (ran, closing) = output.rsplit_once("\nRan ")?.1.split_once(' ')?;
    let verdict = closing.lines().nth(2)?.strip_prefix("OK")?;
    let skipped = match verdict {
        "" => 0,
        _ => verdict.strip_prefix(" (skipped=")?.strip_suffix(')')?.parse().ok()?,
    };
    let passed = ran.parse::<usize>().ok()?.checked_sub(skipped)?;
    (passed > 0).then_some((passed, skipped))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_run_with_passes_and_no_failure_has_a_tally() {
        let tally = |verdict| super::tally(&format!("---\nRan 9 tests in 1.0s\n\n{verdict}\n"));
        assert_eq!(["OK", "OK (skipped=2)"].map(tally), [Some((9, 0)), Some((7, 2))]);
        assert_eq!(["FAILED (errors=1)", "OK (skipped=9)", ""].map(tally), [None; 3]);
    }
}

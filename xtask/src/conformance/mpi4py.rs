//! The tests in mpi4py's source distribution, run on its wheel by their own `main.py`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Checks;
use super::job::Job;
use super::left_out::LEFT_OUT;
use crate::venv::venv;
use crate::workspace::root;

const VERSION: &str = "4.1.2";
pub const NUMPY: &str = "numpy==2.4.6";
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub fn requirement() -> String {
    format!("mpi4py=={VERSION}")
}

pub fn run(checks: &mut Checks) -> Result<()> {
    let python = venv("mpi4py", &[&requirement(), NUMPY])?.join("bin/python");
    let main = sources(&python, &checks.directory)?.join("test/main.py");
    let runner = root().join("xtask/src/conformance/mpi4py_main.py");
    let mut arguments =
        vec![runner.into_os_string(), main.into(), "--verbose".into(), "--no-builddir".into()];
    for (name, _) in LEFT_OUT {
        // A module that is left out is not even imported: some call MPI when they are.
        arguments.extend(match name.contains('.') {
            // `main.py` takes a pattern with no star for a substring.
            true => ["-x".into(), format!("*{name}").into()],
            false => ["-e".into(), format!(r"^{name}\.py$").into()],
        });
    }
    for ranks in 1..=3 {
        checks.check(&format!("mpi4py-{ranks}"), |prefix, directory| {
            let job = Job { prefix, directory, ranks, time_limit: TIME_LIMIT, flags: &[] };
            let (passed, skipped) = tallies(&job.run(&python, &arguments)?)?[0];
            Ok(format!("rank 0 passed {passed} tests and skipped {skipped}"))
        });
    }
    Ok(())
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

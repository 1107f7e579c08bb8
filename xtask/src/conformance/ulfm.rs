//! Fault tolerance from Python, on an mpi4py that is built from source against our `mpicc`.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_spec::Abi;

use super::job::Job;
use super::{Checks, label, mpi4py};
use crate::workspace::root;

const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn run(checks: &mut Checks) -> Result<()> {
    let python = mpi4py::build(checks, Abi::Mpich)?;
    let sources = mpi4py::sources(&python, &checks.directory)?;
    let arguments = [sources.join("test/main.py").into_os_string()]
        .into_iter()
        .chain(["--verbose", "--no-builddir", "-i", r"^test_ulfm\.py$"].map(OsString::from));
    let arguments = Vec::from_iter(arguments);
    for (abi, ranks) in [(Abi::Mpich, 2), (Abi::Mpich, 3), (Abi::Mpich, 5), (Abi::Standard, 3)] {
        let python = mpi4py::build(checks, abi)?;
        checks.check(&format!("ulfm-{}-{ranks}", label(abi)), |prefix, directory| {
            let job = Job { abi, ..Job::new(prefix, directory, ranks, TIME_LIMIT) };
            let tallies = mpi4py::tallies(&job.run(&python, &arguments)?)?;
            ensure!(tallies.iter().all(|&(_, skipped)| skipped == 0), "tests were skipped");
            Ok(format!("each rank passed {} tests and skipped none", tallies[0].0))
        });
    }
    checks.check("ulfm-heat", |prefix, directory| {
        let solve = |name: &str, kills: &[&str]| {
            example(&python, prefix, &directory.join(name), "heat_recovery.py", kills)
        };
        let (whole, hurt) = (solve("whole", &[])?, solve("hurt", &["0:300", "3:300", "4:1600"])?);
        ensure!(whole.starts_with("6 of 6 ") && whole.ends_with(": correct\n"), "it said {whole}");
        ensure!(hurt == whole.replacen("6 of", "3 of", 1), "{hurt} differs from {whole}");
        Ok("the same answer after 3 of 6 ranks were killed".into())
    });
    checks.check("ulfm-workers", |prefix, directory| {
        let said = example(&python, prefix, directory, "workers.py", &[])?;
        ensure!(
            said == "78498 primes from 100 tasks, with 2 of 5 workers lost\n",
            "it said {said}"
        );
        Ok(said.trim_end().into())
    });
    Ok(())
}

/// What six ranks of an example print.
fn example(
    python: &Path,
    prefix: &Path,
    directory: &Path,
    name: &str,
    arguments: &[&str],
) -> Result<String> {
    std::fs::create_dir_all(directory)?;
    let flags = &["--with-ft", "ulfm"];
    let job = Job { flags, ..Job::new(prefix, directory, 6, TIME_LIMIT) };
    let script = root().join("examples").join(name).into_os_string();
    let arguments = Vec::from_iter([script].into_iter().chain(arguments.iter().map(Into::into)));
    Ok(job.run(python, &arguments)?.concat())
}

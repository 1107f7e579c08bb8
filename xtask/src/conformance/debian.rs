//! Programs that Debian built against its MPICH: ScaLAPACK's test drivers and NWChem.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::job::Job;
use super::{APPLICATION_RANKS, Checks, input};
use crate::venv::debian;

const TIME_LIMIT: Duration = Duration::from_secs(300);
const ALGEBRA: [&str; 3] = ["libscalapack-mpich2.2", "libblas3", "liblapack3"];
const LIB: &str = "usr/lib/x86_64-linux-gnu";

/// Those that count their passes, for each of the four precisions.
const DRIVERS: [&str; 13] =
    ["lu", "dblu", "dtlu", "gblu", "llt", "pbllt", "ptllt", "inv", "qr", "brd", "hrd", "trd", "ls"];

fn libraries(root: &Path) -> [PathBuf; 3] {
    ["", "blas", "lapack"].map(|name| root.join(LIB).join(name))
}

pub fn scalapack(checks: &mut Checks) -> Result<()> {
    let root = debian(
        "scalapack",
        &[&ALGEBRA[..], &["scalapack-mpi-test", "scalapack-test-common"]].concat(),
    )?;
    let (tests, libraries) = (root.join(LIB).join("scalapack/mpich-tests"), &libraries(&root));
    for ranks in APPLICATION_RANKS {
        checks.check(&format!("scalapack-{ranks}"), |prefix, directory| {
            let inputs = fs::read_dir(root.join("usr/share/scalapack"))?.flatten();
            for entry in inputs.filter(|entry| entry.path().is_file()) {
                fs::write(
                    directory.join(entry.file_name()),
                    without_estimates(&fs::read_to_string(entry.path())?),
                )?;
            }
            let (job, mut total) =
                (Job { libraries, ..Job::new(prefix, directory, ranks, TIME_LIMIT) }, 0);
            for name in
                "sdcz".chars().flat_map(|precision| DRIVERS.map(|it| format!("x{precision}{it}")))
            {
                let report =
                    job.run(&tests.join(&name), &[] as &[&str]).context(name.clone())?.concat();
                let counts = ["passed", "failed"].map(|verdict| count(&report, verdict));
                let [Some(passed @ 1..), Some(0)] = counts else {
                    anyhow::bail!("{name} counted {counts:?}")
                };
                total += passed;
            }
            Ok(format!("{} drivers passed {total} tests and failed none", 4 * DRIVERS.len()))
        });
    }
    Ok(())
}

/// In 2.2.1 `p?lacon` branches on a variable that it never sets, so ranks part ways on any MPI.
fn without_estimates(input: &str) -> String {
    let edit = |line: &str| {
        if line.contains("Test Cond. Est.") { "F\n".into() } else { format!("{line}\n") }
    };
    input.lines().map(edit).collect()
}

fn count(report: &str, verdict: &str) -> Option<usize> {
    let before = report.split_once(&format!(" tests completed and {verdict}"))?.0;
    before.split_whitespace().next_back()?.parse().ok()
}

pub fn nwchem(checks: &mut Checks) -> Result<()> {
    let root = debian(
        "nwchem",
        &[&ALGEBRA[..], &["nwchem-mpich", "nwchem-data", "libpython3.11"]].concat(),
    )?;
    let (libraries, bases) = (&libraries(&root), root.join("usr/share/nwchem/libraries/"));
    let flags = &["-genv", "NWCHEM_BASIS_LIBRARY", bases.to_str().context("a path is not UTF-8")?];
    let mut serial = None;
    for ranks in [1].into_iter().chain(APPLICATION_RANKS) {
        checks.check(&format!("nwchem-{ranks}"), |prefix, directory| {
            // It cuts long paths.
            fs::copy(input("water.nw"), directory.join("water.nw"))?;
            let job = Job { libraries, flags, ..Job::new(prefix, directory, ranks, TIME_LIMIT) };
            let report = job.run(&root.join("usr/bin/nwchem.mpich"), &["water.nw"])?.concat();
            ensure!(
                number_after(&report, "nproc           =")? == ranks as f64,
                "it was not one job"
            );
            let labels = ["Total SCF energy =", "Total MP2 energy", "Total DFT energy ="];
            let energies = labels
                .into_iter()
                .map(|label| number_after(&report, label))
                .collect::<Result<Vec<_>>>()?;
            let expected = if ranks == 1 {
                serial.insert(energies.clone())
            } else {
                serial.as_mut().context("one rank failed")?
            };
            let is_equal = energies.iter().zip(&*expected).all(|(a, b)| (a - b).abs() < 1e-8);
            ensure!(is_equal, "the energies are {energies:?}, and on one rank {expected:?}");
            Ok(format!("the SCF, MP2 and DFT energies are {energies:.8?}"))
        });
    }
    Ok(())
}

fn number_after(report: &str, label: &str) -> Result<f64> {
    let word = report.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.with_context(|| format!("it did not print `{label}`"))?.parse()?)
}

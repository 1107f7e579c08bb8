//! The Intel MPI Benchmarks, as Intel compiled them. They check no data.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Checks;
use super::job::Job;
use crate::venv::intel_runtime;

/// Fewer repetitions, of every default benchmark at every default size.
const PROGRAMS: [(&str, &[&str]); 4] = [
    ("IMB-MPI1", &["-iter", "20,8"]),
    ("IMB-NBC", &["-iter", "20,8"]),
    ("IMB-RMA", &["-iter", "20,8"]),
    ("IMB-P2P", &["-iter", "20", "-pause", "0"]),
];
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub fn bin() -> Result<PathBuf> {
    Ok(intel_runtime()?.join("bin"))
}

pub(super) fn run(checks: &mut Checks) -> Result<()> {
    let bin = bin()?;
    for (program, flags) in PROGRAMS {
        for ranks in [2, 4] {
            checks.check(&format!("{}-{ranks}", program.to_lowercase()), |prefix, directory| {
                let job = Job::new(prefix, directory, ranks, TIME_LIMIT);
                judge(&job.run(&bin.join(program), flags)?[0], ranks)
            });
        }
    }
    Ok(())
}

/// IMB exits with 0 after many of its own errors, so its report has to be read.
fn judge(report: &str, ranks: usize) -> Result<String> {
    let lines = || report.lines().map(str::trim);
    let listed: Vec<_> = lines()
        .skip_while(|line| !line.starts_with("# List of Benchmarks to run"))
        .skip(2)
        .map_while(|line| line.strip_prefix("# "))
        // Some have remarks below them.
        .filter(|name| !name.starts_with(' '))
        .collect();
    ensure!(!listed.is_empty(), "it listed no benchmarks");
    let is_unfit =
        |name| report.contains(&format!("Benchmark {name} is invalid for {ranks} processes"));
    let listed = Vec::from_iter(listed.into_iter().filter(|name| !is_unfit(*name)));
    for name in &listed {
        let is_heading = |line: &str| line.split(' ').take(3).eq(["#", "Benchmarking", name]);
        ensure!(lines().any(is_heading), "{name} did not run");
    }
    for line in [&format!("# #processes = {ranks}"), "# All processes entering MPI_Finalize"] {
        ensure!(lines().any(|printed| printed == line), "it did not print `{line}`");
    }
    // These stand in a row in place of its times.
    for given_up in ["time-out", "out-of-mem", "int-overflow"] {
        ensure!(!report.contains(given_up), "it left out a size with `{given_up}`");
    }
    Ok(format!("{} benchmarks ran to their end", listed.len()))
}

#[cfg(test)]
mod tests {
    use super::judge;

    const REPORT: &str = "# List of Benchmarks to run:\n\n# Bcast\n#     A remark\n# Barrier\n\
        # Stencil\n\n# !! Benchmark Stencil is invalid for 2 processes !!\n\
        # Benchmarking Bcast \n# #processes = 2 \n 4 20 0.5\n# Benchmarking Barrier \n\
        # All processes entering MPI_Finalize\n";

    #[test]
    fn only_a_whole_report_passes() {
        assert_eq!(judge(REPORT, 2).unwrap(), "2 benchmarks ran to their end");
        assert!(judge(REPORT, 4).is_err());
        for part in ["List of", "Benchmarking Barrier", "is invalid", "MPI_Finalize"] {
            assert!(judge(&REPORT.replace(part, ""), 2).is_err(), "{part}");
        }
        assert!(judge(&REPORT.replace("20 0.5", "time-out."), 2).is_err());
    }
}

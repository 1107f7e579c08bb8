//! Runs a program under the staged `mpiexec`.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::loader;

/// Gives each rank's loader a record of its own, then becomes the program.
const RECORD_LOADING: &str = r#"LD_DEBUG=files LD_DEBUG_OUTPUT="$0/loader.$PMI_RANK" exec "$@""#;
/// How much of each rank's output a failure shows.
const TAIL_LINES: usize = 40;

pub struct Job<'a> {
    pub prefix: &'a Path,
    /// The working directory, which also gets the logs.
    pub directory: &'a Path,
    pub ranks: usize,
    pub time_limit: Duration,
    /// For `mpiexec`.
    pub flags: &'a [&'a str],
}

impl Job<'_> {
    /// Each rank's output, if the job ends in time with status 0 and every rank loaded Muster.
    pub fn run(&self, program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<String>> {
        let Job { prefix, directory, ranks, time_limit, flags } = *self;
        // mpiexec ends all that the job started: at its time limit, and when it is killed itself.
        let mut mpiexec = Command::new(prefix.join("bin/mpiexec"));
        mpiexec.args(["-n", &ranks.to_string(), "--timeout", &time_limit.as_secs().to_string()]);
        mpiexec.args(flags).args(["--merge-stderr-to-stdout", "-outfile-pattern", "output.%r"]);
        mpiexec.args(["sh", "-c", RECORD_LOADING]).arg(directory).arg(program).args(arguments);
        mpiexec.current_dir(directory).stdin(Stdio::null());
        mpiexec.env("LD_LIBRARY_PATH", prefix.join("lib"));
        let ended = mpiexec.output().context("cannot run mpiexec")?;

        let outputs: Vec<_> = (0..ranks)
            .map(|rank| fs::read(directory.join(format!("output.{rank}"))).unwrap_or_default())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect();
        if !ended.status.success() {
            let verdict = String::from_utf8_lossy(&ended.stderr);
            let tails: String = outputs.iter().enumerate().map(tail).collect();
            bail!("{}\n{verdict}{}", ended.status, tails.trim_end());
        }
        let library = prefix.join("lib/libmpi.so.12");
        for rank in 0..ranks {
            loader::prove(directory, &format!("loader.{rank}."), &library)
                .with_context(|| format!("rank {rank} did not run on Muster"))?;
        }
        Ok(outputs)
    }
}

fn tail((rank, output): (usize, &String)) -> String {
    let skipped = output.lines().count().saturating_sub(TAIL_LINES);
    output.lines().skip(skipped).map(|line| format!("[{rank}] {line}\n")).collect()
}

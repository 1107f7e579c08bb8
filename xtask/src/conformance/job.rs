//! Runs a program under the staged `mpiexec`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_spec::Abi;

use super::loader;
use crate::test::ISOLATED;

/// Gives each rank's loader a record of its own, then becomes the program.
const RECORD_LOADING: &str = r#"LD_DEBUG=files LD_DEBUG_OUTPUT="$0/loader.$PMI_RANK" exec "$@""#;
/// How much of each rank's output a failure shows.
const TAIL_LINES: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Shm,
    Tcp,
    /// libfabric's `net`, which may pick any interface, and so gets a network of its own.
    Ofi,
}

impl Transport {
    pub const ALL: [Self; 3] = [Self::Shm, Self::Tcp, Self::Ofi];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shm => "shm",
            Self::Tcp => "tcp",
            Self::Ofi => "ofi",
        }
    }
}

pub struct Job<'a> {
    pub prefix: &'a Path,
    /// The working directory, which also gets the logs.
    pub directory: &'a Path,
    pub ranks: usize,
    pub time_limit: Duration,
    /// For `mpiexec`.
    pub flags: &'a [&'a str],
    /// That of the program.
    pub abi: Abi,
    pub transport: Transport,
    /// Directories for the loader to search after ours.
    pub libraries: &'a [PathBuf],
}

impl<'a> Job<'a> {
    /// On shared memory, with the ABI of MPICH.
    pub fn new(prefix: &'a Path, directory: &'a Path, ranks: usize, time_limit: Duration) -> Self {
        let (abi, transport) = (Abi::Mpich, Transport::Shm);
        Self { prefix, directory, ranks, time_limit, flags: &[], abi, transport, libraries: &[] }
    }

    /// For a program whose RPATH names MPICH. Each rank starts as a shell, which hides that.
    pub fn swapped(self) -> Self {
        Self { flags: &["--swap-mpi"], ..self }
    }

    /// Each rank's output, if the job ends in time with status 0 and every rank loaded Muster.
    pub fn run(&self, program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<String>> {
        let Job { prefix, directory, ranks, time_limit, flags, abi, transport, libraries } = *self;
        // mpiexec ends all that the job started: at its time limit, and when it is killed itself.
        let mut mpiexec = Command::new("env");
        if transport == Transport::Ofi {
            mpiexec.args(ISOLATED).env("FI_PROVIDER", "net");
        }
        mpiexec.arg(prefix.join("bin/mpiexec")).env("MUSTER_TRANSPORT", transport.name());
        // So that every suite also tests that the detector raises no false alarm.
        mpiexec.env("MUSTER_DEADLOCK_TIME", "4ms");
        mpiexec.args(["-n", &ranks.to_string(), "--timeout", &time_limit.as_secs().to_string()]);
        mpiexec.args(flags).args(["--merge-stderr-to-stdout", "-outfile-pattern", "output.%r"]);
        mpiexec.args(["sh", "-c", RECORD_LOADING]).arg(directory).arg(program).args(arguments);
        mpiexec.current_dir(directory).stdin(Stdio::null());
        mpiexec.env(
            "LD_LIBRARY_PATH",
            std::env::join_paths([prefix.join("lib")].iter().chain(libraries))?,
        );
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
        let library = prefix.join("lib").join(abi.soname());
        for rank in 0..ranks {
            loader::prove(directory, &format!("loader.{rank}."), &library)
                .with_context(|| format!("rank {rank} did not run on Muster"))?;
        }
        Ok(outputs)
    }
}

/// The start of a command that runs a job for comparison on the MPICH under the prefix `mpich`.
pub fn on_mpich(mpich: &Path, directory: &Path, ranks: usize, time_limit: Duration) -> Command {
    let mut mpiexec = Command::new(mpich.join("bin/mpiexec"));
    mpiexec.args(["-n", &ranks.to_string()]).current_dir(directory);
    mpiexec.env("MPIEXEC_TIMEOUT", time_limit.as_secs().to_string());
    mpiexec.env("LD_LIBRARY_PATH", mpich.join("lib"));
    mpiexec
}

fn tail((rank, output): (usize, &String)) -> String {
    let skipped = output.lines().count().saturating_sub(TAIL_LINES);
    output.lines().skip(skipped).map(|line| format!("[{rank}] {line}\n")).collect()
}

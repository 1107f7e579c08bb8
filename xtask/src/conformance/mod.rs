//! `cargo xtask conformance`: programs that others wrote, run on the staged install.

mod abi;
mod imb;
mod job;
mod loader;
mod meshmode;
mod mpi4py;
mod ulfm;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;
use muster_spec::Abi;

use crate::install::stage;
use crate::workspace::{output_of, target_dir};

#[derive(clap::Args)]
pub struct Args {
    /// The suites to run [default: all]
    #[arg(value_name = "NAME")]
    suites: Vec<Suite>,
    /// Run mpi4py's tests in every mix of ABI, transport and number of ranks
    #[arg(long)]
    whole_matrix: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// Both ABIs' headers and exports against MPICH's
    Abi,
    /// The Intel MPI Benchmarks
    Imb,
    /// The tests of mpi4py
    Mpi4py,
    /// Fault tolerance from mpi4py, built from source
    Ulfm,
    /// meshmode's test of its communication, on three transports
    Meshmode,
}

/// One run of the command, and its tally.
struct Checks {
    /// The install under test.
    prefix: PathBuf,
    /// Holds a directory for each check, and what the suites download.
    directory: PathBuf,
    /// The ABIs that this run has built mpi4py for.
    built: Vec<Abi>,
    passed: usize,
    failed: usize,
}

pub fn main(args: &Args) -> Result<()> {
    let directory = target_dir()?.join("conformance");
    let mut checks =
        Checks { prefix: stage()?, directory, built: Vec::new(), passed: 0, failed: 0 };
    let all = Suite::value_variants().iter();
    for suite in all.filter(|suite| args.suites.is_empty() || args.suites.contains(suite)) {
        let (name, installed) = match suite {
            Suite::Abi => ("abi", abi::run(&mut checks)),
            Suite::Imb => ("imb", imb::run(&mut checks)),
            Suite::Mpi4py => ("mpi4py", mpi4py::run(&mut checks, args.whole_matrix)),
            Suite::Ulfm => ("ulfm", ulfm::run(&mut checks)),
            Suite::Meshmode => ("meshmode", meshmode::run(&mut checks)),
        };
        if let Err(error) = installed {
            checks.failed += 1;
            println!("FAILED {name}: cannot install it: {error:#}");
        }
    }
    println!("conformance: {} passed, {} failed", checks.passed, checks.failed);
    if checks.failed > 0 {
        // Returning an error would print a line after the tally.
        std::process::exit(1);
    }
    Ok(())
}

impl Checks {
    /// Calls `check` with the install's prefix and an empty directory, which is kept for its logs.
    /// It returns a few words on what it saw.
    fn check(&mut self, name: &str, check: impl FnOnce(&Path, &Path) -> Result<String>) {
        let (directory, start) = (self.directory.join(name), Instant::now());
        let result = make_empty(&directory).and_then(|()| check(&self.prefix, &directory));
        let seconds = start.elapsed().as_secs();
        match result {
            Ok(seen) => {
                self.passed += 1;
                println!("ok     {name} ({seconds} s): {seen}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAILED {name} ({seconds} s): {error:#}");
                println!("       Its files are in {}", directory.display());
            }
        }
    }
}

/// In the names of checks.
fn label(abi: Abi) -> &'static str {
    match abi {
        Abi::Mpich => "mpich",
        Abi::Standard => "standard",
    }
}

/// An install's C compiler for an ABI.
fn mpicc(prefix: &Path, abi: Abi) -> PathBuf {
    prefix.join(if abi == Abi::Mpich { "bin/mpicc" } else { "bin/mpicc_abi" })
}

fn make_empty(directory: &Path) -> Result<()> {
    let make = || {
        if directory.exists() {
            fs::remove_dir_all(directory)?;
        }
        fs::create_dir_all(directory)
    };
    make().with_context(|| format!("cannot make {}", directory.display()))
}

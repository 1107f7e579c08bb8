//! `cargo xtask conformance`: programs that others wrote, run on the staged install.

mod abi;
mod cargo;
mod coarrays;
mod debian;
mod files;
pub(crate) mod imb;
mod job;
pub(crate) mod lammps;
mod loader;
mod meshmode;
mod mpi4py;
pub(crate) mod petsc;
mod rsmpi;
mod stuck;
mod ulfm;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
pub use mpi4py::python_with_mpi4py;
use muster_spec::Abi;

use crate::install::stage;
use crate::workspace::{output_of, root, target_dir};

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
    /// Deadlock reports for Python programs
    Stuck,
    /// meshmode's test of its communication, on three transports
    Meshmode,
    /// h5py, netCDF4 and PnetCDF
    Files,
    /// PETSc with hypre, MUMPS and SuperLU_DIST
    Petsc,
    /// LAMMPS, against its output on MPICH
    Lammps,
    /// The test drivers of ScaLAPACK
    Scalapack,
    /// NWChem, against its energies on one rank
    Nwchem,
    /// The tests of OpenCoarrays
    Coarrays,
    /// The examples of the Rust crate mpi
    Rsmpi,
    /// `cargo install` and nextest, from a git URL
    Cargo,
}

const APPLICATION_RANKS: [usize; 2] = [2, 4];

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
        let installed = match suite {
            Suite::Abi => abi::run(&mut checks),
            Suite::Imb => imb::run(&mut checks),
            Suite::Mpi4py => mpi4py::run(&mut checks, args.whole_matrix),
            Suite::Ulfm => ulfm::run(&mut checks),
            Suite::Stuck => stuck::run(&mut checks),
            Suite::Meshmode => meshmode::run(&mut checks),
            Suite::Files => files::run(&mut checks),
            Suite::Petsc => petsc::run(&mut checks),
            Suite::Lammps => lammps::run(&mut checks),
            Suite::Scalapack => debian::scalapack(&mut checks),
            Suite::Nwchem => debian::nwchem(&mut checks),
            Suite::Coarrays => coarrays::run(&mut checks),
            Suite::Rsmpi => rsmpi::run(&mut checks),
            Suite::Cargo => cargo::run(&mut checks),
        };
        if let Err(error) = installed {
            checks.failed += 1;
            let name = suite.to_possible_value().expect("no suite is hidden");
            println!("FAILED {}: cannot install it: {error:#}", name.get_name());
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

/// Runs many small tests, each in a directory of its own, and names all that fail.
fn each_passes(
    names: &[impl AsRef<str>],
    directory: &Path,
    test: impl Fn(&str, &Path) -> Result<()>,
) -> Result<String> {
    let failure = |name: &str| {
        let own = directory.join(name);
        make_empty(&own)
            .and_then(|()| test(name, &own))
            .err()
            .map(|error| format!("\n{name}: {error:#}"))
    };
    let failures: String = names.iter().filter_map(|name| failure(name.as_ref())).collect();
    ensure!(
        !names.is_empty() && failures.is_empty(),
        "of {} programs, these failed:{failures}",
        names.len()
    );
    Ok(format!("all {} programs passed", names.len()))
}

/// What we wrote for an application to run.
pub(crate) fn input(name: &str) -> PathBuf {
    root().join("xtask/src/conformance/inputs").join(name)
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

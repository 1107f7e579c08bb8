//! One executable that is `mpiexec`, a compiler wrapper or `muster`, by the name it is called under.

mod info;
mod modules;
mod wrapper;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use wrapper::Language;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Muster, an implementation of MPI. Start jobs with mpiexec; compile with mpicc, mpicxx or mpifort.
#[derive(Parser)]
#[command(name = "muster", version)]
enum Muster {
    /// Show the version, ABIs, transports and settings
    Info,
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called_as = PathBuf::from(arguments.next().unwrap_or_default());
    // Distributions add suffixes, as in `mpicc.muster`.
    let name = called_as.file_prefix().unwrap_or_default().to_string_lossy();
    run(&name, arguments.collect()).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{name}: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(name: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    let prefix = prefix()?;
    match name {
        "mpiexec" | "mpirun" => {
            let install =
                muster_launcher::Install { lib_dir: &prefix.join("lib"), version: &version_line() };
            return Ok(muster_launcher::mpiexec(arguments, &install).into());
        }
        "mpicc" | "mpicc_abi" => wrapper::run(name, Language::C, &prefix, arguments)?,
        "mpicxx" | "mpic++" | "mpicxx_abi" | "mpic++_abi" => {
            wrapper::run(name, Language::Cxx, &prefix, arguments)?
        }
        "mpifort" | "mpif90" | "mpif77" => {
            wrapper::run(name, Language::Fortran, &prefix, arguments)?
        }
        _ => match Muster::parse() {
            Muster::Info => print(info::report(&prefix)?.as_bytes())?,
        },
    }
    Ok(ExitCode::SUCCESS)
}

/// Found from the executable, so that an install can be moved.
fn prefix() -> Result<PathBuf> {
    let executable =
        std::env::current_exe().context("cannot find this executable through /proc")?;
    Ok(executable.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned())
}

/// Tools tell the dialects apart by looking for `MPICH` or Open MPI's name in this.
fn version_line() -> String {
    format!("Muster {VERSION}, with the ABI of MPICH {}", mpich_version())
}

/// The release whose ABI `libmpi.so.12` has.
fn mpich_version() -> String {
    muster_spec::MPICH_RELEASE.map(|part| part.to_string()).join(".")
}

fn print(text: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

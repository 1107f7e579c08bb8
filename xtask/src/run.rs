//! `cargo xtask run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::install::stage;
use crate::workspace::{execute, target_dir};

#[derive(clap::Args)]
pub struct Args {
    /// The number of ranks
    #[arg(short = 'n', value_name = "RANKS", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    ranks: u32,
    /// A C, C++ or Fortran source file
    source: PathBuf,
    /// Arguments for the program
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// Becomes `mpiexec`, so that signals and the exit status are the job's.
pub fn main(args: &Args) -> Result<()> {
    let source = &args.source;
    ensure!(source.is_file(), "{} is not a file", source.display());
    let wrapper = match source.extension().and_then(|extension| extension.to_str()) {
        Some("c") => "mpicc",
        Some("cc" | "cpp" | "cxx" | "C") => "mpicxx",
        Some("f" | "F" | "f90" | "F90") => "mpifort",
        _ => bail!(
            "{} is not a C, C++ or Fortran source file (.c, .cc, .cpp, .cxx, .f, .f90)",
            source.display()
        ),
    };
    let bin = stage()?.join("bin");
    let directory = target_dir()?.join("run");
    std::fs::create_dir_all(&directory)?;
    let program = directory.join(source.file_stem().unwrap_or_default());
    execute(
        Command::new(bin.join(wrapper)).arg("-O2").arg(source).arg("-o").arg(&program).arg("-lm"),
    )?;

    let mut mpiexec = Command::new(bin.join("mpiexec"));
    mpiexec.args(["-n", &args.ranks.to_string()]).arg(program).args(&args.arguments);
    Err(mpiexec.exec()).context("cannot run mpiexec")
}

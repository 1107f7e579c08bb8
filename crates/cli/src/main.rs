//! One executable that is `mpiexec`, a compiler wrapper or `muster`, by the name it is called under.

mod info;
mod install;
mod libraries;
mod modules;
mod status;
mod wrapper;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use wrapper::Language;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Muster, an implementation of MPI. Start jobs with mpiexec; compile with mpicc, mpicxx or mpifort.
#[derive(Parser)]
#[command(name = "muster", version)]
enum Muster {
    /// Show the version, ABIs, transports and settings
    Info,
    /// Show what each rank of your running jobs is doing
    Status(status::Args),
    /// Write the commands, libraries and headers for C, C++ and Fortran under a prefix
    Install {
        /// Where to install
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
    },
    /// Print the script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

/// The commands that this executable is too.
#[derive(Clone, Copy)]
enum Tool {
    Mpiexec,
    Wrapper(Language),
}

impl Tool {
    /// Each with the name that an install links to `muster`.
    const ALL: [(&str, Self); 11] = [
        ("mpiexec", Self::Mpiexec),
        ("mpirun", Self::Mpiexec),
        ("mpicc", Self::Wrapper(Language::C)),
        ("mpicxx", Self::Wrapper(Language::Cxx)),
        ("mpic++", Self::Wrapper(Language::Cxx)),
        ("mpifort", Self::Wrapper(Language::Fortran)),
        ("mpif90", Self::Wrapper(Language::Fortran)),
        ("mpif77", Self::Wrapper(Language::Fortran)),
        ("mpicc_abi", Self::Wrapper(Language::C)),
        ("mpicxx_abi", Self::Wrapper(Language::Cxx)),
        ("mpic++_abi", Self::Wrapper(Language::Cxx)),
    ];

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|&(known, _)| known == name).map(|(_, tool)| tool)
    }
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().peekable();
    let called_as = PathBuf::from(arguments.next().unwrap_or_default());
    // Distributions add suffixes, as in `mpicc.muster`.
    let mut name = called_as.file_prefix().unwrap_or_default().to_string_lossy();
    // Where there can be no links, as in a wheel, `muster mpicc` stands for `mpicc`.
    let is_tool = |word: &OsString| word.to_str().and_then(Tool::named).is_some();
    if let Some(tool) = arguments.next_if(|word| Tool::named(&name).is_none() && is_tool(word)) {
        name = tool.to_string_lossy().into_owned().into();
    }
    run(&name, arguments.collect()).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{name}: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(name: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    let prefix = prefix()?;
    match Tool::named(name) {
        Some(Tool::Mpiexec) => {
            let install =
                muster_launcher::Install { lib_dir: &prefix.join("lib"), version: &version_line() };
            return Ok(muster_launcher::mpiexec(arguments, &install).into());
        }
        Some(Tool::Wrapper(language)) => wrapper::run(name, language, &prefix, arguments)?,
        None => match Muster::parse() {
            Muster::Info => print(info::report(&prefix)?.as_bytes())?,
            Muster::Status(args) => status::run(&args)?,
            Muster::Install { prefix } => {
                install::install(&prefix)?;
                let bin = prefix.canonicalize()?.join("bin");
                print(format!("Installed Muster. Add {} to PATH.\n", bin.display()).as_bytes())?;
            }
            Muster::Completions { shell } => print(&completions(shell))?,
        },
    }
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Muster::command(), "muster", &mut script);
    script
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

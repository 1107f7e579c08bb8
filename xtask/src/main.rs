use std::process::ExitCode;

use clap::Parser;

/// Builds, installs and tests Muster.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Build Muster and write bin, lib and include under a prefix
    Install(xtask::install::Args),
    /// Build Muster, and pack it as a tarball and as a Python wheel
    Dist(xtask::dist::Args),
    /// Build Muster, compile a C, C++ or Fortran source file with it, and run that
    Run(xtask::run::Args),
    /// Run all tests
    Test(xtask::test::Args),
    /// Kill ranks at random moments, in thousands of jobs
    Soak(xtask::soak::Args),
    /// Measure Muster beside MPICH, Open MPI and Intel MPI
    Bench(xtask::bench::Args),
    /// Install third-party programs and run them on Muster
    Conformance(xtask::conformance::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Install(args) => xtask::install::main(&args),
        Task::Dist(args) => xtask::dist::main(&args),
        Task::Run(args) => xtask::run::main(&args),
        Task::Test(args) => xtask::test::main(&args),
        Task::Soak(args) => xtask::soak::main(&args),
        Task::Bench(args) => xtask::bench::main(&args),
        Task::Conformance(args) => xtask::conformance::main(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

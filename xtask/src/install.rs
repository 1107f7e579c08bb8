//! `cargo xtask install`: builds Muster, which then installs itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use muster_spec::LIBRARY_PACKAGES;

use crate::workspace::{cargo, execute, output_of, target_dir};

#[derive(clap::Args)]
pub struct Args {
    /// Where to install
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

pub fn main(args: &Args) -> Result<()> {
    install(&args.prefix).map(|report| print!("{report}"))
}

/// Brings the install under the target directory up to date, and returns its prefix.
pub fn stage() -> Result<PathBuf> {
    let prefix = target_dir()?.join("stage");
    install(&prefix)?;
    Ok(prefix)
}

/// Builds for release, and returns what `muster install` has said.
fn install(prefix: &Path) -> Result<String> {
    let mut build = cargo();
    // Without its feature, `muster` takes the libraries from beside it, and does not build its own.
    build.args(["build", "--release", "--no-default-features", "--lib", "--bin=muster"]);
    build.arg("--package=muster-cli");
    execute(build.args(LIBRARY_PACKAGES.map(|it| format!("--package={}", it.name))))?;
    let mut muster = Command::new(target_dir()?.join("release/muster"));
    output_of(muster.args(["install", "--prefix"]).arg(prefix))
}

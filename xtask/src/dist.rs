//! `cargo xtask dist`: an install as a tarball and as a wheel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::install::stage;
use crate::workspace::{execute, output_of, root, target_dir};

#[derive(clap::Args)]
pub struct Args {
    /// Where to put them [default: target/dist]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub struct Archives {
    pub tarball: PathBuf,
    pub wheel: PathBuf,
}

pub fn main(args: &Args) -> Result<()> {
    let directory = args.output.clone().unwrap_or(target_dir()?.join("dist"));
    let Archives { tarball, wheel } = pack(&stage()?, &directory)?;
    println!("{}\n{}", tarball.display(), wheel.display());
    Ok(())
}

/// Both leave out the Fortran modules that were built here.
pub fn pack(prefix: &Path, directory: &Path) -> Result<Archives> {
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot make {}", directory.display()))?;
    let mut python = Command::new("python3");
    python.arg(root().join("python/build_backend.py")).args([prefix, directory]);
    let wheel = output_of(&mut python)?.trim_end().to_owned();

    // The wheel's platform names the oldest glibc.
    let platform = wheel.trim_end_matches(".whl").rsplit('-').next().unwrap_or_default();
    let top = format!("muster-{}", env!("CARGO_PKG_VERSION"));
    let tarball = std::path::absolute(directory.join(format!("{top}-{platform}.tar.gz")))?;
    let mut tar = Command::new("tar");
    tar.args([
        "--create",
        "--gzip",
        "--owner=0",
        "--group=0",
        "--mode=a+rX",
        "--exclude=./lib/muster",
    ]);
    tar.arg(format!("--transform=s,^\\.,{top},S")).arg("--file").arg(&tarball);
    execute(tar.arg(".").current_dir(prefix))?;
    Ok(Archives { tarball, wheel: directory.join(wheel) })
}

//! `cargo xtask test`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::install::stage;
use crate::workspace::{cargo, execute, target_dir};

/// Names the install that the tests are to use. Without it they stage one themselves.
pub const PREFIX_VARIABLE: &str = "XTASK_TEST_PREFIX";
/// Lists the transports on which every messaging and kill test runs, with commas.
pub const TRANSPORTS_VARIABLE: &str = "XTASK_TEST_TRANSPORTS";
pub const ALL_TRANSPORTS: &str = "all";

/// From conda-forge. The system's is Debian's 1.17.
const LIBFABRIC_2: &str = "libfabric1=2.6.0";

#[derive(clap::Args)]
pub struct Args {
    /// Run every messaging and kill test on IPv6 and on each libfabric provider too
    #[arg(long)]
    all_transports: bool,
}

pub fn main(args: &Args) -> Result<()> {
    libfabric_2()?;
    let mut tests = cargo();
    tests.args(["test", "--workspace"]).env(PREFIX_VARIABLE, stage()?);
    execute(tests.envs(args.all_transports.then_some((TRANSPORTS_VARIABLE, ALL_TRANSPORTS))))?;

    // Other flags rebuild everything, so the models get a target directory of their own.
    let mut loom = cargo();
    loom.args(["test", "--release", "-p", "muster-transport", "--lib", "--target-dir"]);
    execute(loom.arg(target_dir()?.join("loom")).env("RUSTFLAGS", "--cfg loom"))
}

/// The directory of a libfabric 2 and of what it needs. It is installed on first use.
pub fn libfabric_2() -> Result<PathBuf> {
    let root = target_dir()?.join(LIBFABRIC_2.replace('=', "-"));
    let (environment, stamp) = (root.join("environment"), root.join("installed"));
    fs::create_dir_all(&root)?;
    let turn = File::create(root.join("lock"))?;
    turn.lock()?;
    if !stamp.exists() {
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge"]);
        execute(create.arg("-p").arg(&environment).arg(LIBFABRIC_2))?;
        File::create(stamp)?;
    }
    Ok(environment.join("lib"))
}

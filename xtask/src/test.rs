//! `cargo xtask test`.

use std::path::PathBuf;

use anyhow::Result;

use crate::install::stage;
use crate::venv::conda;
use crate::workspace::{cargo, execute, target_dir};

/// Names the install that the tests are to use. Without it they stage one themselves.
pub const PREFIX_VARIABLE: &str = "XTASK_TEST_PREFIX";
/// Lists the transports on which every messaging and kill test runs, with commas.
pub const TRANSPORTS_VARIABLE: &str = "XTASK_TEST_TRANSPORTS";
pub const ALL_TRANSPORTS: &str = "all";

/// Gives a new network namespace loopback and `v0`, which leads nowhere.
const FURNISH: &str = "PATH=$PATH:/usr/sbin:/sbin && ip link set lo up \
    && ip link add v0 type veth peer name v1 && ip address add 10.9.0.1/24 dev v0 \
    && ip link set v0 up && ip link set v1 up \
    && until ip link show v0 | grep -q 'state UP'; do sleep 0.01; done && exec \"$@\"";

/// Runs the command that follows it in a new network namespace, with the addresses `127.0.0.1`,
/// `::1` and `10.9.0.1`.
pub const ISOLATED: [&str; 7] = ["unshare", "--net", "--map-root-user", "sh", "-c", FURNISH, "sh"];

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
    tests.args(["test", "--workspace", "--no-fail-fast"]).env(PREFIX_VARIABLE, stage()?);
    execute(tests.envs(args.all_transports.then_some((TRANSPORTS_VARIABLE, ALL_TRANSPORTS))))?;

    // Other flags rebuild everything, so the models get a target directory of their own.
    let mut loom = cargo();
    loom.args(["test", "--release", "-p", "muster-transport", "--lib", "--target-dir"]);
    // They run as fast without the release profile's slow build.
    loom.env("CARGO_PROFILE_RELEASE_LTO", "off").env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16");
    execute(loom.arg(target_dir()?.join("loom")).env("RUSTFLAGS", "--cfg loom"))
}

/// The directory of a libfabric 2 and of what it needs. It is installed on first use.
pub fn libfabric_2() -> Result<PathBuf> {
    Ok(conda(LIBFABRIC_2)?.join("lib"))
}

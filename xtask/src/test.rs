//! `cargo xtask test`.

use anyhow::Result;

use crate::install::stage;
use crate::workspace::{cargo, execute, target_dir};

/// Names the install that the tests are to use. Without it they stage one themselves.
pub const PREFIX_VARIABLE: &str = "XTASK_TEST_PREFIX";

pub fn main() -> Result<()> {
    execute(cargo().args(["test", "--workspace"]).env(PREFIX_VARIABLE, stage()?))?;

    // Other flags rebuild everything, so the models get a target directory of their own.
    let mut loom = cargo();
    loom.args(["test", "--release", "-p", "muster-transport", "--lib", "--target-dir"]);
    execute(loom.arg(target_dir()?.join("loom")).env("RUSTFLAGS", "--cfg loom"))
}

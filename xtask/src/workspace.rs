//! Where things are, and how commands are run.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// The Cargo that started us, at the workspace's root.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Asked of Cargo, since variables and configuration files can both move it.
pub fn target_dir() -> Result<PathBuf> {
    let arguments = ["metadata", "--no-deps", "--format-version", "1"];
    let metadata: serde_json::Value = serde_json::from_str(&output_of(cargo().args(arguments))?)?;
    Ok(metadata["target_directory"].as_str().context("cargo named no target directory")?.into())
}

/// Runs a command that has to succeed.
pub fn execute(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

/// The standard output of a command that has to succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    Ok(muster_spec::command::output_of(command)?)
}

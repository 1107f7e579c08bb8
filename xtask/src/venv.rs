//! Python environments under the target directory, for programs that come from PyPI.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{execute, target_dir};

/// The prefix of the environment `name`, which holds the wheels of `requirements`. It is reused if
/// it was made from the same requirements, and made anew if not.
pub fn venv(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    let prefix = target_dir()?.join("venv").join(name);
    // Written last, so that an interrupted install is not taken for a whole one.
    let record = prefix.join("requirements.txt");
    let wanted = requirements.join("\n") + "\n";
    if fs::read_to_string(&record).is_ok_and(|installed| installed == wanted) {
        return Ok(prefix);
    }
    eprintln!("Installing {} into {}", requirements.join(" "), prefix.display());
    execute(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&prefix))
        .context("Python 3 with its venv module is needed")?;
    let mut pip = Command::new(prefix.join("bin/python"));
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
    execute(pip.arg("--only-binary=:all:").args(requirements))?;
    fs::write(&record, wanted).with_context(|| format!("cannot write {}", record.display()))?;
    Ok(prefix)
}

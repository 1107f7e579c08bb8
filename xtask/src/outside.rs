//! Muster as Cargo's users get it: from a git URL, with no checkout at hand.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::workspace::{output_of, root, target_dir};

/// Where builds from that URL go, so that they share what they can.
pub fn build_directory() -> Result<PathBuf> {
    Ok(target_dir()?.join("outside/target"))
}

/// The URL of a repository that holds the working tree, committed or not. The same files give the
/// same commit, which Cargo then need not build again.
pub fn repository() -> Result<String> {
    let directory = target_dir()?.join("outside/muster.git");
    fs::create_dir_all(&directory)?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        for role in ["AUTHOR", "COMMITTER"] {
            let fields = [("NAME", "xtask"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00Z")];
            git.envs(fields.map(|(field, value)| (format!("GIT_{role}_{field}"), value)));
        }
        git.env("GIT_DIR", &directory).env("GIT_WORK_TREE", root()).env_remove("GIT_INDEX_FILE");
        output_of(git.args(arguments).current_dir(root()))
    };
    git(&["init"])?;
    git(&["add", "--all"])?;
    let commit =
        git(&["commit-tree", "--no-gpg-sign", "-m", "Muster", git(&["write-tree"])?.trim()])?;
    git(&["update-ref", "HEAD", commit.trim()])?;
    Ok(format!("file://{}", directory.display()))
}

/// `tests/outside` as a new project that depends on [`repository`].
pub fn project() -> Result<TempDir> {
    let (directory, url) = (tempfile::tempdir()?, repository()?);
    // The lock file keeps a new release of some other crate from failing the test.
    let files = ["tests/outside/.", "Cargo.lock"].map(|name| root().join(name));
    output_of(Command::new("cp").arg("-r").args(files).arg(directory.path()))?;
    let manifest = format!(
        "[package]\nname = 'outside'\nedition = '2024'\n\
         [dependencies]\nmuster-mpi = {{ git = {url:?} }}\n\
         [profile.dev]\ndebug = false\n"
    );
    fs::write(directory.path().join("Cargo.toml"), manifest)?;
    Ok(directory)
}

//! The examples of the crate `mpi`, built against our `mpicc`. They assert their results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::job::Job;
use super::{APPLICATION_RANKS, Checks, output_of};
use crate::workspace::cargo;

const MANIFEST: &str = "[package]\nname = 'fetcher'\nedition = '2024'\n[lib]\npath = 'none'\n\
    [dependencies]\nmpi = '=0.8.2'\n[workspace]\n";
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn run(checks: &mut Checks) -> Result<()> {
    // Outside the checkout, which Cargo would take for its workspace.
    let scratch = tempfile::tempdir()?;
    let (sources, target) = (fetch(scratch.path())?, checks.directory.join("rsmpi-target"));
    let mut build = cargo();
    build.args(["build", "--examples", "--all-features", "--target-dir"]).arg(&target);
    output_of(build.current_dir(&sources).env("MPICC", checks.prefix.join("bin/mpicc")))?;

    let files = fs::read_dir(sources.join("examples"))?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names =
        Vec::from_iter(files.filter_map(|file| Some(file.strip_suffix(".rs")?.to_owned())));
    names.sort();
    for ranks in APPLICATION_RANKS {
        checks.check(&format!("rsmpi-{ranks}"), |prefix, directory| {
            super::each_passes(&names, directory, |name, directory| {
                let job = Job::new(prefix, directory, ranks, TIME_LIMIT);
                job.run(&target.join("debug/examples").join(name), &[] as &[&str]).map(drop)
            })
        });
    }
    Ok(())
}

/// A copy of the crate as the registry has it.
fn fetch(scratch: &Path) -> Result<PathBuf> {
    let (fetcher, copy) = (scratch.join("fetcher"), scratch.join("mpi"));
    fs::create_dir(&fetcher)?;
    fs::write(fetcher.join("Cargo.toml"), MANIFEST)?;
    let metadata =
        output_of(cargo().args(["metadata", "--format-version", "1"]).current_dir(fetcher))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let package =
        metadata["packages"].as_array().into_iter().flatten().find(|it| it["name"] == "mpi");
    let sources = package.and_then(|it| Path::new(it["manifest_path"].as_str()?).parent());
    output_of(
        Command::new("cp").arg("-r").arg(sources.context("Cargo has not fetched it")?).arg(&copy),
    )?;
    Ok(copy)
}

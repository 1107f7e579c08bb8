//! Muster as applications meet it: from Fortran and Rust, from build systems, from its archives, and in the
//! place of another MPI.

mod archives;
mod build_systems;
mod fortran;
mod rust;
mod swapping;

use std::path::{Path, PathBuf};

use muster_tests::shell;
use tempfile::TempDir;

fn tests() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A copy of `tests/projects`, outside the checkout.
fn project() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let copy = shell("cp \"$1\"/* .").arg(tests().join("projects"));
    copy.current_dir(&directory).run().succeeded();
    directory
}

/// conda-forge's MPICH, whose programs have an RPATH and which has the Fortran bindings.
fn mpich() -> PathBuf {
    xtask::venv::conda("mpich=5.0.2").unwrap()
}

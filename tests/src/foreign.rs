//! The launchers of other MPIs, from their wheels.

use std::path::PathBuf;
use std::sync::LazyLock;

use xtask::venv::{mpich, open_mpi};

pub fn mpich_launcher() -> PathBuf {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| mpich().unwrap().join("bin/mpiexec"));
    PATH.clone()
}

pub fn open_mpi_launcher() -> PathBuf {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| open_mpi().unwrap().join("bin/mpiexec"));
    PATH.clone()
}

//! Each finds Muster with no hint but its commands on the path, or its files for pkg-config.

use std::time::Duration;

use muster_tests::{Job, prefix};

use super::*;

/// The programs run without `mpiexec` too, which takes the run path.
fn builds(job: impl FnOnce(&str) -> Job, script: &str) {
    let run = "for it in ./in_c ./in_cxx ./in_fortran; do $it && mpiexec -n 2 $it || exit; done";
    let (directory, job) = (project(), job(&format!("{{ {script}; }} >&2 && {run}")));
    let outcome = job.current_dir(&directory).limit(Duration::from_secs(300)).run();
    outcome.succeeded().printed(["1 ranks", "2 ranks", "2 ranks"].repeat(3));
}

#[test]
fn cmake() {
    builds(shell, "cmake -B build && cd build && make");
}

#[test]
fn meson() {
    let tools = xtask::venv::venv("meson", &["meson==1.9.1", "ninja==1.13.0"]).unwrap();
    let script = "PATH=$PATH:$1/bin && meson setup build && cd build && ninja";
    builds(|script| shell(script).arg(tools), script);
}

#[test]
fn autotools() {
    builds(shell, "autoreconf --install && ./configure && make");
}

#[test]
fn pkg_config() {
    let script = "mpifort -show \
        && cc sum.c -o in_c $(pkg-config --cflags --libs mpi-c) \
        && c++ sum.cpp -o in_cxx $(pkg-config --cflags --libs mpi-cxx) \
        && gfortran sum.f90 -o in_fortran $(pkg-config --cflags --libs mpi-fort)";
    builds(|script| shell(script).env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig")), script);
}

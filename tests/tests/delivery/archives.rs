//! The tarball and the wheel, in the hands of a user who is not root and has no checkout.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use muster_tests::{Job, prefix};

use super::*;

const IN_C_AND_FORTRAN: &str =
    "mpicc sum.c -o c && mpifort sum.f90 -o f && mpiexec -n 2 ./c && mpiexec -n 2 ./f";

/// Runs `script` in a directory that has the archives, mpi4py's wheel and the environment `env`.
fn as_a_user(script: &str, lines: &[&str]) {
    let directory = project();
    xtask::dist::pack(prefix(), directory.path()).unwrap();
    let download =
        "python3 -m venv fetcher && fetcher/bin/pip download -q --only-binary=:all: mpi4py==4.1.2";
    shell(download).current_dir(&directory).run().succeeded();
    fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();

    let script =
        format!("[ $(id -u) != 0 ] && python3 -m venv env && . env/bin/activate && {script}");
    let home = format!("HOME={}", directory.path().display());
    let job = Job::new("env").args([
        "-i",
        "PATH=/usr/local/bin:/usr/bin:/bin",
        &home,
        "sh",
        "-c",
        &script,
    ]);
    let job = match rustix::process::geteuid().is_root() {
        true => job.under(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]),
        false => job,
    };
    job.current_dir(&directory).limit(Duration::from_secs(300)).run().succeeded().printed(lines);
}

#[test]
fn the_tarball_serves_three_languages_from_where_its_user_cannot_write() {
    let script = format!(
        "tar xf muster-*.tar.gz && mv muster-*/ moved && PATH=$PWD/moved/bin:$PATH \
        && chmod -R a-w moved && trap 'chmod -R u+w moved' EXIT && {IN_C_AND_FORTRAN} && ls -d .cache/muster \
        && pip install -q --no-index mpi4py*.whl \
        && mpiexec -n 2 python -c 'from mpi4py.MPI import COMM_WORLD as w; print(w.allreduce(1), \"ranks\")'"
    );
    as_a_user(&script, &[["2 ranks"; 6].as_slice(), &[".cache/muster"]].concat());
}

#[test]
fn the_wheel_serves_three_languages_and_recovers_from_a_kill() {
    let script = format!(
        "pip install -q --no-index *.whl && {IN_C_AND_FORTRAN} \
        && python -c 'import ctypes, muster.ulfm; ctypes.CDLL(\"env/lib/libmpich.so.12\").MPI_Init' \
        && mpiexec -n 3 --with-ft ulfm python recover.py"
    );
    as_a_user(&script, &["2 ranks"; 6]);
}

#[test]
fn bash_completes_the_subcommands() {
    let script = ". \"$1\" && COMP_WORDS=(muster inf) COMP_CWORD=1 && _muster muster inf muster && echo $COMPREPLY";
    let completions = prefix().join("share/bash-completion/completions/muster");
    Job::new("bash")
        .args(["-c", script, "bash"])
        .arg(completions)
        .run()
        .succeeded()
        .printed(["info"]);
}

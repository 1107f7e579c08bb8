//! Our header and exports against those of the MPICH release whose ABI we match.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_spec::{Abi, MPICH_RELEASE};

use super::job::Job;
use super::{Checks, output_of};
use crate::venv::venv;

/// Macros are checked only where they are used, so it uses one of each kind.
const CXX_PROGRAM: &str = r#"#include <mpi.h>
#include <iostream>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int ranks = 1, key = MPI_KEYVAL_INVALID;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, MPI_BOTTOM);
    MPI_Iallreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    std::cout << ranks << " ranks\n";
    return MPI_Finalize();
}
"#;

pub fn run(checks: &mut Checks) -> Result<()> {
    let release = MPICH_RELEASE.map(|part| part.to_string()).join(".");
    let mpich = venv("mpich", &[&format!("mpich=={release}")])?;
    checks.check("abi-header", |prefix, directory| header(prefix, &mpich, directory));
    checks.check("abi-exports", |prefix, _| exports(prefix, &mpich));
    checks.check("abi-cxx", cxx);
    Ok(())
}

fn header(prefix: &Path, mpich: &Path, directory: &Path) -> Result<String> {
    let source = directory.join("probe.c");
    fs::write(&source, muster_spec::abi_probe(Abi::Mpich))?;
    let probe = |name, install: &Path| {
        let (program, include) = (directory.join(name), install.join("include"));
        // Without it the compiler might find some other mpi.h.
        ensure!(include.join("mpi.h").is_file(), "{} has no mpi.h", include.display());
        let mut cc = Command::new("cc");
        output_of(cc.args(["-std=c11", "-I"]).arg(include).arg(&source).arg("-o").arg(&program))?;
        output_of(&mut Command::new(program))
    };
    let (ours, theirs) = (probe("muster", prefix)?, probe("mpich", mpich)?);
    let differences: String = (ours.lines().zip(theirs.lines()))
        .filter(|(ours, theirs)| ours != theirs)
        .map(|(ours, theirs)| format!("\n{ours}, but MPICH has {theirs}"))
        .collect();
    ensure!(ours == theirs, "the headers differ{differences}");
    Ok(format!("{} values and every prototype equal MPICH's", ours.lines().count()))
}

fn exports(prefix: &Path, mpich: &Path) -> Result<String> {
    let (ours, theirs) = (symbols(prefix)?, symbols(mpich)?);
    ensure!(theirs.contains("function MPI_Init"), "cannot read MPICH's symbols");
    let missing: Vec<_> = theirs.difference(&ours).map(String::as_str).collect();
    ensure!(missing.is_empty(), "not exported: {}", missing.join(", "));
    Ok(format!("all {} of MPICH's MPI_ and PMPI_ symbols", theirs.len()))
}

/// Each as its kind and its name.
fn symbols(install: &Path) -> Result<BTreeSet<String>> {
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only", "--portability"]);
    let symbol = |line: &str| {
        let (name, rest) = line.split_once(' ')?;
        let kind = if rest.starts_with(['T', 'W']) { "function" } else { "variable" };
        (name.starts_with("MPI_") || name.starts_with("PMPI_")).then(|| format!("{kind} {name}"))
    };
    Ok(output_of(nm.arg(install.join("lib/libmpi.so.12")))?.lines().filter_map(symbol).collect())
}

fn cxx(prefix: &Path, directory: &Path) -> Result<String> {
    let (source, program) = (directory.join("main.cpp"), directory.join("main"));
    fs::write(&source, CXX_PROGRAM)?;
    let standards = ["c++98", "c++11", "c++20"];
    for standard in standards {
        let mut mpicxx = Command::new(prefix.join("bin/mpicxx"));
        mpicxx.arg(format!("-std={standard}"));
        mpicxx.args(["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]);
        // C++98 has no `long long`, which MPI requires.
        output_of(mpicxx.arg("-Wno-long-long").arg(&source).arg("-o").arg(&program))?;
    }
    let job = Job { prefix, directory, ranks: 2, time_limit: Duration::from_secs(60), flags: &[] };
    let outputs = job.run(&program, &[] as &[&str])?;
    ensure!(outputs == ["2 ranks\n"; 2], "it printed {outputs:?}");
    Ok(format!("no warning as {}, and it runs", standards.join(", ")))
}

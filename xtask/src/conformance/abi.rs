//! Our headers and exports against those of the MPICH release whose two ABIs we match.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_spec::Abi;

use super::job::{Job, on_mpich};
use super::{Checks, label, output_of};
use crate::workspace::root;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Names in MPICH's headers that serve only those headers.
const MPICH_ALONE: [&str; 6] = [
    "MPI_PROTO_H_INCLUDED",
    "MPI_H_ABI",
    "MPI_ABI",
    "MPI_ABI_Aint",
    "MPI_ABI_Count",
    "MPI_ABI_Offset",
];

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
    let mpich = crate::venv::mpich()?;
    for abi in Abi::ALL {
        let name = |check| format!("abi-{}-{check}", label(abi));
        checks.check(&name("header"), |prefix, directory| header(abi, prefix, &mpich, directory));
        checks.check(&name("exports"), |prefix, _| exports(abi, prefix, &mpich));
        checks.check(&name("cxx"), |prefix, directory| cxx(abi, prefix, directory));
        checks.check(&name("swap"), |prefix, directory| swap(abi, prefix, &mpich, directory));
    }
    Ok(())
}

/// The C compiler, with the `mpi.h` of `abi` in an install of ours or of MPICH's.
fn compiler(abi: Abi, install: &Path, is_ours: bool) -> Result<Command> {
    let include = install.join(if is_ours { abi.include_folder() } else { "include" });
    // Without it the compiler might find some other mpi.h.
    ensure!(include.join("mpi.h").is_file(), "{} has no mpi.h", include.display());
    let mut cc = Command::new("cc");
    cc.args(["-std=c11", "-I"]).arg(include);
    cc.args((abi == Abi::Standard && !is_ours).then_some("-DMPI_ABI"));
    Ok(cc)
}

/// The standard's names in a header, of macros too.
fn names(mut cc: Command, directory: &Path) -> Result<BTreeSet<String>> {
    let source = directory.join("names.c");
    fs::write(&source, "#include <mpi.h>\n")?;
    let text = output_of(cc.args(["-E", "-dD", "-P"]).arg(source))?;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    // MPICH's own tool interface numbers each function with a name like that of `MPI_INT8_T`.
    let is_numbering =
        |word: &str| word.ends_with("_T") && !text.contains(&format!("#define {word} "));
    let is_standard = |word: &&str| {
        word.starts_with("MPI_") && !is_numbering(word) && !MPICH_ALONE.contains(word)
    };
    Ok(words.filter(is_standard).map(String::from).collect())
}

fn header(abi: Abi, prefix: &Path, mpich: &Path, directory: &Path) -> Result<String> {
    let source = directory.join("probe.c");
    fs::write(&source, muster_spec::abi_probe(abi))?;
    let probe = |name, install, is_ours| -> Result<_> {
        let program = directory.join(name);
        output_of(compiler(abi, install, is_ours)?.arg(&source).arg("-o").arg(&program))?;
        let names = names(compiler(abi, install, is_ours)?, directory)?;
        Ok((output_of(&mut Command::new(program))?, names))
    };
    let (ours, our_names) = probe("muster", prefix, true)?;
    let (theirs, their_names) = probe("mpich", mpich, false)?;
    let missing = Vec::from_iter(their_names.difference(&our_names).map(String::as_str));
    ensure!(missing.is_empty(), "our header lacks {}", missing.join(", "));
    let differences: String = (ours.lines().zip(theirs.lines()))
        .filter(|(ours, theirs)| ours != theirs)
        .map(|(ours, theirs)| format!("\n{ours}, but MPICH has {theirs}"))
        .collect();
    ensure!(ours == theirs, "the headers differ{differences}");
    Ok(format!("{} values and every prototype equal MPICH's", ours.lines().count()))
}

fn exports(abi: Abi, prefix: &Path, mpich: &Path) -> Result<String> {
    let (ours, theirs) = (symbols(abi, prefix)?, symbols(abi, mpich)?);
    ensure!(theirs.contains("function MPI_Init"), "cannot read MPICH's symbols");
    let missing: Vec<_> = theirs.difference(&ours).map(String::as_str).collect();
    ensure!(missing.is_empty(), "not exported: {}", missing.join(", "));
    Ok(format!("all {} of MPICH's MPI_ and PMPI_ symbols", theirs.len()))
}

/// Each as its kind and its name.
fn symbols(abi: Abi, install: &Path) -> Result<BTreeSet<String>> {
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only", "--portability"]);
    let symbol = |line: &str| {
        let (name, rest) = line.split_once(' ')?;
        let kind = if rest.starts_with(['T', 'W']) { "function" } else { "variable" };
        (name.starts_with("MPI_") || name.starts_with("PMPI_")).then(|| format!("{kind} {name}"))
    };
    Ok(output_of(nm.arg(install.join("lib").join(abi.soname())))?
        .lines()
        .filter_map(symbol)
        .collect())
}

fn cxx(abi: Abi, prefix: &Path, directory: &Path) -> Result<String> {
    let (source, program) = (directory.join("main.cpp"), directory.join("main"));
    fs::write(&source, CXX_PROGRAM)?;
    let standards = ["c++98", "c++11", "c++20"];
    for standard in standards {
        let mut mpicxx = Command::new(prefix.join("bin/mpicxx"));
        mpicxx.args((abi == Abi::Standard).then_some("-mpi-abi")).arg(format!("-std={standard}"));
        mpicxx.args(["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]);
        // C++98 has no `long long`, which MPI requires.
        output_of(mpicxx.arg("-Wno-long-long").arg(&source).arg("-o").arg(&program))?;
    }
    let job = Job { abi, ..Job::new(prefix, directory, 2, TIME_LIMIT) };
    let outputs = job.run(&program, &[] as &[&str])?;
    ensure!(outputs == ["2 ranks\n"; 2], "it printed {outputs:?}");
    Ok(format!("no warning as {}, and it runs", standards.join(", ")))
}

/// A program that is built against either MPI says the same on the other.
fn swap(abi: Abi, prefix: &Path, mpich: &Path, directory: &Path) -> Result<String> {
    let build = |name: &str, install: &Path, is_ours| -> Result<_> {
        let (program, mut cc) = (directory.join(name), compiler(abi, install, is_ours)?);
        cc.arg(root().join("tests/programs/portable.c")).arg("-o").arg(&program);
        // It leaves out a path for run time, and what MPICH's library itself needs is not our affair.
        output_of(
            cc.arg(install.join("lib").join(abi.soname())).arg("-Wl,--allow-shlib-undefined"),
        )?;
        Ok(program)
    };
    let job = Job { abi, ..Job::new(prefix, directory, 2, TIME_LIMIT) };
    let on_ours = job.run(&build("of-mpich", mpich, false)?, &[] as &[&str])?.concat();

    let of_muster = build("of-muster", prefix, true)?;
    let on_theirs = output_of(on_mpich(mpich, directory, 2, TIME_LIMIT).arg(of_muster))?;

    let (ours, theirs) =
        (on_ours.strip_prefix("Muster: yes\n"), on_theirs.strip_prefix("Muster: no\n"));
    let is_whole = ours.is_some_and(|text| text.ends_with("done\n"));
    ensure!(is_whole && ours == theirs, "Muster gave\n{on_ours}and MPICH\n{on_theirs}");
    Ok("a binary of each MPI gives the same results on the other".into())
}

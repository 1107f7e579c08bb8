//! `examples/heat.c`.

use std::path::{Path, PathBuf};

use muster_tests::{Job, mpiexec, tool};

use crate::shared;

fn build(directory: &Path, flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/heat.c");
    let heat = directory.join("heat");
    let strict = ["-std=c99", "-pedantic", "-O2", "-Wall", "-Wextra", "-Werror"];
    let compiler = Job::new(tool("mpicc")).args(strict).args(flags).arg(source);
    compiler.arg("-o").arg(&heat).arg("-lm").run().succeeded();
    heat
}

#[test]
fn heat_gives_one_answer_on_any_number_of_ranks() {
    let directory = tempfile::tempdir().unwrap();
    let heat = build(directory.path(), &[]);
    let verdict = |ranks: usize, arguments: &[&str]| {
        let outcome = shared(|| mpiexec(&format!("-n {ranks}")).arg(&heat).args(arguments).run());
        let last = outcome.succeeded().silently().stdout.lines().last().unwrap();
        assert!(last.ends_with(": correct"), "{outcome}");
        last.to_owned()
    };
    let serial = verdict(1, &[]);
    for ranks in [2, 4, 7] {
        assert_eq!(verdict(ranks, &[]), serial);
    }
    assert_eq!(verdict(11, &["8"]), verdict(1, &["8"]));
    mpiexec("-n 2").arg(&heat).arg("12x").run().exited_with(2).mentioned(&["usage: heat"]);
}

#[test]
fn heat_fails_if_its_halos_are_lost() {
    let directory = tempfile::tempdir().unwrap();
    let header = directory.path().join("no_halos.h");
    let stub = "#include <mpi.h>\n\
                #define MPI_Sendrecv(out, count, type, to, tag, in, n, t, from, ...) \
                PMPI_Sendrecv(out, 0, type, to, tag, in, n, t, from, __VA_ARGS__)\n";
    std::fs::write(&header, stub).unwrap();
    let heat = build(directory.path(), &["-include", header.to_str().unwrap()]);
    let outcome = shared(|| mpiexec("-n 2").arg(heat).run());
    assert!(outcome.exited_with(1).stdout.ends_with(": WRONG\n"), "{outcome}");
}

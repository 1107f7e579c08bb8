//! The programs in `examples/`.

use std::path::{Path, PathBuf};

use muster_tests::{Job, mpiexec, tool};

use crate::shared;

fn build(name: &str, directory: &Path, flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../examples/{name}.c"));
    let program = directory.join(name);
    let strict = ["-std=c99", "-pedantic", "-O2", "-Wall", "-Wextra", "-Werror"];
    let compiler = Job::new(tool("mpicc")).args(strict).args(flags).arg(source);
    compiler.arg("-o").arg(&program).arg("-lm").run().succeeded();
    program
}

#[test]
fn heat_gives_one_answer_on_any_number_of_ranks() {
    let directory = tempfile::tempdir().unwrap();
    let heat = build("heat", directory.path(), &[]);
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
    let heat = build("heat", directory.path(), &["-include", header.to_str().unwrap()]);
    let outcome = shared(|| mpiexec("-n 2").arg(heat).run());
    assert!(outcome.exited_with(1).stdout.ends_with(": WRONG\n"), "{outcome}");
}

#[test]
fn heat_gives_the_same_bits_whoever_dies() {
    let directory = tempfile::tempdir().unwrap();
    let heat = build("heat_recovery", directory.path(), &[]);
    let solve = |kills: &str| {
        shared(|| mpiexec("--with-ft ulfm -n 6").arg(&heat).args(kills.split_whitespace()).run())
    };
    let whole = solve("");
    let answer = whole.succeeded().silently().stdout.lines().last().unwrap();
    assert!(answer.ends_with(": correct"), "{whole}");
    for (kills, left) in [("0:0", 5), ("2:110 3:110 5:111", 3), ("0:9 1:400 2:800 3:1664 5:1", 1)] {
        solve(kills).succeeded().printed([&format!("{left} of 6 ranks finished"), answer]);
    }
    solve("1:2x").exited_with(2).mentioned(&["usage: heat_recovery"]);
}

#[test]
fn the_manager_finishes_every_task_with_the_workers_that_are_left() {
    let directory = tempfile::tempdir().unwrap();
    let workers = build("workers", directory.path(), &[]);
    let outcome = shared(|| mpiexec("--with-ft ulfm -n 6").arg(workers).run());
    outcome.succeeded().printed(["78498 primes from 100 tasks, with 2 of 5 workers lost"]);
}

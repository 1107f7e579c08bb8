//! Large jobs and long ones.

use std::time::Duration;

use muster_tests::{mpiexec, program};
use xtask::soak::SECONDS_VARIABLE;

use crate::{case, cases, on_each_transport, once, passes, shared};

cases! {
    footprint {
        is_at_most_4_mib_after_alltoalls: once [64];
    }
}

#[test]
fn valgrind_finds_no_bad_access_and_no_lost_block() {
    let flags = "-q --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite";
    let job = mpiexec(&format!("-n 2 valgrind {flags}")).arg(program("hello"));
    shared(|| job.run()).succeeded().silently().printed(["0 of 2", "1 of 2"]);
}

/// In the order of `growth.c`.
const KINDS_OF_WORK: [&str; 5] = ["messages", "receives", "communicators", "blocks", "records"];

#[test]
fn ten_times_the_work_takes_ten_times_the_memory() {
    let directory = tempfile::tempdir().unwrap();
    for kind in KINDS_OF_WORK {
        shared(|| passes(1, case(1, "growth", "of_memory").arg(kind).current_dir(&directory)));
    }
}

/// A binary search adds its logarithm, and a table that doubles may just have done so.
#[test]
fn ten_times_the_work_takes_ten_times_the_instructions() {
    let directory = tempfile::tempdir().unwrap();
    let flags = "-q --tool=callgrind --callgrind-out-file=count --zero-before=counted \
        --dump-after=counted";
    let job = mpiexec(&format!("-n 1 valgrind {flags}")).arg(program("library/growth"));
    shared(|| passes(1, job.arg("of_instructions").current_dir(&directory)));
    let instructions = |call: usize| -> u64 {
        let dump = std::fs::read_to_string(directory.path().join(format!("count.{call}"))).unwrap();
        dump.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse().unwrap()
    };
    for (index, kind) in KINDS_OF_WORK.iter().enumerate() {
        let (small, large) = (instructions(2 * index + 1), instructions(2 * index + 2));
        assert!((2 * small..=12 * small).contains(&large), "{kind}: {small} grew to {large}");
    }
}

#[test]
fn a_mix_of_everything_survives_kills_with_flat_memory() {
    let directory = tempfile::tempdir().unwrap();
    let job = || mpiexec("--with-ft ulfm -n 5").arg(program("library/mix"));
    let jobs = Vec::from_iter(on_each_transport(job));
    let in_all: f64 = std::env::var(SECONDS_VARIABLE).map_or(4.5, |it| it.parse().unwrap());
    let seconds = in_all / jobs.len() as f64;
    for (seed, job) in jobs.into_iter().enumerate() {
        let job = job.arg("everything_for_a_while").arg(seconds.to_string());
        let job = job.env("SEED", seed.to_string()).current_dir(&directory);
        let outcome = shared(|| job.limit(Duration::from_secs_f64(seconds + 120.0)).run());
        outcome.succeeded().printed(["passed"; 3]);
        let killed = Vec::from_iter(outcome.stderr.lines().map(|line| line.contains("SIGKILL")));
        assert_eq!(killed, [true; 2], "{outcome}");
    }
}

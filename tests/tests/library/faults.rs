//! Jobs that outlive some of their ranks.

use muster_tests::{Job, Outcome, mpiexec, program};

use crate::shared;

fn tolerant(ranks: usize, name: &str, arguments: &[&str]) -> Job {
    mpiexec(&format!("--with-ft ulfm -n {ranks}")).arg(program(name)).args(arguments)
}

fn run(ranks: usize, arguments: &[&str]) -> Outcome {
    shared(|| tolerant(ranks, "library/faults", arguments).run())
}

#[test]
fn blocked_calls_return() {
    run(7, &["blocked_calls_return", "revoke"]).succeeded().silently().printed(["passed"; 7]);
    let outcome = run(7, &["blocked_calls_return", "kill"]);
    outcome.succeeded().said(&["rank 0", "SIGKILL"]).printed(["passed"; 6]);
}

#[test]
fn wildcard_stays_posted() {
    run(2, &["wildcard_stays_posted"]).succeeded().said(&["rank 1", "SIGKILL"]).printed(["passed"]);
}

#[test]
fn survivors_of_random_kills_agree() {
    for (seed, kind) in (0..26).flat_map(|seed| [(seed, "intra"), (seed, "inter")]) {
        let ranks = 4 + seed % 13;
        let job = tolerant(ranks, "library/faults", &["random_kills", kind]);
        let outcome = shared(|| job.env("SEED", seed.to_string()).run());
        let digest = outcome.succeeded().stdout.lines().next().unwrap();
        let deaths: usize = digest.split(' ').next().unwrap().parse().unwrap();
        outcome.printed([digest, "passed"].repeat(ranks - deaths));
        let killed: Vec<_> = outcome.stderr.lines().map(|line| line.contains("SIGKILL")).collect();
        assert_eq!(killed, vec![true; deaths], "seed {seed}: {outcome}");
    }
}

#[test]
fn the_status_is_the_survivors() {
    for flag in
        ["--with-ft mpi", "--enable-recovery", "-disable-auto-cleanup", "--mca mpi_ft_enable 1"]
    {
        let job = mpiexec(&format!("{flag} -n 1 false : -n 1 true"));
        shared(|| job.run()).succeeded().said(&["rank 0", "status 1"]);
    }
    shared(|| {
        mpiexec("--with-ft ulfm -n 2 false").run().exited_with(1).mentioned(&["rank 0", "rank 1"]);
        tolerant(3, "ending", &["finalize", "3"]).run().exited_with(3).silently();
        tolerant(3, "ending", &["abort", "42"]).run().exited_with(42).said(&["rank 2"]);
        // The survivors' error handler is fatal.
        tolerant(3, "ending", &["signal", "9"]).run().exited_with(101).mentioned(&["SIGKILL"]);
    });
}

#[test]
fn finalize_ends_without_a_rank_that_never_joined() {
    let job = tolerant(3, "library/faults", &["only_finalizes", ":", "-n", "1", "true"]);
    shared(|| job.run()).succeeded().said(&["rank 3", "MPI_Init"]).printed(["passed"; 3]);
}

#[test]
fn an_interrupted_wildcard_makes_progress() {
    let outcome = run(3, &["an_interrupted_wildcard_makes_progress"]);
    outcome.succeeded().said(&["rank 2", "SIGKILL"]).printed(["passed"; 2]);
}

#[test]
fn calls_that_send_nothing_report_a_revocation() {
    run(2, &["calls_that_send_nothing_report_a_revocation"]).succeeded().printed(["passed"; 2]);
}

//! Jobs that outlive some of their ranks.

use muster_tests::{Job, Outcome, mpiexec, program};
use xtask::soak::RUNS_VARIABLE;

use crate::{on_each_transport, shared};

fn tolerant(ranks: usize, name: &str, arguments: &[&str]) -> Job {
    mpiexec(&format!("--with-ft ulfm -n {ranks}")).arg(program(name)).args(arguments)
}

/// The job succeeds, and says one line for each of the `killed`, in any order.
#[track_caller]
fn lost(outcome: &Outcome, killed: &[usize]) {
    let lines = Vec::from_iter(outcome.succeeded().stderr.lines());
    let is_named = |rank| lines.iter().any(|line| line.contains(&format!("rank {rank} ")));
    assert!(lines.len() == killed.len() && killed.iter().all(is_named), "{outcome}");
    assert!(lines.iter().all(|line| line.contains("SIGKILL")), "{outcome}");
}

/// On each transport, all but the `killed` reach the end of a case.
#[track_caller]
pub fn survives(ranks: usize, name: &str, arguments: &[&str], killed: &[usize]) {
    let job = || tolerant(ranks, &format!("library/{name}"), arguments);
    for job in on_each_transport(job) {
        let outcome = shared(|| job.run());
        lost(outcome.printed(vec!["passed"; ranks - killed.len()]), killed);
    }
}

#[test]
fn blocked_point_to_point_calls_return() {
    survives(9, "blocked", &["in_point_to_point_calls", "revoke"], &[]);
    survives(9, "blocked", &["in_point_to_point_calls", "kill"], &[0]);
}

/// Some algorithms serve only among many ranks, and others only among few.
#[test]
fn blocked_collectives_return() {
    for ranks in [2, 3, 33] {
        survives(ranks, "blocked", &["in_every_collective", "revoke"], &[]);
        survives(ranks, "blocked", &["in_every_collective", "kill"], &[0]);
    }
}

#[test]
fn neighbourhoods_partitions_and_flushes_end() {
    for (ranks, name, case) in
        [(3, "topologies", "a_neighbour_is_lost"), (2, "partitions", "a_peer_is_lost")]
    {
        survives(ranks, name, &[case, "revoke"], &[]);
        survives(ranks, name, &[case, "kill"], &[0]);
    }
    survives(2, "buffers", &["a_flush_ends_with_the_receiver"], &[0]);
}

#[test]
fn wildcards_stay_posted() {
    survives(2, "faults", &["wildcard_stays_posted"], &[1]);
    survives(2, "faults", &["a_wildcard_send_receive_stays_posted"], &[1]);
}

#[test]
fn calls_for_all_requests_stop_at_a_death() {
    survives(2, "faults", &["calls_for_all_requests_stop_at_a_death"], &[1]);
}

#[test]
fn what_was_delivered_goes_before_the_death() {
    survives(2, "faults", &["what_was_delivered_goes_before_the_death"], &[1]);
}

#[test]
fn deaths_are_listed_in_their_order() {
    for kind in ["intra", "inter"] {
        survives(6, "faults", &["deaths_are_listed_in_their_order", kind], &[1, 2, 3, 4, 5]);
    }
}

#[test]
fn ranks_that_compute_still_help() {
    survives(4, "faults", &["ranks_that_compute_still_help"], &[]);
}

#[test]
fn a_stopped_or_busy_rank_is_alive() {
    let job = || tolerant(3, "library/faults", &["a_stopped_or_busy_rank_is_alive"]);
    for job in on_each_transport(job) {
        let job = job.env("MUSTER_FAILURE_TIME", "1s");
        lost(shared(|| job.run()).printed(["passed"; 3]), &[]);
    }
}

#[test]
fn a_rank_lives_and_dies_whatever_its_wrapper_does() {
    let wrapped = |script: &str, case: &str| {
        let job = mpiexec("--with-ft ulfm -n 2").script(script);
        shared(|| job.arg(program("library/faults")).arg(case).run())
    };
    // The wrapper's death is told at the end, and the ranks never hear of it.
    wrapped(r#""$@"; true"#, "a_rank_outlives_its_wrapper")
        .succeeded()
        .said(&["rank 1", "SIGKILL"])
        .printed(["passed"; 2]);
    // The wrapper of the dead rank ends only once the survivor has.
    let directory = tempfile::tempdir().unwrap();
    let script = format!(
        r#"cd '{}'; "$@" && touch done; until [ -e done ]; do sleep 0.01; done"#,
        directory.path().display()
    );
    wrapped(&script, "wildcard_stays_posted")
        .succeeded()
        .mentioned(&["rank 1"])
        .printed(["passed"]);
}

#[test]
fn recovery_leaves_nothing_behind() {
    let job = tolerant(2, "library/faults", &["recovery_leaves_nothing_behind"]);
    lost(shared(|| job.run()).printed(["passed"; 2]), &[]);
}

/// Runs seeds of a case of `random_kills.c` on each transport: `runs`, or as many as a soak asks.
fn survive_random_kills(arguments: &[&str], runs: usize) {
    let runs = std::env::var(RUNS_VARIABLE).map_or(runs, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        let ranks = 4 + seed % 13;
        for job in on_each_transport(|| tolerant(ranks, "library/random_kills", arguments)) {
            let outcome = shared(|| job.env("SEED", seed.to_string()).run());
            let digest = outcome.succeeded().stdout.lines().next().unwrap();
            let deaths: usize = digest.split(' ').next().unwrap().parse().unwrap();
            outcome.printed([digest, "passed"].repeat(ranks - deaths));
            let killed = Vec::from_iter(outcome.stderr.lines().map(|it| it.contains("SIGKILL")));
            assert_eq!(killed, vec![true; deaths], "{outcome}");
        }
    }
    println!("{}: all {runs} seeds passed on each transport", arguments.join(" "));
}

#[test]
fn random_kills_on_an_intracommunicator() {
    survive_random_kills(&["in_recovery", "intra"], 26);
}

#[test]
fn random_kills_on_an_intercommunicator() {
    survive_random_kills(&["in_recovery", "inter"], 26);
}

#[test]
fn random_kills_among_threads() {
    survive_random_kills(&["in_threads", "intra"], 6);
    survive_random_kills(&["in_threads", "inter"], 6);
}

#[test]
fn random_kills_in_finalize() {
    survive_random_kills(&["in_finalize"], 13);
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
    survives(3, "faults", &["an_interrupted_wildcard_makes_progress"], &[2]);
}

#[test]
fn calls_that_send_nothing_report_a_revocation() {
    survives(2, "faults", &["calls_that_send_nothing_report_a_revocation"], &[]);
}

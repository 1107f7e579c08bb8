//! Children's output, statuses and deaths, and recovery.

use std::time::Duration;

use muster_tests::eventually;
use rustix::process::Signal;

use super::*;

#[test]
fn a_child_ends_the_job_as_any_rank_does() {
    for (how, status, cause) in
        [("abort", 42, "code 42"), ("kill", 137, "SIGKILL"), ("exit", 3, "MPI_Finalize")]
    {
        let outcome = case("-n 2", "deaths", "a_child_ends").arg(how).run();
        outcome.exited_with(status).said(&["spawned rank 1", cause]).printed(["last words"]);
    }
    for words in ["-n 2", "-n 2 --with-ft ulfm"] {
        case(words, "deaths", "a_child_ends").arg("late").run().exited_with(5).silently();
    }
}

#[test]
fn a_singleton_hears_of_its_childs_death() {
    let outcome = to_the_end(singleton("deaths", "a_child_ends").arg("kill")).run();
    assert!(!outcome.status.success(), "{outcome}");
    outcome.mentioned(&["MPIX_ERR_PROC_FAILED", "has died"]);
}

#[test]
fn signals_reach_children_once() {
    let mut job = case("-n 1", "deaths", "all_wait").start();
    job.wait_for("waits", 3);
    job.signal(Signal::USR1);
    job.wait_for("SIGUSR1", 3);
    job.signal(Signal::TERM);
    let outcome = job.finish();
    outcome.exited_with(143).said(&["SIGTERM"]);
    assert_eq!(["SIGUSR1", "SIGTERM"].map(|name| outcome.stdout.matches(name).count()), [3, 3]);
}

#[test]
fn children_die_with_what_started_the_job() {
    let (input, _open) = std::io::pipe().unwrap();
    let forking = singleton("deaths", "all_wait").arg("forks").stdin(input);
    for job in [case("-n 1", "deaths", "all_wait"), singleton("deaths", "all_wait"), forking] {
        let mut job = job.start();
        let text = job.wait_for("waits", 3);
        job.signal(Signal::KILL);
        let is_gone = |line: &str| has_ended(line.split(' ').next().unwrap());
        assert!(eventually(Duration::from_secs(30), || text.lines().all(is_gone)), "{text}");
    }
}

#[test]
fn lines_of_many_spawns_are_whole_and_labelled() {
    let outcome = case("-n 3 --tag-output", "deaths", "all_print").run();
    let tags = ["1,0", "1,1", "1,2", "2,0", "2,1", "2,0", "2,1", "2,0", "2,1"];
    let lines = |tag| {
        let lines = std::iter::repeat_n(format!("{:0100}", 7), 3000).chain(["passed".into()]);
        lines.map(move |line| format!("[{tag}]<stdout>: {line}"))
    };
    outcome.succeeded().printed(tags.into_iter().flat_map(lines));
    assert_eq!(outcome.stderr.matches("[2,1]<stderr>: done\n").count(), 3);
}

#[test]
fn twenty_rounds_replace_the_dead() {
    for transport in Transport::chosen() {
        passes(
            4,
            transport.carry(case("-n 4 -q --with-ft ulfm", "deaths", "the_dead_are_replaced")),
        );
    }
}

#[test]
fn an_intercommunicator_recovers() {
    for transport in transports() {
        let job = case("-n 2 --with-ft ulfm", "deaths", "an_intercommunicator_recovers");
        let outcome = transport.carry(job).run();
        outcome.succeeded().said(&["spawned rank 0", "SIGKILL"]).printed(["passed"; 4]);
    }
}

#[test]
fn a_failed_disconnect_lets_go() {
    passes(2, case("-n 1 -q --with-ft ulfm", "deaths", "a_failed_disconnect_lets_go"));
}

#[test]
fn a_stopped_child_is_alive() {
    let job = case("-n 1 --with-ft ulfm", "deaths", "a_stopped_child_is_alive");
    passes(2, job.env("MUSTER_FAILURE_TIME", "500ms"));
}

#[test]
fn a_death_ends_an_accept_and_a_spawn() {
    passes(2, case("-n 3 -q --with-ft ulfm", "deaths", "a_death_ends_an_accept"));
}

#[test]
fn every_call_returns_whoever_dies_during_a_spawn() {
    for seed in 1..=6 {
        let job = case("-n 8 -q --with-ft ulfm", "deaths", "deaths_strike_during_a_spawn");
        job.arg(seed.to_string()).run().succeeded().printed(["passed"; 2]);
    }
}

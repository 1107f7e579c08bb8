//! Spawning that succeeds or is refused.

use muster_tests::{Job, isolated, mpich_launcher, mpiexec, prefix};

use super::*;

#[test]
fn parents_and_children_talk_on_every_transport() {
    for transport in transports() {
        passes(5, transport.carry(case("-n 3", "spawn", "messages_of_all_sizes")));
    }
}

#[test]
fn children_of_two_spawns_meet_through_their_parents() {
    for transport in transports() {
        passes(6, transport.carry(case("-n 2", "spawn", "strangers_meet")));
    }
    passes(6, case("-n 2 -launcher fork -hosts a,b", "spawn", "strangers_meet"));
}

#[test]
fn nothing_needs_the_background_thread() {
    let job = |name| case("-n 2", "spawn", name).env("MUSTER_BACKGROUND_DELAY", "0");
    passes(6, job("strangers_meet"));
    passes(4, job("messages_of_all_sizes").env("MUSTER_TRANSPORT", "shm"));
}

#[test]
fn reductions_cross_both_media() {
    passes(5, case("-n 3", "spawn", "reductions_cross_both_media"));
}

#[test]
fn small_sends_stay_eager() {
    passes(4, case("-n 1", "spawn", "small_sends_stay_eager").env("MUSTER_UNEXPECTED_LIMIT", "1M"));
}

#[test]
fn contexts_differ_between_worlds() {
    passes(4, case("-n 1", "spawn", "contexts_differ_between_worlds"));
}

#[test]
fn info_keys_reach_their_program() {
    let directory = tempfile::tempdir().unwrap();
    let job = case("-n 2", "spawn", "keys").env("MPIEXEC_UNIVERSE_SIZE", "9");
    passes(5, job.current_dir(&directory));
}

#[test]
fn every_parent_hears_why_a_spawn_failed() {
    let name = "failures_name_their_cause";
    passes(4, case("-n 3", "spawn", name));
    passes(3, case("-n 2 --with-ft ulfm", "spawn", name));
    passes(2, to_the_end(singleton("spawn", name)));
}

#[test]
fn a_child_that_never_calls_is_given_up() {
    let job = case("-n 2", "spawn", "a_child_that_never_calls_is_given_up");
    passes(2, job.env("MUSTER_JOIN_TIME", "200ms"));
}

#[test]
fn finalize_waits_for_the_connected_alone() {
    passes(3, case("-n 2", "spawn", "finalize_waits_for_the_connected"));
    passes(3, case("-n 1", "spawn", "the_disconnected_end_when_they_like"));
    passes(3, to_the_end(singleton("spawn", "the_disconnected_end_when_they_like")));
}

#[test]
fn a_child_ends_once_nothing_holds_it() {
    for hold in ["window", "file", "request"] {
        passes(2, case("-n 1", "spawn", "the_last_hold_lets_go").arg(hold));
    }
}

#[test]
fn threads_spawn_at_once() {
    passes(9, case("-n 1", "spawn", "threads_spawn_at_once"));
    passes(9, to_the_end(singleton("spawn", "threads_spawn_at_once")));
}

#[test]
fn a_thousand_spawns_leave_nothing_behind() {
    let job = case("-n 10", "spawn", "nothing_is_left_behind").arg("100");
    passes(10, job.under(["prlimit", "--nofile=256:256"]));
}

#[test]
fn a_family_on_one_host_listens_on_loopback_alone() {
    let job = mpiexec("-n 2").arg(executable("spawn")).arg("only_loopback_listens");
    passes(4, isolated(job));
}

#[test]
fn a_singleton_spawns_from_a_moved_install() {
    let directory = tempfile::tempdir().unwrap();
    let moved = directory.path().join("moved install");
    Job::new("cp").arg("-a").arg(prefix()).arg(&moved).run().succeeded();
    let job = || {
        let job = singleton("spawn", "messages_of_all_sizes").current_dir(&directory);
        to_the_end(job.env("LD_LIBRARY_PATH", "moved install/lib"))
    };
    passes(3, job());
    std::fs::remove_file(moved.join("bin/mpiexec")).unwrap();
    let outcome = job().run();
    assert!(!outcome.status.success(), "{outcome}");
    outcome.said(&["moved install/bin/mpiexec", "MPI_ERR_SPAWN"]);
}

#[test]
fn a_job_of_another_launcher_spawns() {
    let job =
        Job::new(mpich_launcher()).args(["-n", "2"]).arg(executable("spawn")).arg("strangers_meet");
    passes(6, to_the_end(on_loopback(job)));
}

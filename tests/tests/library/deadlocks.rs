//! Wrong programs get a report that names the cause, and right ones get none.

use std::time::Duration;

use muster_tests::{Job, Outcome, Transport, eventually, mpiexec, program, source, tool};

use crate::faults::survives;
use crate::{case, cases, everywhere, passes, shared};

/// `EDEADLK`, and `MPI_ERR_NOT_SAME` too.
const STUCK: i32 = 35;

fn wrong(ranks: usize, name: &str) -> Job {
    case(ranks, "wrong", name).env("MUSTER_DEADLOCK_TIME", "10ms")
}

fn on_both(job: impl Fn() -> Job, check: impl Fn(&Outcome)) {
    shared(|| ["shm", "tcp"].map(|name| check(&Transport::named(name).carry(job()).run())));
}

macro_rules! reports {
    ($($name:ident, $ranks:literal: $parts:expr;)+) => {$(
        #[test]
        fn $name() {
            on_both(|| wrong($ranks, stringify!($name)), |it| _ = it.exited_with(STUCK).mentioned(&$parts));
        }
    )+};
}

const PAIR: &str = "deadlock: rank 0 waits for rank 1, which waits for rank 0\n";

reports! {
    receive_from_self, 1: ["rank 0 waits for itself", "with tag 1 on MPI_COMM_SELF"];
    wildcard_with_no_sender, 3:
        [PAIR, "ranks 0-2: MPI_Recv waits for a message from any rank with any tag on MPI_COMM_WORLD"];
    probe_cycle, 2: [PAIR, "rank 1: MPI_Probe waits for a message from rank 0 with tag 3"];
    large_send_cycle, 2:
        [PAIR, "MPI_Send waits for rank 1 to receive 1048576 bytes with tag 2", "a standard send may wait"];
    synchronous_send_cycle, 3: [
        "rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0",
        "rank 2: MPI_Ssend waits for rank 0 to receive 4 bytes",
    ];
    wrong_tag, 2: [
        "rank 1 waits for rank 0, which is in MPI_Finalize",
        "rank 1 has a message of 4 bytes from rank 0 with tag 9 on MPI_COMM_WORLD, but asks for tag 8",
    ];
    wrong_source, 3: ["from rank 0 with tag 4 on MPI_COMM_WORLD, but asks for one from rank 2"];
    wrong_destination, 3: ["rank 2 has never received a message of 4 bytes from rank 0 with tag 4"];
    wrong_communicator, 2: ["on MPI_COMM_WORLD, but asks for one on communicator \"halo\""];
    wait_all_cycle, 2: [PAIR, "MPI_Waitall waits for a message from rank 1 with tag 2 on MPI_COMM_WORLD\n"];
    wait_any_cycle, 2: [PAIR, "MPI_Waitany waits for", "rank 1 with tag 5", "rank 1 with tag 6"];
    cycle_beside_a_rank_that_computes, 3: [PAIR, "  rank 2: "];
    detach_with_no_receiver, 2: ["MPI_Buffer_detach waits for rank 1 to receive 1048576 bytes with tag 6"];
    partition_never_ready, 2:
        ["rank 0: MPI_Wait waits for MPI_Pready on every partition", "MPI_Pready by rank 0"];
    intercommunicator_cycle, 2: [PAIR, "from rank 0 (world rank 1) with tag 0 on unnamed communicator"];
    skipped_barrier, 6: [
        "rank 0 waits for rank 5, which waits for rank 0",
        "ranks 0-4: MPI_Barrier waits for collective 1 on MPI_COMM_WORLD",
        "rank 5: MPI_Recv",
    ];
    skipped_allreduce_on_another_communicator, 4: [
        "rank 0 waits for rank 1, which is in MPI_Finalize",
        "ranks 0,2-3: MPI_Allreduce waits for collective 1 on communicator \"solver\"",
    ];
    barriers_in_opposite_orders, 2: [PAIR, "communicator \"rows\"", "communicator \"columns\""];
    barrier_against_ibarrier, 2:
        [PAIR, "MPI_Ibarrier", "rank 1 in MPI_Barrier (collective 1), rank 0 in MPI_Wait (nonblocking"];
    barrier_against_finalize, 2:
        ["collective 1 on MPI_COMM_WORLD", "rank 0 called MPI_Finalize", "rank 1 called MPI_Barrier"];
    reduce_that_only_a_leaf_calls, 4:
        ["rank 3 called MPI_Reduce(4 bytes, MPI_SUM, root 0)", " called MPI_Finalize"];
    bcast_against_barrier, 2: ["rank 0 called MPI_Bcast(4 bytes, root 0)", "rank 1 called MPI_Barrier"];
    each_is_the_root, 2:
        ["rank 0 called MPI_Bcast(4 bytes, root 0)", "rank 1 called MPI_Bcast(4 bytes, root 1)"];
    each_is_the_root_without_blocking, 2:
        ["rank 0 called MPI_Ibcast(4 bytes, root 0)", "rank 1 called MPI_Ibcast(4 bytes, root 1)"];
    neither_is_the_root, 2: [PAIR, "rank 0: MPI_Bcast", "(4 bytes, root 1)", "(4 bytes, root 0)"];
    other_reduction, 2:
        ["rank 0 called MPI_Allreduce(4 bytes, MPI_SUM)", "rank 1 called MPI_Allreduce(4 bytes, MPI_MAX)"];
    short_bcast, 2: ["rank 0 called MPI_Bcast(4 bytes, root 0), and rank 1 called MPI_Bcast(8 bytes"];
    allreduce_of_twice_the_size, 2:
        ["rank 0 called MPI_Allreduce(8192 bytes", "rank 1 called MPI_Allreduce(16384 bytes"];
    short_gatherv, 2: ["MPI_Gatherv(root 0), but rank 1 sends 4 bytes where 8 are expected"];
    alltoallv_that_one_end_takes_for_empty, 2:
        ["rank 1 called MPI_Alltoallv, but expects none of the 4 bytes"];
    split_against_dup, 2: ["rank 0 called MPI_Comm_split", "rank 1 called MPI_Comm_dup"];
    locks_in_opposite_orders, 2: [
        PAIR,
        "rank 0: MPI_Win_lock waits for the lock of rank 1 on window \"grid\"",
        "the lock of rank 0 on window \"grid\" is held by rank 0",
    ];
    lock_held_across_a_barrier, 2: [PAIR, "the lock of rank 1 on window \"grid\" is held by rank 0"];
    start_with_no_post, 2: [PAIR, "MPI_Win_start waits for MPI_Win_post by rank 1 on window \"grid\""];
    fence_against_free, 2: ["rank 0 called MPI_Win_fence", "rank 1 called MPI_Win_free"];
    skipped_collective_write, 2: [PAIR, "file \"/dev/null\" differ", "MPI_File_write_all", "MPI_File_close"];
    skipped_close, 2: ["rank 0 waits for rank 1, which is in MPI_Finalize", "rank 0: MPI_File_close"];
    every_thread_receives, 2: [PAIR, "rank 1 with tag 0", "rank 1 with tag 1", "another thread's MPI_Recv"];
}

cases! {
    wrong {
        a_mismatch_reaches_those_below: everywhere [17];
    }
    watched {
        ranks_sleep_in_turn: everywhere [3];
        a_rank_polls_and_gives_up: everywhere [3];
        a_cycle_is_revoked_from_outside: everywhere [3];
        what_was_waited_on_is_freed_at_once: everywhere [2];
        a_lock_is_held_long: everywhere [3];
        a_port_is_called_late: everywhere [3];
        a_blocked_rank_is_stopped: everywhere [3];
    }
}

#[test]
fn a_death_that_is_to_come_excuses_a_cycle_and_a_collective_that_is_left_out() {
    survives(2, "watched", &["a_blocked_rank_dies_later"], &[1]);
    survives(3, "watched", &["a_collective_is_left_out_before_a_death_is_known"], &[2]);
}

#[test]
fn where_ranks_may_die_finalize_reports_a_mismatch_if_none_has() {
    let job = mpiexec("--with-ft ulfm -n 2").arg(program("library/wrong")).arg("each_is_the_root");
    shared(|| job.run()).exited_with(STUCK).mentioned(&["called MPI_Bcast(4 bytes, root 1)"]);
}

#[test]
fn with_no_setting_a_ring_is_reported_in_a_few_lines_with_its_place() {
    let job = case(24, "wrong", "receive_cycle").limit(Duration::from_secs(10));
    let outcome = shared(|| job.run());
    let line = outcome.exited_with(STUCK).stdout.lines().next().unwrap().replace("line ", "");
    outcome.mentioned(&[
        "rank 0 waits for rank 1, and so on through 24 ranks to rank 23, which waits for rank 0",
        "ranks 0-23: MPI_Recv waits for a message from rank r+1 with tag 7 on MPI_COMM_WORLD",
        &format!("in pass_on (wrong.c:{line}), from receive_cycle"),
    ]);
    assert_eq!(outcome.stderr.lines().count(), 4, "{outcome}");
}

/// The sanitizers put frames of their own into what libc's `backtrace` gives.
#[test]
fn a_program_with_a_sanitizer_is_reported_with_its_place() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("wrong");
    // With much address randomisation, a position-independent one may land in ASan's own memory.
    let flags = ["-g", "-pthread", "-fsanitize=address", "-no-pie", "-o"];
    Job::new(tool("mpicc")).args(flags).arg(&path).arg(source("library/wrong")).run().succeeded();
    let job = mpiexec("-n 2").arg(path).arg("receive_cycle").env("MUSTER_DEADLOCK_TIME", "10ms");
    shared(|| job.run()).exited_with(STUCK).mentioned(&["in pass_on (wrong.c:"]);
}

#[test]
fn a_collective_that_blocks_nobody_is_missed_when_its_communicator_ends() {
    for free in [&[][..], &["free"]] {
        on_both(
            || wrong(2, "skipped_bcast_that_blocks_nobody").args(free),
            |it| {
                _ = it.succeeded().said(&[
                    "rank 1 never took part in the MPI_Bcast",
                    "rank 0",
                    "solver",
                ])
            },
        );
    }
}

#[test]
fn another_live_thread_leaves_one_warning_and_the_job_runs_on() {
    let directory = tempfile::tempdir().unwrap();
    let go = directory.path().join("go");
    let job = wrong(2, "a_thread_sends_late").arg(&go).env("MUSTER_STALL_TIME", "50ms");
    let outcome = shared(|| {
        let running = job.start();
        assert!(eventually(Duration::from_secs(60), || running.stderr().contains("runs on")));
        std::fs::write(go, "").unwrap();
        running.finish()
    });
    outcome.succeeded().mentioned(&["another thread of rank 0 could still call MPI"]);
    assert_eq!(
        outcome.stderr.matches("warning: the job seems deadlocked: rank 0 waits").count(),
        1
    );
}

#[test]
fn one_setting_turns_detection_off_and_another_the_check_of_collectives() {
    let job = mpiexec("-n 2 --timeout 1").arg(program("library/wrong")).arg("receive_cycle");
    let job = job.env("MUSTER_DEADLOCK_TIME", "0").env("MUSTER_STALL_TIME", "10ms");
    let outcome = shared(|| job.run());
    assert!(!outcome.exited_with(110).stderr.contains("deadlock"), "{outcome}");
    shared(|| passes(2, wrong(2, "short_bcast").env("MUSTER_CHECK_COLLECTIVES", "off")));
}

#[test]
fn check_shows_what_buffering_and_finalize_hide() {
    let checked = |name: &str| {
        let job = mpiexec("-n 2 --check").arg(program("library/wrong")).arg(name);
        job.env("MUSTER_DEADLOCK_TIME", "10ms")
    };
    for name in ["relies_on_buffering", "leaks"] {
        shared(|| passes(2, wrong(2, name)));
    }
    on_both(|| checked("is_tidy"), |it| _ = it.succeeded().silently());
    on_both(
        || checked("relies_on_buffering"),
        |it| _ = it.exited_with(STUCK).mentioned(&[PAIR, "--check"]),
    );
    on_both(
        || checked("leaks"),
        |outcome| {
            outcome.succeeded().mentioned(&[
                "rank 0 never completed the request of a send to rank 1 with tag 11 on MPI_COMM_WORLD",
                "rank 0 never completed the request of a nonblocking operation on MPI_COMM_SELF",
                "rank 1 never completed the request of a receive from any rank with tag 12",
                "rank 1 never received a message of 4 bytes from rank 0 with tag 11",
            ]);
            assert_eq!(outcome.stderr.lines().count(), 4, "{outcome}");
        },
    );
}

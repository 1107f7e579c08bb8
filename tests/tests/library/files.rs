//! MPI-IO, each case in an empty directory.

use muster_tests::{Job, mpiexec, program};

use crate::{alone, case, cases, on_each_transport, passes, shared};

cases! {
    files {
        a_read_stops_at_the_end_of_the_file: afresh [1, 3];
        holes_keep_their_bytes: on_each [3];
        ranks_with_nothing_take_part: afresh [1, 4];
        more_than_2_gib_at_once: with_the_machine [1];
        shared_pointers_leave_no_gap_and_no_side_file: on_each [4];
        nonblocking_calls_go_on_while_the_program_computes: on_each [3];
        atomic_mode_keeps_calls_whole: afresh [4];
        pointers_sizes_and_modes: afresh [1, 3];
        hints_in_force_are_reported: afresh [4];
        external32_is_big_endian_and_scales_views: afresh [3];
        sync_and_close_complete_freed_requests: afresh [1, 2];
        a_programs_own_representation: afresh [2];
        a_closed_file_leaves_nothing_behind: afresh [2];
    }
    file_errors {
        an_aggregators_error_reaches_all: on_each [4];
        an_error_with_no_aggregator_or_in_a_sync_reaches_all: afresh [4];
        short_and_interrupted_calls_lose_nothing: afresh [4];
        an_open_fails_on_all_ranks_or_on_none: afresh [4];
        one_ranks_bad_argument_leaves_nobody_waiting: afresh [3];
        errors_go_to_the_files_handler: afresh [1];
    }
}

fn passes_afresh(ranks: usize, job: Job) {
    let directory = tempfile::tempdir().unwrap();
    passes(ranks, job.current_dir(&directory));
}

fn afresh(ranks: usize, program: &str, name: &str) {
    shared(|| passes_afresh(ranks, case(ranks, program, name)));
}

fn with_the_machine(ranks: usize, program: &str, name: &str) {
    alone(|| passes_afresh(ranks, case(ranks, program, name)));
}

fn on_each(ranks: usize, program: &str, name: &str) {
    let jobs = on_each_transport(|| case(ranks, program, name));
    shared(|| jobs.for_each(|job| passes_afresh(ranks, job)));
}

/// Runs a job after `setup`, with mounts of its own.
fn after_mounting(setup: &str, job: Job) -> Job {
    let script = format!(r#"{setup} && exec "$@""#);
    job.under(["unshare", "--mount", "--map-root-user", "sh", "-c", &script, "sh"])
}

#[test]
fn a_full_disk_or_a_size_limit_reaches_all_within_a_second() {
    for trouble in ["full", "limit"] {
        let job = || case(4, "file_errors", "a_real_failure_reaches_all").arg(trouble);
        for job in on_each_transport(job) {
            let job = after_mounting("mkdir full && mount -t tmpfs -o size=8m full full", job);
            alone(|| passes_afresh(4, job));
        }
    }
}

#[test]
fn shared_pointers_work_in_a_read_only_directory() {
    let setup = "mkdir ro && mount -t tmpfs ro ro && echo 0123456789 > ro/digits \
                 && mount -o remount,ro,bind ro && cd ro";
    let job = case(4, "files", "shared_pointers_work_where_nothing_can_be_written");
    shared(|| passes_afresh(4, after_mounting(setup, job)));
}

#[test]
fn the_death_of_an_aggregator_reaches_all() {
    for direction in ["read", "write"] {
        let job = || mpiexec("--with-ft ulfm -n 4").arg(program("library/file_errors"));
        for job in on_each_transport(|| job().args(["an_aggregator_dies", direction])) {
            let directory = tempfile::tempdir().unwrap();
            let outcome = shared(|| job.current_dir(&directory).run());
            outcome.succeeded().said(&["rank 0", "SIGKILL"]).printed(["passed"; 3]);
        }
    }
}

#[test]
fn no_call_waits_for_a_rank_that_recovers() {
    let (job, directory) = (mpiexec("--with-ft ulfm -n 3"), tempfile::tempdir().unwrap());
    let job = job.arg(program("library/file_errors")).arg("no_call_waits_for_a_rank_that_recovers");
    let outcome = shared(|| job.current_dir(&directory).run());
    outcome.succeeded().said(&["rank 2", "SIGKILL"]).printed(["passed"; 2]);
}

//! Bad input, and what becomes of an error.

use muster_tests::{Job, mpiexec, program};

use crate::{case, cases, once, passes};

/// Error classes of the MPICH ABI. A fatal error's class is the job's exit status.
const RANK: i32 = 6;
const OTHER: i32 = 15;

cases! {
    bad_input {
        ranks_tags_and_roots: once [3];
        counts_and_sizes: once [3];
        pointers: once [3];
        communicators: once [3];
        datatypes_and_operations: once [3];
        requests_and_messages: once [1];
        other_handles: once [3];
        a_second_free_spares_what_the_library_holds: once [3];
    }
    handlers {
        the_right_handler_hears: once [1];
        a_call_returns_the_code_that_its_handler_leaves: once [1];
        programs_add_classes_and_codes: once [1];
        a_handler_may_throw: once [1];
        some_calls_work_at_any_time: once [2];
    }
}

#[test]
fn a_fatal_error_ends_the_job_with_one_line_and_its_class() {
    let parts = ["rank 2", "MPI_Send: dest is 7, but the group has 3 ranks (MPI_ERR_RANK)"];
    let job = || case(3, "handlers", "bad_rank");
    job().run().exited_with(RANK).said(&parts);
    job().arg("abort").run().exited_with(RANK).said(&parts);
    let alone = Job::new(program("library/handlers")).arg("bad_rank").run();
    alone.exited_with(RANK).said(&["MPI_Send: dest is 7"]);
}

#[test]
fn a_call_outside_init_and_finalize_is_named() {
    let run = |name| case(1, "handlers", name).run();
    run("before_init").exited_with(OTHER).mentioned(&["MPI_Comm_rank: called before MPI_Init"]);
    run("after_finalize").exited_with(OTHER).said(&["MPI_Barrier: called after MPI_Finalize"]);
}

#[test]
fn the_initial_handler_can_be_one_that_returns() {
    for name in ["bad_rank", "after_finalize"] {
        let job = mpiexec("-n 2 --initial-errhandler return").arg(program("library/handlers"));
        passes(2, job.arg(name));
    }
}

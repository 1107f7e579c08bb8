use muster_tests::{Job, mpi, mpiexec, program};

use crate::{all_gone, host, pids};

fn rank(number: usize) -> String {
    format!("rank {number} on {}", host())
}

#[test]
fn the_first_cause_decides_every_time() {
    for _ in 0..25 {
        mpi(4, "ending").args(["exit", "3"]).run().exited_with(3).said(&[&rank(3), "status 3"]);
    }
}

#[test]
fn a_dead_rank_is_named_with_its_signal_and_its_lines_arrive() {
    let outcome = mpi(3, "ending").args(["signal", "11"]).run();
    outcome.exited_with(139).said(&[&rank(2), "SIGSEGV"]).printed(["a whole line"]);
}

#[test]
fn abort_gives_its_code_and_loses_no_text() {
    for (how, code, status) in
        [("abort", "42", 42), ("abort", "256", 1), ("abort", "-1", 255), ("abort-reading", "5", 5)]
    {
        let last_words = ["a whole line", "last words"];
        mpi(3, "ending")
            .args([how, code])
            .run()
            .exited_with(status)
            .said(&[&rank(2)])
            .printed(last_words);
        Job::new(program("ending"))
            .args([how, code])
            .run()
            .exited_with(status)
            .said(&[code])
            .printed(last_words);
    }
    mpi(8, "ending").args(["all-abort", "7"]).run().exited_with(7).said(&[&host()]);
}

#[test]
fn leaving_without_finalize_ends_the_job() {
    mpi(3, "ending")
        .args(["exit", "0"])
        .run()
        .exited_with(1)
        .said(&[&rank(2), "without calling MPI_Finalize"]);
}

#[test]
fn leaving_without_init_ends_the_job_whichever_comes_first() {
    for script in [
        "[ $PMI_RANK = 1 ] && exit; sleep 0.2; exec $1",
        "[ $PMI_RANK = 1 ] && exec sleep 0.2; exec $1",
    ] {
        let outcome = mpiexec("-n 3").script(script).arg(program("hello")).run();
        outcome.exited_with(1).said(&[&rank(1), "without calling MPI_Init"]);
    }
}

#[test]
fn a_status_after_finalize_lets_the_others_finish() {
    let outcome =
        mpiexec("-n 3 -print-all-exitcodes").arg(program("ending")).args(["finalize", "6"]).run();
    outcome.exited_with(6).printed(["finished"; 2]).said(&["exit codes", "0,0,6"]);
}

#[test]
fn any_failing_command_ends_the_job() {
    let script = "[ $PMI_RANK = 1 ] && exit 9; exec sleep 1000";
    mpiexec("-n 3").script(script).run().exited_with(9).said(&[&rank(1), "exited with status 9"]);
    mpiexec("-n 3 -q").script(script).run().exited_with(9).silently();
}

#[test]
fn neither_a_wrapper_nor_a_surviving_child_hides_a_death() {
    mpi(2, "ending").args(["fork", "4"]).run().exited_with(4).said(&[&rank(1)]);
    let wrapped =
        |script, how| mpiexec("-n 2").script(script).arg(program("ending")).args([how, "4"]).run();
    wrapped("\"$@\"; exit $?", "fork").exited_with(4).said(&[&rank(1), "status 4"]);
    wrapped("\"$@\"; echo went on", "abort").exited_with(4).printed(["a whole line", "last words"]);
    // Older kernels do not tell the status of a process that a living wrapper has collected.
    let hidden = wrapped("\"$@\"; sleep 1000", "exit");
    assert!(
        matches!(hidden.said(&[&rank(1), "MPI_Finalize"]).status.code(), Some(4 | 1)),
        "{hidden}"
    );
}

#[test]
fn what_a_rank_leaves_running_ends_with_the_job() {
    let outcome = mpiexec("-n 2").script("setsid sleep 1000 & echo pid $!").run();
    assert!(all_gone(&pids(&outcome.succeeded().silently().stdout)), "{outcome}");
}

#[test]
fn a_time_limit_ends_the_job() {
    mpiexec("--timeout 0.2 -n 2 sleep 1000").run().exited_with(110).said(&["time limit of 0.2 s"]);
    mpiexec("sleep 1000")
        .env("MPIEXEC_TIMEOUT", "1")
        .run()
        .exited_with(110)
        .said(&["time limit of 1 s"]);
    mpiexec("--timeout 1000 true").run().succeeded().silently();
    mpiexec("--timeout 0 sleep 0.3").env("MPIEXEC_TIMEOUT", "0.01").run().succeeded().silently();
    mpiexec("true")
        .env("MPIEXEC_TIMEOUT", "soon")
        .run()
        .exited_with(2)
        .said(&["MPIEXEC_TIMEOUT \"soon\""]);
}

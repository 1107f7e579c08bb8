use std::time::Duration;

use muster_tests::{Job, Running, eventually, mpiexec, program, shell};
use rustix::process::{Pid, Signal, kill_process};

use crate::{all_gone, parent, pids};

/// Two layers of wrapper, the inner one in a session of its own.
const WRAPPED: &str = "setsid sh -c '\"$@\"; true' sh \"$@\"; true";
const PROMISED: Duration = Duration::from_secs(2);

fn start(job: Job, ranks: usize) -> (Running, Vec<i32>) {
    let mut running = job.start();
    let pids = pids(&running.wait_for("pid ", ranks));
    (running, pids)
}

fn send(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

fn daemon_of(running: &Running, rank: i32) -> i32 {
    let mut ancestors = std::iter::successors(Some(rank), |&pid| Some(parent(pid)));
    ancestors.find(|&pid| parent(pid) == running.pid().as_raw_pid()).unwrap()
}

#[test]
fn ending_signals_reach_every_rank_and_give_it_time() {
    for script in ["exec \"$@\"", WRAPPED] {
        for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
            let job = mpiexec("-n 3").script(script).arg(program("idle")).arg("obey");
            let (running, pids) = start(job.env("MUSTER_GRACE_TIME", "1000s"), 3);
            running.signal(signal);
            let outcome = running.finish();
            outcome.exited_with(128 + signal.as_raw()).mentioned(&[name]);
            assert_eq!(
                outcome.stdout.matches(&format!("got {}\n", signal.as_raw())).count(),
                3,
                "{outcome}"
            );
            assert!(all_gone(&pids));
        }
    }
}

#[test]
fn aborting_during_the_grace_time_neither_waits_for_it_nor_cuts_it_short() {
    let job = mpiexec("-n 3").arg(program("idle")).arg("abort");
    let (running, _) = start(job.env("MUSTER_GRACE_TIME", "1000s"), 3);
    running.signal(Signal::TERM);
    let outcome = running.finish();
    assert_eq!(outcome.exited_with(143).said(&["SIGTERM"]).stdout.matches("got 15").count(), 3);
}

#[test]
fn ranks_that_stay_are_killed_after_the_grace_time() {
    let (running, pids) =
        start(mpiexec("-n 2").arg(program("idle")).env("MUSTER_GRACE_TIME", "200ms"), 2);
    running.signal(Signal::TERM);
    running.finish().exited_with(143).said(&["SIGTERM"]);
    assert!(all_gone(&pids));
}

#[test]
fn user_signals_reach_the_program_behind_a_wrapper_and_end_nothing() {
    let job = mpiexec("-n 2").script(WRAPPED).arg(program("idle")).arg("obey");
    let (mut running, _) = start(job, 2);
    for signal in [Signal::USR1, Signal::USR2] {
        running.signal(signal);
        running.wait_for(&format!("got {}\n", signal.as_raw()), 2);
    }
    running.signal(Signal::TERM);
    running.finish().exited_with(143);
}

#[test]
fn nohup_is_respected() {
    let job = shell("trap '' HUP; exec mpiexec \"$@\"").arg(program("idle")).arg("obey");
    let (running, _) = start(job, 1);
    running.signal(Signal::HUP);
    running.signal(Signal::TERM);
    running.finish().exited_with(143);
}

#[test]
fn killing_mpiexec_or_its_daemon_ends_ranks_that_have_not_joined() {
    for kill_daemon in [false, true] {
        let job = mpiexec("-n 3").script(WRAPPED).script("echo pid $$; exec sleep 1000");
        let (running, mut pids) = start(job, 3);
        let daemon = daemon_of(&running, pids[0]);
        pids.push(daemon);
        if kill_daemon {
            send(daemon, Signal::KILL);
            running.finish().exited_with(137).said(&["node daemon", "SIGKILL"]);
        } else {
            running.signal(Signal::KILL);
            assert_eq!(running.finish().status.code(), None);
        }
        assert!(eventually(PROMISED, || all_gone(&pids)));
    }
}

#[test]
fn killing_both_at_once_still_ends_joined_ranks_behind_wrappers() {
    let (running, pids) = start(mpiexec("-n 3").script(WRAPPED).arg(program("idle")), 3);
    let daemon = daemon_of(&running, pids[0]);
    // Stopped first, so that it cannot clear up after the daemon.
    running.signal(Signal::STOP);
    send(daemon, Signal::KILL);
    running.signal(Signal::KILL);
    assert!(eventually(PROMISED, || all_gone(&pids)));
}

#[test]
fn a_reader_that_never_reads_does_not_keep_the_job_alive() {
    let files = crate::directory(&[]);
    let script =
        "mkfifo stuck; exec 3<>stuck; exec mpiexec sh -c 'echo pid $$ >&4; exec yes' 4>&1 >stuck";
    let (running, pids) =
        start(shell(script).current_dir(&files).env("MUSTER_GRACE_TIME", "100ms"), 1);
    assert!(eventually(Duration::from_secs(60), || crate::stat(pids[0]).unwrap()[0] == "S"));
    running.signal(Signal::TERM);
    running.finish().exited_with(143);
    assert!(all_gone(&pids));
}

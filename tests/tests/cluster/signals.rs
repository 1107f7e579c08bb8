use std::time::Duration;

use muster_tests::{Cluster, eventually, program};
use rustix::process::Signal;

use crate::{SLEEPER, front};

#[test]
fn the_first_cause_on_any_host_is_the_jobs_status() {
    let cluster = Cluster::with_sshd(3);
    let script = "test $PMI_RANK = 2 && echo last words && exit 3; exec sleep 1000";
    let outcome = cluster.mpiexec("-H h0,h1,h2 -print-all-exitcodes").script(script).run();
    outcome.exited_with(3).printed(["last words"]);
    outcome.mentioned(&[
        "rank 2 on h2 exited with status 3 without calling Muster's MPI_Init\n",
        "[h0] 137 [h1] 137 [h2] 3",
    ]);
    let outcome = cluster.mpiexec("-H h1,h2 --timeout 1 sleep 1000").run();
    outcome.exited_with(110).said(&["time limit of 1 s"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn an_mpi_rank_on_another_host_ends_the_job_as_one_here_does() {
    let cluster = Cluster::with_sshd(3);
    for (words, status, verdict) in [
        (["abort", "42"], 42, "rank 2 on h2"),
        (["signal", "11"], 139, "rank 2 on h2 was killed by SIGSEGV"),
        (["exit", "0"], 1, "rank 2 on h2 exited with status 0 without calling MPI_Finalize"),
    ] {
        let outcome = cluster.mpiexec("-H h0,h1,h2").arg(program("ending")).args(words).run();
        assert!(outcome.exited_with(status).said(&[verdict]).stdout.starts_with("a whole line\n"));
    }
    cluster.assert_nothing_is_left();
}

#[test]
fn signals_reach_every_host() {
    let cluster = Cluster::with_sshd(3);
    let script = "trap 'echo usr1' USR1; trap 'sleep 0.3; echo term; exit' TERM; echo ready
        while :; do sleep 1000 & wait; done";
    let job = cluster.mpiexec("-H h0,h1,h2").script(script).env("MUSTER_GRACE_TIME", "20s");
    let mut running = job.start();
    running.wait_for("ready", 3);
    front(&cluster).signal(Signal::USR1);
    running.wait_for("usr1", 3);
    front(&cluster).signal(Signal::TERM);
    let outcome = running.finish();
    outcome
        .exited_with(143)
        .said(&["ended by SIGTERM"])
        .printed(["ready", "usr1", "term"].repeat(3));
    cluster.assert_nothing_is_left();
}

#[test]
fn killing_mpiexec_or_its_head_leaves_nothing_anywhere() {
    let cluster = Cluster::with_sshd(3);
    for name in ["mpiexec", "muster-daemon"] {
        let mut running = cluster.mpiexec("-H h1,h2").script(SLEEPER).start();
        running.wait_for("ready", 2);
        cluster.named(0, name)[0].signal(Signal::KILL);
        cluster.assert_nothing_is_left();
    }
}

#[test]
fn a_suspended_job_stops_everywhere_and_loses_no_host() {
    let cluster = Cluster::with_sshd(2);
    // The shell stands for the user's: without one, the kernel stops nothing for Ctrl-Z.
    let script = "set -m; { mpiexec -H h0,h1 sh -c \"$1\" 2>&1; echo status $?; } & exec sleep 999";
    let job = cluster.command(0, "bash").args(["-c", script, "bash", SLEEPER]);
    let mut running = job.env("MUSTER_FAILURE_TIME", "4s").start();
    running.wait_for("ready", 2);
    let ranks_are = |stopped: bool| {
        let is_rank = |host| {
            let all = cluster.processes(host);
            all.iter().any(|it| it.command_line == "sleep 1000 " && it.is_stopped == stopped)
        };
        eventually(Duration::from_secs(20), || (0..2).all(is_rank))
    };
    assert!(ranks_are(false));
    let front = front(&cluster);
    let group = rustix::process::getpgid(Some(front.pid)).unwrap();
    rustix::process::kill_process_group(group, Signal::TSTP).unwrap();
    assert!(ranks_are(true));
    std::thread::sleep(Duration::from_secs(5));
    rustix::process::kill_process_group(group, Signal::CONT).unwrap();
    assert!(ranks_are(false));
    front.signal(Signal::TERM);
    assert!(running.wait_for("status", 1).ends_with("ended by SIGTERM (signal 15)\nstatus 143\n"));
}

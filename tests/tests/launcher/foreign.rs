//! MPICH's and Open MPI's launchers, on one host.

use std::time::Duration;

use muster_tests::{Job, eventually, hellos, mpich_launcher, open_mpi_launcher, program, tool};
use rustix::process::Signal;

use crate::all_gone;

fn mpich(words: &str) -> Job {
    Job::new(mpich_launcher()).args(words.split_whitespace()).limit(Duration::from_secs(40))
}

/// Otherwise the port is at this machine's name.
fn mpich_by_port(words: &str) -> Job {
    mpich(&format!("-pmi-port -hosts 127.0.0.1 {words}"))
}

fn open_mpi(words: &str) -> Job {
    let job = Job::new(open_mpi_launcher()).args(["--allow-run-as-root", "--oversubscribe"]);
    job.args(words.split_whitespace()).limit(Duration::from_secs(40))
}

/// Runs `test` under each launcher, side by side.
fn under_each(test: impl Fn(fn(&str) -> Job) + Sync) {
    std::thread::scope(|scope| {
        for launcher in [mpich, mpich_by_port, open_mpi] {
            let test = &test;
            scope.spawn(move || test(launcher));
        }
    });
}

#[test]
fn ranks_join_and_talk_over_shared_memory_and_tcp() {
    under_each(|launcher| {
        for transport in ["auto", "tcp"] {
            let job = launcher("-n 3").arg(program("adopted")).env("MUSTER_TRANSPORT", transport);
            let outcome = job.env("MUSTER_INTERFACES", "lo").run();
            outcome.succeeded().silently().printed((0..3).map(|n| format!("{n} with 0 among 3")));
        }
        let hello = program("hello");
        let job = launcher("-n 2").arg(&hello).args(["appnum", ":", "-n", "1"]).arg(&hello);
        job.arg("appnum").run().succeeded().printed(["0 in 0", "1 in 0", "2 in 1"]);
    });
}

#[test]
fn an_abort_gives_its_status_and_one_line() {
    under_each(|launcher| {
        let outcome = launcher("-n 3").arg(program("ending")).args(["abort", "42"]).run();
        outcome.exited_with(42).mentioned(&["muster: rank 2 on ", "MPI_Abort"]);
        assert!(outcome.stdout.contains("last words"), "{outcome}");
        let outcome = launcher("-n 3").arg(program("ending")).args(["all-abort", "7"]).run();
        assert_eq!(outcome.exited_with(7).stderr.matches("muster: ").count(), 1, "{outcome}");
    });
}

#[test]
fn a_rank_that_leaves_early_ends_the_job() {
    under_each(|launcher| {
        for how in [["exit", "0"], ["signal", "9"]] {
            let outcome = launcher("-n 3").arg(program("ending")).args(how).run();
            assert!(!outcome.status.success(), "{outcome}");
        }
    });
}

#[test]
fn an_exit_that_mpichs_launcher_would_take_for_success_is_named() {
    for launcher in [mpich, mpich_by_port] {
        let outcome = launcher("-n 3").arg(program("ending")).args(["exit", "0"]).run();
        outcome.exited_with(1).mentioned(&["rank 2 on ", "exited without MPI_Finalize"]);
    }
}

#[test]
fn a_rank_that_never_comes_is_not_awaited_for_ever() {
    let job = mpich("-n 2").arg(program("hello")).args([":", "-n", "1", "true"]);
    let outcome = job.env("MUSTER_JOIN_TIME", "1s").run();
    outcome.exited_with(1).mentioned(&["rank 0 on ", "MPI_Init has waited 1s", "MUSTER_JOIN_TIME"]);
}

#[test]
fn ranks_that_differ_on_needing_a_network_end_the_job() {
    let hello = program("hello");
    let job =
        mpich("-n 1 -env MUSTER_TRANSPORT tcp").arg(&hello).args([":", "-n", "1"]).arg(&hello);
    let outcome = job.env("MUSTER_INTERFACES", "lo").run();
    outcome.exited_with(1).mentioned(&["rank 1 uses shared memory alone"]);
}

#[test]
fn a_ranks_child_is_a_singleton_and_can_run_a_job() {
    let (hello, mpiexec) = (program("hello"), tool("mpiexec"));
    let child = format!("{0} && {1} -n 2 {0}", hello.display(), mpiexec.display());
    under_each(|launcher| {
        let outcome = launcher("-n 2").arg(program("parent")).args(["after", &child]).run();
        outcome.succeeded().silently().printed([1, 1, 2, 2].map(hellos).concat());
    });
}

#[test]
fn a_wrapper_that_closes_all_descriptors_works_or_is_named() {
    let run = |launcher: fn(&str) -> Job| {
        launcher("-n 2").arg(program("parent")).arg("before").arg(program("hello")).run()
    };
    run(mpich_by_port).succeeded().printed(hellos(2));
    run(open_mpi).succeeded().printed(hellos(2));
    let outcome = run(mpich);
    assert!(!outcome.mentioned(&["a wrapper has closed it", "-pmi-port"]).status.success());
}

#[test]
fn ranks_do_not_outlive_their_launcher() {
    under_each(|launcher| {
        // The shell keeps a parent-death signal from reaching the rank.
        let job = launcher("-n 2").script("$1 idle; true").arg(program("adopted"));
        let files = tempfile::tempdir().unwrap();
        let mut running = job.env("TMPDIR", files.path()).start();
        let ready = running.wait_for("\n", 2);
        let ranks = crate::pids(&ready.replace("ready", "pid"));
        running.signal(Signal::KILL);
        assert!(eventually(Duration::from_secs(20), || all_gone(&ranks)));
    });
}

#[test]
fn the_systems_libpmix_serves_too_and_a_bad_one_is_named() {
    let job = open_mpi("-n 2 env -u PMIX_PREFIX -u OPAL_PREFIX").arg(program("hello"));
    job.run().succeeded().printed(hellos(2));
    let files = crate::directory(&[("libpmix.so.2", "")]);
    let job = Job::new(program("hello")).env("PMIX_RANK", "1").env("PMIX_NAMESPACE", "job");
    let outcome = job.env("LD_LIBRARY_PATH", files.path()).run();
    assert!(!outcome.said(&["libpmix cannot be loaded", "--mpi=pmi2"]).status.success());
}

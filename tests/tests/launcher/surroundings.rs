use std::fs;

use muster_tests::{Job, hellos, mpi, preloadable, program, shell, tool};
use rustix::process::{Signal, kill_process_group};

use crate::{directory, parent, pids};

#[test]
fn a_bare_host_runs_a_job_silently() {
    let files = directory(&[]);
    let library = preloadable("bare_host", files.path());
    let on_bare_host = |flags: &str| {
        let job = Job::new(tool("mpiexec")).args(flags.split(' ')).arg(program("hello"));
        job.env("LD_PRELOAD", &library)
            .env("PATH", "/absent")
            .env("TMPDIR", "/absent")
            .env("HOME", "/absent")
            .run()
    };
    on_bare_host("-H w.1.test:3 -bind-to core").succeeded().silently().printed(hellos(3));
    let apart = on_bare_host("-H w.1.test,w.2.test --dry-run");
    assert!(apart.succeeded().stdout.contains("w.2.test: rank 1"), "{apart}");
}

/// With nothing named while the job runs, no way of ending it can leave anything behind.
#[test]
fn a_job_holds_no_network_socket_and_no_named_file() {
    let mut running = mpi(3, "idle").start();
    let mut processes = pids(&running.wait_for("pid ", 3));
    processes.extend([parent(processes[0]), running.pid().as_raw_pid()]);
    let unix_sockets = fs::read_to_string("/proc/net/unix").unwrap();
    let network = ["tcp", "tcp6", "udp", "udp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")));
    let network: String = network.into_iter().flatten().collect();
    let link = |pid, fd: &str| {
        fs::read_link(format!("/proc/{pid}/fd/{fd}")).map(|path| path.display().to_string())
    };
    let captured = ["1", "2"].map(|fd| link(running.pid().as_raw_pid(), fd).unwrap());
    let inherited: Vec<_> =
        (0..64).filter_map(|fd| link(std::process::id() as i32, &fd.to_string()).ok()).collect();

    let mut sockets = 0;
    for pid in processes {
        for entry in fs::read_dir(format!("/proc/{pid}/fd")).unwrap() {
            let Ok(target) = link(pid, entry.unwrap().file_name().to_str().unwrap()) else {
                continue;
            };
            if captured.contains(&target) || inherited.contains(&target) {
                continue;
            } else if let Some(inode) =
                target.strip_prefix("socket:[").map(|rest| rest.trim_end_matches(']'))
            {
                sockets += 1;
                assert!(
                    network.lines().all(|line| line.split_whitespace().nth(9) != Some(inode)),
                    "{network}"
                );
                let entry =
                    unix_sockets.lines().find(|line| line.split_whitespace().nth(6) == Some(inode));
                assert!(!entry.is_some_and(|line| line.contains(" /")), "{entry:?}");
            } else {
                let unnamed = ["pipe:", "anon_inode:", "pidfd:", "/memfd:", "/dev/null"];
                assert!(unnamed.iter().any(|kind| target.starts_with(kind)), "{target}");
            }
        }
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        assert!(
            maps.lines().all(|line| !line.contains(" rw-s ") || line.contains("/memfd:")),
            "{maps}"
        );
    }
    assert!(sockets > 3);
}

#[test]
fn no_ending_leaves_a_file() {
    let files = directory(&[]);
    let inside =
        |job: Job| job.current_dir(&files).env("TMPDIR", files.path()).env("HOME", files.path());
    inside(mpi(2, "hello")).run().succeeded();
    inside(mpi(2, "ending")).args(["abort", "3"]).run().exited_with(3);
    for signal in [Signal::INT, Signal::KILL] {
        // Rank 1 never joins, so the job is caught while it starts.
        let job = shell("exec mpiexec $1 obey : sh -c 'echo started; exec sleep 1000'")
            .arg(program("idle"));
        let mut running = inside(job).start();
        running.wait_for("started", 1);
        kill_process_group(running.pid(), signal).unwrap();
        assert!(!running.finish().status.success());
    }
    assert_eq!(fs::read_dir(&files).unwrap().count(), 0);
}

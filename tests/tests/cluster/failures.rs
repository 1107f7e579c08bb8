use std::fs;

use muster_tests::{Cluster, Running, program};
use rustix::process::Signal;

use crate::SLEEPER;

const FAILURE_TIME: (&str, &str) = ("MUSTER_FAILURE_TIME", "4s");

fn survivors(cluster: &Cluster, flags: &str, ranks: usize) -> Running {
    let job = cluster.mpiexec(flags).arg(program("survivor"));
    let mut running = job.env(FAILURE_TIME.0, FAILURE_TIME.1).start();
    running.wait_for("ready", ranks);
    running
}

/// What `survivor` prints in all.
fn shrunk(size: usize, members: &[usize]) -> Vec<String> {
    let bits: usize = members.iter().map(|rank| 1 << rank).sum();
    let last_lines = members.iter().map(|rank| format!("{rank} is among {bits:#x}"));
    last_lines.chain(vec!["ready".to_owned(); size]).collect()
}

/// The moment the host is declared lost, none of its ranks may be running.
fn is_lost_only_once_its_ranks_are_gone(mishap: impl Fn(&Cluster)) {
    let cluster = Cluster::with_sshd(3);
    let rank = "echo ready; until test -e go; do sleep 0.1; done; hostname # rank";
    let job = cluster.shell(0, "mpiexec --with-ft ulfm -H h0,h1,h2 sh -c \"$1\" 2>&1").arg(rank);
    let mut running = job.env(FAILURE_TIME.0, FAILURE_TIME.1).start();
    running.wait_for("ready", 3);
    mishap(&cluster);
    running.wait_for("mpiexec: lost host h1: ", 1);
    let left = cluster.processes(1);
    assert!(!left.iter().any(|process| process.command_line.contains("# rank")), "{left:#?}");
    fs::write(cluster.files().join("go"), "").unwrap();
    let outcome = running.finish();
    let mut last_lines = Vec::from_iter(outcome.succeeded().stdout.lines().skip(4));
    last_lines.sort();
    assert_eq!(last_lines, ["h0", "h2"], "{outcome}");
    cluster.assert_nothing_is_left();
}

#[test]
fn a_host_that_is_cut_off_kills_its_ranks_first() {
    is_lost_only_once_its_ranks_are_gone(|cluster| cluster.cut_off(1));
}

#[test]
fn a_stopped_daemon_cannot_keep_its_ranks_alive() {
    is_lost_only_once_its_ranks_are_gone(|cluster| {
        cluster.named(1, "muster-daemon")[0].signal(Signal::STOP)
    });
}

#[test]
fn a_reset_that_only_the_head_sees_proves_nothing() {
    is_lost_only_once_its_ranks_are_gone(|cluster| {
        let rules = "table ip test {
            chain in { type filter hook input priority 0; ip saddr 10.77.0.1 drop; }; }";
        cluster.command(1, "nft").arg(rules).run().succeeded();
        let rules = "table ip test { chain out { type filter hook output priority 0;
            ip daddr 10.77.0.2 tcp flags & rst == 0 reject with tcp reset; }; }";
        cluster.command(0, "nft").arg(rules).run().succeeded();
    });
}

#[test]
fn a_host_that_shuts_down_is_outlived() {
    is_lost_only_once_its_ranks_are_gone(|cluster| {
        cluster.named(1, "muster-daemon")[0].signal(Signal::TERM)
    });
}

#[test]
fn without_fault_tolerance_a_lost_host_ends_the_job() {
    let cluster = Cluster::with_sshd(4);
    let mishaps: [(usize, &dyn Fn()); 3] = [
        (1, &|| cluster.named(1, "muster-daemon")[0].signal(Signal::KILL)),
        (2, &|| cluster.cut_off(2)),
        (3, &|| cluster.kill(3)),
    ];
    for (host, mishap) in mishaps {
        let job = cluster.mpiexec(&format!("-H h0,h{host}")).script(SLEEPER);
        let mut running = job.env(FAILURE_TIME.0, FAILURE_TIME.1).start();
        running.wait_for("ready", 2);
        mishap();
        running.finish().exited_with(1).said(&[&format!("lost host h{host}: ")]);
        cluster.assert_nothing_is_left();
    }
}

#[test]
fn an_mpi_job_shrinks_past_a_killed_host_that_had_started_others() {
    let cluster = Cluster::with_sshd(4);
    let running = survivors(&cluster, "--with-ft ulfm -H h1,h2,h3 -ppn 2 --mca routed_radix 1", 6);
    cluster.kill(1);
    running.finish().succeeded().said(&["lost host h1"]).printed(shrunk(6, &[2, 3, 4, 5]));
    cluster.assert_nothing_is_left();
}

#[test]
fn an_mpi_job_shrinks_past_a_host_that_is_cut_off() {
    let cluster = Cluster::with_sshd(3);
    let running = survivors(&cluster, "--with-ft ulfm -H h0,h1,h2 -n 6", 6);
    cluster.cut_off(1);
    running.finish().succeeded().said(&["lost host h1"]).printed(shrunk(6, &[0, 2, 3, 5]));
    cluster.assert_nothing_is_left();
}

#[test]
fn a_rank_that_is_stopped_is_not_dead_until_it_is_killed() {
    let cluster = Cluster::with_sshd(2);
    let running = survivors(&cluster, "--with-ft ulfm -H h0:2,h1", 3);
    let rank = cluster.named(1, "survivor").remove(0);
    rank.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(5));
    rank.signal(Signal::KILL);
    let outcome = running.finish();
    outcome.succeeded().said(&["rank 2 on h1 was killed by SIGKILL"]).printed(shrunk(3, &[0, 1]));
}

#[test]
fn a_cut_between_two_hosts_ends_the_job_and_names_both() {
    let cluster = Cluster::with_sshd(3);
    let running = survivors(&cluster, "-H h0,h1,h2", 3);
    cluster.cut_between(1, 2);
    running.finish().exited_with(1).said(&["rank 1 on h1", "rank 2 on h2", " cannot reach "]);
    cluster.assert_nothing_is_left();
}

#[test]
fn a_cut_between_two_hosts_costs_a_fault_tolerant_job_one_side() {
    let cluster = Cluster::with_sshd(3);
    let running = survivors(&cluster, "--with-ft ulfm -H h0,h1,h2", 3);
    cluster.cut_between(1, 2);
    let outcome = running.finish();
    outcome.succeeded().said(&["rank 1 on h1", "rank 2 on h2", "which is killed"]);
    let spared = if outcome.stderr.contains("h1, which is killed") { 2 } else { 1 };
    outcome.printed(shrunk(3, &[0, spared]));
}

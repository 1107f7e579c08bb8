//! Ranks that srun or MPICH's launcher starts on several hosts.

use muster_tests::{Cluster, NOTHING, hellos, mpich_launcher, program};

/// What `adopted` prints when each rank is on this host.
fn layout(hosts: &[usize]) -> Vec<String> {
    let line = |(rank, host)| {
        let first = hosts.iter().position(|other| other == host).unwrap();
        format!("{rank} with {first} among {}", hosts.iter().filter(|&it| it == host).count())
    };
    hosts.iter().enumerate().map(line).collect()
}

fn ranks_join_and_end_together(kind: &str) -> Cluster {
    let cluster = Cluster::with_slurm(3, 2);
    let srun = |words: &str| cluster.srun(&format!("--mpi={kind} {words}"));
    let outcome = srun("-N 3 -n 6 -m cyclic").arg(program("adopted")).run();
    outcome.succeeded().silently().printed(layout(&[0, 1, 2, 0, 1, 2]));
    let outcome = srun("-N 2 -n 4").arg(program("adopted")).env("MUSTER_TRANSPORT", "ofi");
    outcome.env("FI_PROVIDER", "tcp").run().succeeded().silently().printed(layout(&[0, 0, 1, 1]));
    let outcome = srun("-N 2 -n 2").arg(program("parent")).arg("after").arg(program("hello")).run();
    outcome.succeeded().silently().printed([hellos(1), hellos(1)].concat());

    let outcome = srun("-N 3 -n 6").arg(program("ending")).args(["abort", "42"]).run();
    outcome.exited_with(42).mentioned(&["muster: rank 5 on h2", "MPI_Abort"]);
    assert_eq!(outcome.stderr.matches("muster: ").count(), 1, "{outcome}");
    cluster
}

#[test]
fn srun_with_pmi2() {
    let cluster = ranks_join_and_end_together("pmi2");
    // Slurm itself does nothing about these deaths. The second leaves no witness on its host.
    for (words, victim, line) in [
        ("-n 6", "3", "rank 3 on h1 was killed, or exited without MPI_Finalize"),
        ("-n 3", "2", "rank 0 on h0 cannot reach rank 2"),
    ] {
        let job = cluster.srun(&format!("--mpi=pmi2 -N 3 {words}")).arg(program("adopted"));
        job.args(["die", victim]).run().exited_with(137).mentioned(&[line]);
    }
    let outcome = cluster.srun("--mpi=none -N 2").arg(program("hello")).run();
    outcome.mentioned(&["srun --mpi=pmix", "srun --mpi=pmi2", "mpiexec -n 2"]).printed(NOTHING);
    assert!(!outcome.status.success());
    cluster.assert_nothing_is_left();
}

#[test]
fn srun_with_pmix() {
    let cluster = ranks_join_and_end_together("pmix");
    let outcome =
        cluster.srun("--mpi=pmix -N 3 -n 6").arg(program("adopted")).args(["die", "3"]).run();
    assert!(!outcome.status.success(), "{outcome}");
    cluster.assert_nothing_is_left();
}

#[test]
fn mpichs_launcher_spans_hosts_and_a_cut_link_ends_its_job() {
    let cluster = Cluster::with_sshd(2);
    let mpiexec = || cluster.command(0, mpich_launcher()).args(["-hosts", "h0:2,h1:2", "-n", "4"]);
    mpiexec().arg(program("adopted")).run().succeeded().printed(layout(&[0, 0, 1, 1]));
    let job = mpiexec().arg(program("adopted")).arg("idle").env("MUSTER_FAILURE_TIME", "2s");
    let mut running = job.start();
    running.wait_for("ready", 4);
    cluster.cut_off(1);
    running.finish().exited_with(1).mentioned(&[" on h0 cannot reach rank "]);
    let is_empty = || cluster.named(1, "adopted").is_empty();
    assert!(muster_tests::eventually(std::time::Duration::from_secs(30), is_empty));
}

#[test]
fn a_surviving_child_does_not_hide_its_parents_exit() {
    let cluster = Cluster::new(1);
    let job = cluster.command(0, mpich_launcher()).args(["-n", "3"]).arg(program("ending"));
    let outcome = job.args(["fork", "0"]).run();
    outcome.exited_with(1).mentioned(&["rank 2 on h0 was killed, or exited without MPI_Finalize"]);
}

#[test]
fn ranks_in_another_pid_namespace_are_on_another_host() {
    let cluster = Cluster::new(1);
    let job = cluster.command(0, mpich_launcher()).args(["-n", "2"]).arg(program("adopted"));
    let job = job.args([":", "-n", "1", "unshare", "--pid", "--fork"]).arg(program("adopted"));
    job.run().succeeded().silently().printed(layout(&[0, 0, 1]));
}

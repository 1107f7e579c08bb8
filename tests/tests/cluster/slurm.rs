use muster_tests::{Cluster, hellos, program};

#[test]
fn an_allocation_gives_the_hosts_and_srun_starts_them() {
    let cluster = Cluster::with_slurm(3, 2);
    let show = "echo $PMI_RANK $(hostname) $SLURMD_NODENAME h$SLURM_NODEID ${SLURM_STEP_NUM_TASKS-no step}";
    let script = "export SLURMD_NODENAME=here SLURM_STDOUTMODE=/dev/null SLURM_LABELIO=1; set -e
        mpiexec --dry-run true
        mpiexec sh -c \"$1\"
        echo typed | mpiexec -H h2,h1 cat
        mpiexec -n 1 mpiexec hostname
        mpiexec -H here hostname
        env -u SLURM_STDOUTMODE -u SLURM_LABELIO srun -N 1 -n 1 -w h2 mpiexec -n 2 hostname
        mpiexec -v -n 3 sh -c 'exit $((PMI_RANK / 2 * 7))' 2>said || echo status $?
        grep -c -e 'with srun .*--nodelist=h0,h1 ' -e 'rank 2 on h1 exited' said";
    let outcome = cluster.salloc("-N 3 -n 5").script(script).arg(show).run();
    let placement = ["h0: ranks 0-1: true", "h1: ranks 2-3: true", "h2: rank 4: true"];
    let ranks = (0..5).map(|rank| format!("{rank} h{0} h{0} h{0} no step", rank / 2));
    let rest = placement
        .into_iter()
        .chain(["typed", "h0", "h0", "h2", "h2", "status 7", "2"])
        .map(String::from);
    outcome.succeeded().silently().printed(ranks.chain(rest));
    cluster.assert_nothing_is_left();
}

#[test]
fn an_mpi_job_in_an_allocation_runs_and_outlives_a_node() {
    let cluster = Cluster::with_slurm(3, 2);
    let script = "mpiexec $1 && mpiexec --with-ft ulfm -ppn 1 $2";
    let job = cluster.salloc("-N 3 -n 6").script(script).args(["hello", "survivor"].map(program));
    let mut running = job.env("MUSTER_FAILURE_TIME", "4s").start();
    running.wait_for("ready", 3);
    cluster.kill(1);
    let rest = ["ready", "ready", "ready", "0 is among 0x5", "2 is among 0x5"].map(String::from);
    let outcome = running.finish();
    outcome.succeeded().said(&["lost host h1"]).printed(hellos(6).into_iter().chain(rest));
    cluster.assert_nothing_is_left();
}

use muster_tests::{Cluster, program};

#[test]
fn a_cycle_through_three_hosts_is_reported_with_its_place() {
    let cluster = Cluster::with_sshd(3);
    let job = cluster.mpiexec("-H h0:2,h1:2,h2:2").arg(program("library/wrong"));
    let job = job.arg("receive_cycle").env("MUSTER_DEADLOCK_TIME", "10ms");
    job.run().exited_with(35).mentioned(&[
        "deadlock: rank 0 waits for rank 1, and so on through 6 ranks to rank 5",
        "ranks 0-5: MPI_Recv waits for a message from rank r+1 with tag 7 on MPI_COMM_WORLD",
        "in pass_on (wrong.c:",
    ]);
    cluster.assert_nothing_is_left();
}

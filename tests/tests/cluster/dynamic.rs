//! Spawning and connecting across hosts.

use muster_tests::{Cluster, Job, port_of, program};

fn case(job: Job, file: &str, name: &str) -> Job {
    job.arg(program(&format!("dynamic/{file}"))).arg(name)
}

/// What the case `hosts` prints for processes on these.
fn places(hosts: &[&str]) -> Vec<String> {
    let lines = hosts.iter().enumerate().map(|(rank, host)| format!("{rank} on {host}"));
    lines.flat_map(|line| [line, "passed".to_owned()]).collect()
}

#[test]
fn children_take_the_free_slots_or_the_hosts_that_they_name() {
    let cluster = Cluster::with_sshd(3);
    let run = |words| case(cluster.mpiexec(words), "spawn", "hosts");
    let outcome = run("-hosts h1:2,h2:1,h0:2 -n 1").run();
    outcome.succeeded().silently().printed(places(&["h1", "h1", "h2", "h0"]));
    let outcome = run("-n 2").arg("h2:2,h1").run();
    outcome.succeeded().silently().printed(places(&["h0", "h0", "h2", "h2", "h1"]));
    run("-n 1").arg("h9").run().said(&["MPI_ERR_SPAWN", "h9"]);

    let singleton = case(cluster.shell(0, "\"$@\" | cat"), "spawn", "hosts").arg("h1").run();
    singleton.succeeded().silently().printed(places(&["h0", "h1", "h1", "h1"]));
    for (file, name, processes) in [("spawn", "strangers_meet", 6), ("ports", "names", 3)] {
        let job = case(cluster.mpiexec("-hosts h0:2,h1:2,h2:2 -n 2"), file, name);
        job.args((file == "ports").then_some("name"))
            .run()
            .succeeded()
            .silently()
            .printed(vec!["passed"; processes]);
    }
    cluster.assert_nothing_is_left();
}

#[test]
fn a_job_replaces_a_lost_host() {
    let cluster = Cluster::with_sshd(3);
    let job = cluster.mpiexec("-hosts h0,h1,h2 --with-ft ulfm -genv MUSTER_FAILURE_TIME 4s");
    let mut job = case(job, "deaths", "a_lost_host_is_replaced").start();
    job.wait_for("ready", 6);
    cluster.kill(2);
    let lines =
        [["ready"; 6], ["passed"; 6]].concat().into_iter().chain(["new on h0", "new on h1"]);
    job.finish().succeeded().mentioned(&["lost host h2"]).printed(lines);
}

#[test]
fn jobs_on_two_hosts_connect_and_a_cut_between_them_is_an_error() {
    let cluster = Cluster::new(2);
    let launch = |host, name| {
        let job = cluster.shell(host, "MUSTER_FAILURE_TIME=2s exec mpiexec -n 2 \"$@\"");
        case(job, "ports", name)
    };
    let mut server = launch(0, "server").arg("1").start();
    let outcome = launch(1, "client").arg(port_of(&mut server)).run();
    outcome.succeeded().silently().printed(["passed"; 2]);
    server.finish().succeeded().silently();

    let mut server = launch(0, "bereaved_server").start();
    let mut client = launch(1, "idle_client").arg(port_of(&mut server)).start();
    client.wait_for("connected", 2);
    server.wait_for("accepted", 2);
    cluster.cut_off(1);
    server.finish().succeeded().mentioned(&["gives up on rank 0 of another job"]);
}

//! Ports, joining and published names.

use std::time::Duration;

use muster_tests::{Job, eventually, mpich_launcher, port_of, prefix};
use rustix::process::Signal;

use super::*;

/// A service name that no other run has.
fn service() -> String {
    format!("{:?} of {}", std::thread::current().id(), std::process::id())
}

#[test]
fn separate_jobs_of_all_kinds_connect_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let moved = directory.path().join("moved");
    Job::new("cp").arg("-a").arg(prefix()).arg(&moved).run().succeeded();
    let launch = |launcher: Job, ranks: &str, name: &str| {
        on_loopback(launcher.args(["-n", ranks]).arg(executable("ports")).arg(name))
    };
    let mut server = launch(Job::new(moved.join("bin/mpiexec")), "3", "server").arg("4").start();
    let port = port_of(&mut server);
    let clients = [
        (2, launch(Job::new(moved.join("bin/mpiexec")), "2", "client")),
        (1, singleton("ports", "client").env("LD_LIBRARY_PATH", moved.join("lib"))),
        (2, launch(Job::new(mpich_launcher()), "2", "client")),
        (2, case("-n 2", "ports", "client").env("MUSTER_TRANSPORT", "tcp")),
    ];
    // As from a file that was saved on another system.
    let clients = clients.map(|(ranks, client)| (ranks, client.arg(format!("{port}\r\n")).start()));
    for (ranks, client) in clients {
        client.finish().succeeded().silently().printed(vec!["passed"; ranks]);
    }
    server.finish().succeeded().silently().printed([
        &format!("{port} ready"),
        "passed",
        "passed",
        "passed",
    ]);
    let late = singleton("ports", "client").arg(port).limit(Duration::from_secs(30)).run();
    late.said(&["MPI_ERR_PORT", "closed"]);
}

#[test]
fn a_dead_client_is_an_error_though_its_child_lives() {
    let mut server = case("-n 2", "ports", "bereaved_server").start();
    let (input, _open) = std::io::pipe().unwrap();
    let client = singleton("ports", "idle_client").arg(port_of(&mut server));
    let mut client = client.env("FORKS", "1").stdin(input).start();
    client.wait_for("connected", 1);
    server.wait_for("accepted", 2);
    client.signal(Signal::KILL);
    assert_eq!(server.finish().succeeded().silently().stdout.matches("passed").count(), 2);
}

#[test]
fn a_bad_or_closed_port_is_refused() {
    passes(3, case("-n 3", "ports", "bad_ports_are_refused"));
    passes(3, case("-n 3", "ports", "closing_ends_the_wait"));
}

#[test]
fn strangers_at_a_port_do_no_harm() {
    passes(2, case("-n 2", "ports", "strangers_do_no_harm"));
}

#[test]
fn a_crowd_is_served() {
    passes(80, case("-n 80", "ports", "a_crowd_is_served"));
}

#[test]
fn processes_join_over_a_socket() {
    passes(2, case("-n 1", "ports", "join"));
}

#[test]
fn names_are_found_in_a_family_and_by_other_jobs() {
    passes(3, case("-n 2", "ports", "names").arg(service()));
    passes(2, to_the_end(singleton("ports", "names").arg(service())));

    let mut publisher = case("-n 1", "ports", "publisher").arg(service()).start();
    publisher.wait_for("ready", 1);
    singleton("ports", "publisher").arg(service()).run().said(&["MPI_ERR_SERVICE"]);
    passes(2, case("-n 2", "ports", "subscriber").arg(service()));
    publisher.finish().succeeded().silently();
    singleton("ports", "subscriber").arg(service()).run().said(&["MPI_ERR_NAME"]);
}

#[test]
fn a_port_and_a_name_end_with_their_owner_though_its_child_lives() {
    let (input, _open) = std::io::pipe().unwrap();
    let mut owner = singleton("ports", "forking_publisher").arg(service()).stdin(input).start();
    let port = port_of(&mut owner);
    owner.signal(Signal::KILL);
    assert!(eventually(Duration::from_secs(30), || has_ended(owner.pid())));
    let client = singleton("ports", "client").arg(port).limit(Duration::from_secs(30));
    client.run().said(&["MPI_ERR_PORT", "closed"]);
    singleton("ports", "subscriber").arg(service()).run().said(&["is not published"]);
}

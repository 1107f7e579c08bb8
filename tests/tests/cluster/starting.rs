use std::fs;

use muster_tests::{Cluster, NOTHING, hellos, program};

#[test]
fn ranks_run_on_three_hosts_and_know_their_places() {
    let cluster = Cluster::with_sshd(3);
    let show =
        "echo $PMI_RANK/$PMI_SIZE $(hostname) $MPI_LOCALRANKID/$MPI_LOCALNRANKS $A $(pwd -P)";
    let job = cluster.mpiexec("-H h0:2,root@h1,10.77.0.3 --map-by node -n 5").script(show);
    let directory = cluster.files().canonicalize().unwrap();
    let places = ["0/5 h0 0/3", "1/5 h1 0/1", "2/5 h2 0/1", "3/5 h0 1/3", "4/5 h0 2/3"];
    let lines = places.map(|place| format!("{place} a {}", directory.display()));
    job.env("A", "a").run().succeeded().silently().printed(lines);
    cluster.mpiexec("-H h2 -n 2").arg(program("hello")).run().succeeded().printed(hellos(2));
    cluster.assert_nothing_is_left();
}

#[test]
fn mpi_programs_run_across_hosts_one_after_another() {
    let cluster = Cluster::with_sshd(3);
    let job = cluster.mpiexec("-H h0,h1,h2 -n 5").script("$1 && $1").arg(program("hello"));
    job.run().succeeded().silently().printed([hellos(5), hellos(5)].concat());
    let job = cluster.mpiexec("-H h1,h2").arg(program("hello")).args([":", "true"]);
    job.run().exited_with(1).said(&["rank 1 on h2 exited", "without calling MPI_Init"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn daemons_start_each_other_in_a_tree_and_outlive_their_ssh() {
    let cluster = Cluster::with_sshd(6);
    let flags = "-H h1,h2,h3,h4,h5 --mca routed_radix 2 -v";
    let script = "echo ready; until test -e go; do sleep 0.1; done; hostname";
    let mut running = cluster.mpiexec(flags).script(script).start();
    running.wait_for("ready", 5);
    let shells = Vec::from_iter((0..6).map(|host| cluster.named(host, "ssh")));
    assert_eq!(Vec::from_iter(shells.iter().map(Vec::len)), [2, 2, 0, 0, 1, 0]);
    shells.iter().flatten().for_each(|ssh| ssh.signal(rustix::process::Signal::KILL));
    fs::write(cluster.files().join("go"), "").unwrap();
    let outcome = running.finish();
    outcome.succeeded().printed([["ready"; 5], ["h1", "h2", "h3", "h4", "h5"]].concat());
    outcome.mentioned(&["h1 with ssh from h0", "h3 with ssh from h1", "h5 with ssh from h4"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn each_host_resolves_its_own_programs_and_directories() {
    let cluster = Cluster::with_sshd(3);
    cluster.shell(1, "mkdir /run/only; ln -s /bin/echo /run/only/echo").run().succeeded();
    let job = cluster.mpiexec("-H h1,h2 /run/only/echo here : hostname");
    job.run().succeeded().printed(["here", "h2"]);
    for (words, status, complaint) in [
        ("/run/only/echo ran", 127, "on host h2: cannot run /run/only/echo: No such file"),
        ("-wdir /run/only echo ran", 1, "on host h2: cannot enter /run/only"),
    ] {
        let outcome = cluster.mpiexec(&format!("-q -H h1,h2 {words}")).run();
        outcome.exited_with(status).said(&[complaint]).printed(NOTHING);
    }
    let from_there =
        |flags| cluster.shell(1, &format!("cd /run/only; mpiexec -H h2 {flags} pwd")).run();
    from_there("").exited_with(1).said(&["on host h2: cannot enter /run/only"]);
    from_there("-wdir /run").succeeded().printed(["/run"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn each_host_maps_and_binds_by_its_own_cpus() {
    let cluster = Cluster::with_sshd(3);
    let mask = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = Vec::from_iter((0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)));
    let last = cpus[cpus.len() - 1];
    cluster.shell(1, &format!("taskset -pc {last} $(cat /run/sshd.pid)")).run().succeeded();
    let show = "echo $PMI_RANK $(hostname) $(grep Cpus_allowed_list /proc/self/status | cut -f2)";
    let on_h2 = (1..).zip(&cpus).map(|(rank, cpu)| format!("{rank} h2 {cpu}"));
    let flags = "-H h1,h2 --map-by ppr:1:hwthread --report-bindings";
    let outcome = cluster.mpiexec(flags).script(show).run();
    outcome.succeeded().printed(on_h2.chain([format!("0 h1 {last}")]));
    outcome.mentioned(&[&format!("rank 0 on h1 is bound to CPUs {last}")]);
    cluster.mpiexec(flags).args(["-n", "1", "hostname"]).run().succeeded().printed(["h1"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn a_host_that_cannot_be_started_is_named_with_the_cause() {
    let cluster = Cluster::with_sshd(4);
    cluster.shell(3, "kill $(cat /run/sshd.pid)").run().succeeded();
    for (flags, complaint) in [
        ("-H h0,h1,h3", ["daemon on h3: ssh exited with status 255", "Connection refused"]),
        ("-H h1,h2,h3 --mca routed_radix 1", ["daemon on h3: ssh exited", "Connection refused"]),
        ("-H h1,stranger@h2", ["daemon on h2", "Permission denied"]),
        ("-H h1 -launcher-exec /absent", ["daemon on h1", "cannot run /absent"]),
        ("-H h1 -iface lo", ["daemon on h1", "cannot reach mpiexec: 127.0.0.1:"]),
        ("-H h1 -iface ib9", ["MUSTER_INTERFACES=ib9", "eth0 10.77.0.1"]),
    ] {
        let outcome = cluster.mpiexec(flags).args(["echo", "ran"]).run();
        outcome.exited_with(1).said(&complaint).printed(NOTHING);
        cluster.assert_nothing_is_left();
    }
}

#[test]
fn a_daemon_that_never_calls_is_an_error_in_bounded_time() {
    let cluster = Cluster::new(1);
    let job =
        cluster.mpiexec("-H far --mca plm_rsh_agent").arg("sh -c 'echo stuck >&2; sleep 1000'");
    let outcome = job.args(["echo", "ran"]).env("MUSTER_FAILURE_TIME", "500ms").run();
    outcome.exited_with(1).said(&["no daemon has called from far in 3 s: stuck"]).printed(NOTHING);
    cluster.assert_nothing_is_left();
}

#[test]
fn a_daemon_finds_the_address_at_which_the_head_answers() {
    let cluster = Cluster::with_sshd(2);
    // The same address on both hosts, as on a container bridge, and the first to be tried.
    let decoy = "ip link add name a0 up type veth peer name a1; ip link set a1 up
        ip address add 10.66.0.1/24 dev a0";
    for host in 0..2 {
        cluster.shell(host, decoy).run().succeeded();
        cluster.wait_until(host, "ip link show a0 | grep -q 'state UP'");
    }
    let outcome = cluster.mpiexec("-v -H h1 hostname").env("MUSTER_PORTS", "5000").run();
    outcome.succeeded().printed(["h1"]).mentioned(&["at 10.66.0.1:5000, 10.77.0.1:5000"]);
}

//! The cases that run on each libfabric provider even when the others do not, and choosing a
//! transport.

use muster_tests::{Job, Transport, isolated, mpi, mpiexec, program, tool};

use crate::{case, passes, shared};

fn messages(transport: Transport) {
    for (ranks, program, name) in [
        (3, "probes", "report_source_tag_and_count"),
        (2, "probes", "claimed_messages_are_hidden_and_received_in_any_order"),
        (2, "truncation", "stops_at_a_guard_page"),
        (4, "mixed_types", "collectives_agree"),
        (2, "threads", "complete_each_others_requests"),
        (2, "waiting", "a_second_costs_under_two_percent"),
        (2, "windows", "passive_target_ends_while_the_target_is_outside"),
    ] {
        shared(|| passes(ranks, transport.carry(case(ranks, program, name))));
    }
}

fn kills(transport: Transport) {
    for (ranks, name, arguments) in [
        (9, "blocked", &["in_point_to_point_calls", "kill"][..]),
        (2, "faults", &["what_was_delivered_goes_before_the_death"]),
    ] {
        let job = mpiexec(&format!("--with-ft ulfm -n {ranks}"));
        let job = transport.carry(job.arg(program(&format!("library/{name}"))).args(arguments));
        shared(|| job.run()).succeeded().said(&["SIGKILL"]).printed(vec!["passed"; ranks - 1]);
    }
}

macro_rules! providers {
    ($($name:ident: $chosen:literal,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn carries_messages() {
                messages(Transport::named(stringify!($name)));
            }

            #[test]
            fn outlives_kills() {
                kills(Transport::named(stringify!($name)));
            }

            #[test]
            fn is_what_a_verbose_launch_names() {
                let job = mpiexec("--verbose -n 2").arg(program("hello"));
                let outcome = shared(|| Transport::named(stringify!($name)).carry(job).run());
                let line = concat!("transport: ofi (", $chosen, "), since MUSTER_TRANSPORT=ofi");
                assert_eq!(outcome.succeeded().stderr.matches(line).count(), 1, "{outcome}");
            }
        }
    )*};
}

providers! {
    ofi_tcp: "libfabric 1.17, provider tcp;ofi_rxm on lo",
    ofi_net: "libfabric 1.17, provider net on v0",
    ofi_sockets: "libfabric 1.17, provider sockets on v0",
    ofi2_tcp: "libfabric 2.6, provider tcp on v0",
}

#[test]
fn a_job_on_one_host_needs_no_network_and_loads_no_libfabric() {
    let job = || mpi(2, "hello").env("LD_DEBUG", "files").env("FI_PROVIDER", "tcp");
    let outcome = shared(|| job().env("MUSTER_INTERFACES", "absent0").run());
    assert!(!outcome.succeeded().stderr.contains("libfabric"), "{outcome}");
    shared(|| Transport::named("ofi_tcp").carry(job()).run()).succeeded().mentioned(&["libfabric"]);
}

#[test]
fn a_forced_choice_that_cannot_be_had_is_an_error() {
    let fails = |transport: &str, (name, value): (&str, &str), words: &[&str]| {
        let job = isolated(mpi(2, "hello")).env("MUSTER_TRANSPORT", transport).env(name, value);
        let outcome = shared(|| job.run());
        assert!(!outcome.status.success() && outcome.stdout.is_empty(), "{outcome}");
        outcome.mentioned(words);
    };
    fails("ofi", ("FI_PROVIDER", "verbs"), &["MUSTER_TRANSPORT=ofi", "FI_PROVIDER=verbs"]);
    fails("tcp", ("MUSTER_INTERFACES", "absent0"), &["MUSTER_INTERFACES=absent0", "v0 10.9.0.1"]);
    fails("tcp", ("MUSTER_PORTS", "50000"), &["no port of MUSTER_PORTS=50000 is free"]);
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("libfabric.so.1"), "broken").unwrap();
    let path = directory.path().to_str().unwrap();
    fails("ofi", ("LD_LIBRARY_PATH", path), &["cannot load libfabric", path]);
}

#[test]
fn ranks_that_choose_differently_are_told_so() {
    let job = mpiexec("-n 1 -env MUSTER_TRANSPORT tcp").arg(program("hello"));
    let job = job.args(": -n 1 -env MUSTER_TRANSPORT ofi".split(' ')).arg(program("hello"));
    let outcome = shared(|| isolated(job).run());
    assert!(!outcome.mentioned(&["disagree on MUSTER_TRANSPORT"]).status.success());
}

#[test]
fn info_says_what_would_be_chosen_and_why() {
    let job = isolated(Job::new(tool("muster")).arg("info")).env("FI_PROVIDER", "tcp");
    let outcome = job.env("MUSTER_INTERFACES", "v0").run();
    for line in [
        "On one host: shm, since all ranks are on one host\n",
        "On several hosts: shm within a host and tcp (v0 10.9.0.1) between hosts, since ",
    ] {
        assert!(outcome.succeeded().stdout.contains(line), "{outcome}");
    }
}

//! A peer that cannot be reached is reported, and one that is only stopped is not.

use std::time::{Duration, Instant};

use muster_tests::Job;
use muster_transport::net::Card;

use crate::contract::{drain, flood};
use crate::world::{Kind, OFI, Plan, TCP, World};

const FAILURE_TIME: Duration = Duration::from_secs(6);

crate::tests! {
    [a_stopped_rank_is_alive, a_cut_link_is_reported_once] on
    tcp: TCP, None;
    ofi_tcp: OFI, Some("ofi_tcp");
    ofi_net: OFI, Some("ofi_net");
    ofi_sockets: OFI, Some("ofi_sockets");
    ofi2_tcp: OFI, Some("ofi2_tcp");
}

crate::tests! {
    [
        addresses_are_tried_in_turn_and_listed,
        an_idle_link_is_watched_too,
        a_cut_at_any_step_of_a_call_is_reported,
    ] on
    tcp_alone: TCP, None;
}

crate::tests! {
    [a_fabric_that_fails_beside_tcp_is_named] on
    ofi_alone: OFI, Some("ofi_tcp");
}

crate::tests! {
    [a_frame_that_a_reset_swallows_is_reported] on
    reset_ofi_tcp: OFI, Some("ofi_tcp");
    reset_ofi_net: OFI, Some("ofi_net");
    reset_ofi2_tcp: OFI, Some("ofi2_tcp");
}

fn hasty() -> Plan<'static> {
    Plan { failure_time: FAILURE_TIME, ..Plan::default() }
}

/// Drops the packets in this namespace that match.
fn cut(matching: &str) {
    filter(&format!("{matching} drop"));
}

fn filter(rule: &str) {
    let chain = format!("chain input {{ type filter hook input priority 0; {rule}; }}");
    Job::new("nft").arg(format!("table inet cut {{ {chain}; }}")).run().succeeded();
}

fn mend() {
    Job::new("nft").arg("delete table inet cut").run().succeeded();
}

/// One has a full connection, and the other has yet to answer a handshake.
fn a_stopped_rank_is_alive(kind: Kind) {
    let mut world = World::planned(kind, 3, &hasty());
    world.pass(0, 1);
    (world.rank(1).is_stopped, world.rank(2).is_stopped) = (true, true);
    let count = flood(&mut world, 0, 1);
    assert!(!world.rank(0).try_send(2, 0, &[]));
    world.run_for(FAILURE_TIME * 4 / 3);
    (world.rank(1).is_stopped, world.rank(2).is_stopped) = (false, false);
    drain(&mut world, 0, 1, count);
    world.pass(0, 2);
    assert_eq!(world.reports(), []);
}

fn a_cut_link_is_reported_once(kind: Kind) {
    let mut world = World::planned(kind, 2, &hasty());
    world.pass(0, 1);
    cut("");
    let start = Instant::now();
    world.send(0, 1, 0, b"lost");
    world.fail_to_reach(0, 1);
    assert!((FAILURE_TIME / 4..FAILURE_TIME).contains(&start.elapsed()), "{:?}", start.elapsed());
    world.run_for(Duration::from_millis(500));
    assert_eq!(world.reports().iter().filter(|report| report.0 == 0).count(), 1);
    assert!(world.rank(0).seen.is_empty(), "only the launcher declares a death");
}

fn an_idle_link_is_watched_too(kind: Kind) {
    let mut world = World::planned(kind, 2, &hasty());
    world.pass(0, 1);
    world.run_for(Duration::from_millis(300));
    cut("");
    world.until(|world| world.reports().len() == 2);
    assert!(world.reports().iter().all(|report| report.2.contains("timed out")));
}

/// Keepalives do not run while a message of the handshake is in flight.
fn a_cut_at_any_step_of_a_call_is_reported(kind: Kind) {
    // Rank 0 has yet to send its hello to rank 1, to hear from rank 2, and to prove itself to rank 3.
    let mut world = World::planned(kind, 4, &hasty());
    assert!(!world.rank(0).try_send(2, 0, &[]) && !world.rank(0).try_send(3, 0, &[]));
    (world.rank(0).is_stopped, world.rank(2).is_stopped) = (true, true);
    world.run_for(Duration::from_millis(200));
    cut("");
    let start = Instant::now();
    assert!(!world.rank(0).try_send(1, 0, &[]));
    world.rank(0).is_stopped = false;
    world.until(|world| world.reports().len() == 3 || start.elapsed() > FAILURE_TIME);
    assert_eq!(world.reports().len(), 3, "{:?}", world.reports());
}

/// A provider connects anew by itself, and says nothing of what it had injected.
fn a_frame_that_a_reset_swallows_is_reported(kind: Kind) {
    let mut world = World::planned(kind, 2, &hasty());
    world.pass(0, 1);
    world.run_for(Duration::from_millis(300));
    filter("tcp flags & rst == 0 reject with tcp reset");
    assert!(world.rank(0).try_send(1, 0, b"lost") && world.rank(1).try_send(0, 0, b"lost"));
    mend();
    let start = Instant::now();
    world.until(|world| !world.reports().is_empty() || start.elapsed() > 2 * FAILURE_TIME);
    let reports = world.reports();
    assert!(reports.first().is_some_and(|it| it.2.contains("libfabric")), "{reports:?}");
    assert!(world.rank(1).seen.is_empty());
}

/// The first address swallows calls, the second refuses them, and the third may be another job's.
fn addresses_are_tried_in_turn_and_listed(kind: Kind) {
    cut("ip daddr 127.0.0.2");
    for is_reachable in [true, false] {
        let forge = |_, card: &mut Card| {
            let wrong = ["127.0.0.2", "127.0.0.3"].map(|ip| ip.parse().unwrap());
            card.addresses.splice(..0, wrong);
        };
        let impostor = (!is_reachable).then_some(1);
        let mut world = World::planned(kind, 2, &Plan { forge: &forge, impostor, ..hasty() });
        if is_reachable {
            world.pass(0, 1);
            continue;
        }
        let (reason, port) = (world.fail_to_reach(0, 1), world.cards[1].port);
        for (host, outcome) in [(2, "no answer"), (3, "Connection refused"), (1, "it is not the")] {
            assert!(reason.contains(&format!("127.0.0.{host}:{port}: {outcome}")), "{reason}");
        }
    }
}

fn a_fabric_that_fails_beside_tcp_is_named(kind: Kind) {
    let mut world = World::planned(kind, 2, &hasty());
    cut("ip daddr 10.9.0.1");
    let reason = world.fail_to_reach(0, 1);
    assert!(reason.contains("answers over TCP") && reason.contains("tcp;ofi_rxm"), "{reason}");
}

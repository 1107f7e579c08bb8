use nix::sys::signal::Signal;

use super::*;
use crate::LINGER;
use crate::protocol::Failure;
use crate::signals::Received;

const SECOND: Duration = Duration::from_secs(1);

/// A head with the default times, and a clock.
struct Bench {
    head: Head,
    now: Instant,
    reports: usize,
}

impl Bench {
    /// Every host has called and is prepared, and its ranks have joined the first world.
    fn new(hosts: usize, per_host: u32, fault_tolerant: bool) -> Self {
        let policy = Policy {
            fault_tolerant,
            remote: true,
            timing: Timing(10 * SECOND),
            timeout: None,
            grace_time: 3 * SECOND,
            print_exit_codes: false,
            quiet: false,
            profile: false,
        };
        let now = Instant::now();
        let mut head = Head::new(policy, (0..hosts).map(|host| format!("h{host}")), now);
        let ranks = |host| Vec::from_iter(host * per_host..(host + 1) * per_host);
        head.place(&Vec::from_iter((0..hosts as u32).map(ranks)));
        (0..hosts).for_each(|host| head.called(host, now));
        let mut bench = Self { head, now, reports: 0 };
        (0..hosts).for_each(|host| bench.report(host, Report::Prepared(Vec::new())));
        (0..hosts).for_each(|host| bench.report(host, Report::Worlds(1)));
        bench
    }

    fn report(&mut self, host: usize, report: Report) {
        self.reports += 1;
        self.head.report(host, report, self.now);
        self.head.tick(self.now);
    }

    fn suspect(&mut self, host: usize, suspect: u32) {
        self.report(host, Report::Suspect { world: 0, local: 0, suspect, reason: "why".into() });
    }

    /// Lets seconds pass, in which these hosts beat. Returns what the head did besides answering.
    fn pass(&mut self, seconds: u32, hosts: &[usize]) -> String {
        for _ in 0..seconds {
            self.now += SECOND;
            hosts.iter().for_each(|&host| self.report(host, Report::Beat(Duration::ZERO)));
        }
        let mut actions = self.head.take_actions();
        actions.retain(|action| {
            !matches!(
                action,
                Action::Tell(_, Order::Echo(_)) | Action::TellAll(Order::Start | Order::Worlds(_))
            )
        });
        format!("{actions:?}")
    }
}

#[test]
fn starting_takes_the_same_few_messages_a_host_at_any_size() {
    for (hosts, per_host) in [(2, 1), (128, 128), (4096, 4)] {
        let mut bench = Bench::new(hosts, per_host, true);
        let card = |rank: u32| rank.to_le_bytes().to_vec();
        for host in (0..hosts).rev() {
            let cards = (0..per_host).map(|local| card(host as u32 * per_host + local)).collect();
            bench.report(host, Report::Cards { world: 0, cards });
        }
        assert_eq!(bench.reports, 3 * hosts);
        let actions = bench.head.take_actions();
        let [
            Action::TellAll(Order::Start),
            Action::TellAll(Order::Worlds(1)),
            Action::TellAll(Order::Directory { world: 0, rows }),
        ] = &actions[..]
        else {
            panic!("{} actions for {hosts} hosts", actions.len());
        };
        let expected = (0..hosts as u32 * per_host).map(|rank| (rank / per_host, card(rank)));
        assert!(rows.iter().cloned().eq(expected));
    }
}

#[test]
fn a_broken_connection_is_a_death_only_after_the_lease() {
    let mut bench = Bench::new(2, 2, true);
    bench.report(0, Report::Cards { world: 0, cards: vec![vec![1], vec![2]] });
    bench.head.broken(1, "reset");
    assert!(bench.head.policy.timing.lease() < Some(8 * SECOND));
    assert_eq!(bench.pass(8, &[0]), "[]");
    let expected = "[Say(\"lost host h1: reset\"), TellAll(Left { world: 0, ranks: [2, 3] }), \
        TellAll(Directory { world: 0, rows: [(0, [1]), (0, [2]), (1, []), (1, [])] }), Drop(1)]";
    assert_eq!(bench.pass(1, &[0]), expected);
    bench.report(0, Report::Worlds(2));
    assert_eq!(bench.pass(0, &[]), "[TellAll(Left { world: 1, ranks: [2, 3] })]");
}

#[test]
fn with_no_failure_time_silence_is_nothing_and_a_broken_connection_ends_the_job() {
    let mut bench = Bench::new(2, 1, true);
    bench.head.policy.timing = Timing(Duration::ZERO);
    assert_eq!(bench.pass(1000, &[0]), "[]");
    bench.head.broken(1, "reset");
    assert_eq!(bench.pass(1, &[0]), "[TellAll(Kill), Drop(1)]");
    assert_eq!(bench.head.status(), 1);
}

#[test]
fn a_suspicion_that_a_death_explains_is_dropped() {
    let mut bench = Bench::new(3, 1, false);
    bench.suspect(0, 1);
    bench.report(1, Report::Left { world: 0, local: 0 });
    bench.suspect(0, 2);
    assert_eq!(bench.pass(8, &[0, 1]), "[]");
    assert_eq!(bench.pass(1, &[0, 1]), "[TellAll(Kill), Drop(2)]");
    (0..2).for_each(|host| bench.report(host, Report::Done(Vec::new())));
    let words = bench.head.last_words(bench.now).unwrap();
    assert_eq!(words, "mpiexec: lost host h2: it has not answered for 9 s\n");
}

#[test]
fn of_two_that_suspect_each_other_one_is_killed_before_it_is_declared_dead() {
    let mut bench = Bench::new(2, 1, true);
    bench.suspect(0, 1);
    bench.suspect(1, 0);
    let expected = "[Say(\"rank 0 on h0 cannot reach rank 1 on h1, which is killed: why\"), \
        Tell(1, Condemn { world: 0, local: 0 })]";
    assert_eq!(bench.pass(20, &[0, 1]), expected);
    bench.report(1, Report::Left { world: 0, local: 0 });
    let failure = Failure { status: 137, what: " was killed".into(), is_abort: false };
    bench.report(1, Report::Failed { local: 0, failure });
    assert_eq!(bench.pass(1, &[0, 1]), "[TellAll(Left { world: 0, ranks: [1] })]");
}

#[test]
fn a_rank_that_is_cut_off_from_one_that_has_finalized_ends_the_job_unless_it_finalizes_too() {
    for (finalizes, expected) in [(true, "[]"), (false, "[TellAll(Kill)]")] {
        let mut bench = Bench::new(2, 1, false);
        bench.suspect(0, 1);
        bench.report(1, Report::Left { world: 0, local: 0 });
        assert_eq!(bench.pass(5, &[0, 1]), "[]");
        if finalizes {
            bench.report(0, Report::Left { world: 0, local: 0 });
        }
        assert_eq!(bench.pass(10, &[0, 1]), expected);
    }
}

#[test]
fn a_rank_that_reaches_nobody_has_only_one_other_killed() {
    let mut bench = Bench::new(4, 1, true);
    (1..4).for_each(|suspect| bench.suspect(0, suspect));
    let expected = "[Say(\"rank 0 on h0 cannot reach rank 1 on h1, which is killed: why\"), \
        Tell(1, Condemn { world: 0, local: 0 }), \
        Say(\"rank 0 on h0 cannot reach rank 2 on h2 either, and is killed: why\"), \
        Tell(0, Condemn { world: 0, local: 0 })]";
    assert_eq!(bench.pass(20, &[0, 1, 2, 3]), expected);
}

#[test]
fn a_slow_end_leaves_time_to_write_the_verdict() {
    let mut bench = Bench::new(1, 1, false);
    bench.head.signalled(Received { signal: Signal::SIGTERM, from_terminal: false }, bench.now);
    bench.pass(6, &[0]);
    bench.report(0, Report::Done(Vec::new()));
    assert!(bench.head.last_words(bench.now).unwrap().contains("SIGTERM"));
    let given_up = [bench.now, bench.now + LINGER].map(|at| bench.head.is_out_of_patience(at));
    assert_eq!(given_up, [false, true]);
}

#[test]
fn a_report_about_what_does_not_exist_ends_the_job() {
    for report in [Report::Left { world: 1, local: 0 }, Report::Exited { local: 1, status: 0 }] {
        let mut bench = Bench::new(2, 1, true);
        bench.report(0, report);
        assert_eq!((bench.pass(0, &[]).as_str(), bench.head.status()), ("[TellAll(Kill)]", 1));
    }
}

//! What the engine expects of every transport.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use muster_transport::ofi::Modes;
use muster_transport::{Event, Process};

use crate::world::{Kind, LIMIT, OFI, Plan, Seen, TCP, World, header};

crate::tests! {
    [
        all_pairs_keep_their_order_at_all_sizes,
        floods_are_held_back_and_both_ways_at_once_drain,
        lent_memory_is_filled_exactly,
        a_death_follows_the_last_frame_and_stalls_nobody,
        memory_lent_to_the_dead_is_left_alone,
        a_placement_ends_with_the_death_of_the_lender,
        a_flushed_rank_loses_nothing_by_ending,
        the_doorbell_wakes_every_sleeper,
    ] on
    shm: Kind::Shm, None;
    tcp: TCP, None;
    tcp6: Kind::Tcp("::1"), None;
    mixed: Kind::Mixed, None;
    ofi_tcp: OFI, Some("ofi_tcp");
    ofi_net: OFI, Some("ofi_net");
    ofi_sockets: OFI, Some("ofi_sockets");
    ofi2_tcp: OFI, Some("ofi2_tcp");
}

crate::tests! {
    [all_pairs_keep_their_order_at_all_sizes, lent_memory_is_filled_exactly] on
    ofi_with_strict_registration: Kind::Ofi(Modes::Strict), Some("ofi_tcp");
    ofi_without_rma: Kind::Ofi(Modes::NoRma), Some("ofi_tcp");
}

crate::tests! {
    [a_run_of_frames_arrives_though_its_sender_never_polls] on
    tcp_alone: TCP, None;
}

crate::tests! {
    [a_flood_makes_no_pool_grow] on
    ofi_rxm: OFI, Some("ofi_tcp");
}

/// More packets come than there are receives. Each of the provider's pools grows by 17 MB at once.
fn a_flood_makes_no_pool_grow(kind: Kind) {
    let resident_kib = || -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    };
    let mut world = World::new(kind, 4);
    let before = resident_kib();
    (1..4).for_each(|from| world.pass(from, 0));
    world.rank(0).is_stopped = true;
    (0..300).for_each(|number| world.send(1 + number % 3, 0, 0, &[0; 100]));
    world.rank(0).is_stopped = false;
    world.until(|world| world.rank(0).seen.len() == 300);
    let grown = resident_kib().saturating_sub(before);
    assert!(grown < 8 << 10, "{grown} KiB");
}

/// The kernel holds most of them back until the first are acknowledged. Were that left to the
/// receiver's timer, each round would count one delayed acknowledgement.
fn a_run_of_frames_arrives_though_its_sender_never_polls(kind: Kind) {
    const ROUNDS: u64 = 50;
    let counter = |name: &str| -> u64 {
        let table = std::fs::read_to_string("/proc/net/netstat").unwrap();
        let mut lines = table.lines().map(str::split_whitespace);
        let mut pairs = lines.next().unwrap().zip(lines.next().unwrap());
        pairs.find(|(column, _)| *column == name).unwrap().1.parse().unwrap()
    };
    let mut world = World::new(kind, 2);
    for round in 0..ROUNDS {
        world.rank(0).is_stopped = false;
        // A run that follows a run is held back from its second frame on.
        if round % 2 == 0 {
            world.pass(0, 1);
        }
        world.pass(1, 0);
        world.rank(0).is_stopped = true;
        (0..64).for_each(|number| assert!(world.rank(0).try_send(1, number, b"run")));
        for number in 0..64 {
            assert_eq!(world.next(1), Seen::Frame(0, header(number), b"run".to_vec()));
        }
    }
    assert!(counter("DelayedACKs") < ROUNDS / 4);
    assert!(counter("TCPOrigDataSent") < ROUNDS * 32, "the frames were not batched");
}

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let cycle = Vec::from_iter((0..251).map(|index| (index + seed) as u8));
    let mut bytes = cycle.repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

fn fragment(world: &mut World, from: usize, to: usize) -> usize {
    world.rank(from).transport.fragment(Process(to as u32), 1 << 30)
}

/// All begin at once, so their calls cross.
fn all_pairs_keep_their_order_at_all_sizes(kind: Kind) {
    const RANKS: usize = 4;
    const FRAMES: usize = 300;
    let mut world = World::new(kind, RANKS);
    let payload = |world: &mut World, from, to, number: usize| {
        let most = fragment(world, from, to);
        let sizes = [0, 1, 8, 16, 17, 32, 33, 80, 81, 2048, 2049, 4064, 4096, most - 1, most];
        pattern(from + number, sizes[number % sizes.len()])
    };
    let (mut sent, mut taken) = ([[0; RANKS]; RANKS], [[0; RANKS]; RANKS]);
    world.until(|world| {
        for (from, to) in (0..RANKS * RANKS).map(|pair| (pair / RANKS, pair % RANKS)) {
            let (number, bytes) = (sent[from][to], payload(world, from, to, sent[from][to]));
            sent[from][to] += usize::from(
                number < FRAMES && world.rank(from).try_send(to, number as u64, &bytes),
            );
            if let Some(seen) = world.rank(to).seen.pop_front() {
                let Seen::Frame(from, ..) = seen else { panic!("{seen:?}") };
                let number = taken[from][to];
                assert!(
                    seen == Seen::Frame(
                        from,
                        header(number as u64),
                        payload(world, from, to, number)
                    )
                );
                taken[from][to] += 1;
            }
        }
        taken == [[FRAMES; RANKS]; RANKS]
    });
    assert_eq!(world.reports(), []);
    let hosts = [0, 1, 2, 3].map(|rank| world.rank(0).transport.host(Process(rank)));
    assert_eq!(hosts, if kind == Kind::Mixed { [0, 1, 0, 1] } else { [0; 4] });
}

/// Sends to a stopped rank until there is no room, and returns the number of frames.
pub fn flood(world: &mut World, from: usize, to: usize) -> u64 {
    let (bytes, mut count, mut last) = (vec![9; fragment(world, from, to)], 0, Instant::now());
    world.until(|world| {
        while world.rank(from).try_send(to, count, &bytes) {
            (count, last) = (count + 1, Instant::now());
            assert!(count as usize * bytes.len() < 64 << 20, "nothing holds the sender back");
        }
        last.elapsed() > Duration::from_millis(100)
    });
    count
}

pub fn drain(world: &mut World, from: usize, to: usize, count: u64) {
    let bytes = vec![9; fragment(world, to, from)];
    for number in 0..count {
        assert!(world.next(to) == Seen::Frame(from, header(number), bytes.clone()), "{number}");
    }
}

fn floods_are_held_back_and_both_ways_at_once_drain(kind: Kind) {
    let mut world = World::new(kind, 2);
    world.pass(0, 1);
    world.pass(1, 0);
    (world.rank(0).is_stopped, world.rank(1).is_stopped) = (true, true);
    let counts = [flood(&mut world, 0, 1), flood(&mut world, 1, 0)];
    assert!(counts[0] > 0 && counts[1] > 0);
    (world.rank(0).is_stopped, world.rank(1).is_stopped) = (false, false);
    drain(&mut world, 0, 1, counts[0]);
    drain(&mut world, 1, 0, counts[1]);
    world.pass(0, 1);
}

/// Rank 1 lends `target`, and rank 0 starts to fill it. False if the transport lends nothing.
///
/// # Safety
/// Both outlive the world.
unsafe fn transfer(world: &mut World, token: u32, source: &[u8], target: *mut u8) -> bool {
    // SAFETY: the caller vouches for the memory.
    unsafe {
        let landing = world.rank(1).transport.lend(Process(0), token, target, source.len());
        let sender = &mut world.rank(0).transport;
        landing
            .map(|it| sender.place(Process(1), token + 100, it, source.as_ptr(), source.len()))
            .is_some()
    }
}

fn lends(kind: Kind) -> bool {
    !matches!(kind, Kind::Shm | Kind::Ofi(Modes::NoRma))
}

fn lent_memory_is_filled_exactly(kind: Kind) {
    let sizes = [20_000, 65_537, 4 << 20, (4 << 20) + 1, 21_000_003, 100_000];
    let sources = sizes.map(|len| pattern(len, len));
    let mut targets = sizes.map(|len| vec![255; len + 2]);
    let mut world = World::new(kind, 2);
    world.pass(0, 1);
    for (token, (source, target)) in (0..).zip(sources.iter().zip(&mut targets)) {
        // SAFETY: they were made before the world.
        let is_lent = unsafe { transfer(&mut world, token, source, target[1..].as_mut_ptr()) };
        assert_eq!(is_lent, lends(kind));
        world.send(0, 1, token.into(), b"between");
    }
    let transfers = if lends(kind) { sizes.len() } else { 0 };
    world.until(|world| {
        world.rank(0).seen.len() == transfers && world.rank(1).seen.len() == transfers + sizes.len()
    });
    for (token, (source, target)) in (0..transfers as u32).zip(sources.iter().zip(&targets)) {
        assert!(world.rank(0).seen.contains(&Seen::Other(Event::Placed(token + 100))));
        assert!(world.rank(1).seen.contains(&Seen::Other(Event::Landed(token))));
        assert!(*target == [&[255], &source[..], &[255]].concat(), "{token}");
    }
    world.rank(1).seen.retain(|seen| matches!(seen, Seen::Frame(..)));
    let frames = (0..sizes.len() as u64).map(|it| Seen::Frame(0, header(it), b"between".to_vec()));
    assert_eq!(world.rank(1).seen, Vec::from_iter(frames));
}

fn a_death_follows_the_last_frame_and_stalls_nobody(kind: Kind) {
    for victim in [1, 2] {
        let (mut world, bystander) = (World::new(kind, 4), 3 - victim);
        world.pass(0, victim);
        world.rank(victim).is_stopped = true;
        flood(&mut world, 0, victim);
        world.pass(0, bystander);
        world.rank(0).is_stopped = true;
        (0..10).for_each(|number| assert!(world.rank(victim).try_send(0, number, b"last")));
        // Its connections stay open, as those of a host that has lost power do.
        world.declare_dead(victim);
        world.rank(0).is_stopped = false;
        for number in 0..10 {
            assert_eq!(world.next(0), Seen::Frame(victim, header(number), b"last".to_vec()));
        }
        for rank in [0, bystander, 3] {
            assert_eq!(world.next(rank), Seen::Other(Event::Died(Process(victim as u32))));
        }
        world.end(victim);
        for _ in 0..300 {
            world.pass(0, bystander);
            world.pass(3, 0);
        }
        assert_eq!(world.reports(), []);
    }
}

/// The dead rank's kernel may still deliver, so here the rank itself goes on. No software provider
/// can be kept from writing then, so none may lend.
fn memory_lent_to_the_dead_is_left_alone(kind: Kind) {
    let (source, mut target) = (vec![1; 64 << 20], vec![0; 64 << 20]);
    let mut world = World::planned(kind, 2, &Plan { fault_tolerant: true, ..Plan::default() });
    world.pass(0, 1);
    // SAFETY: they were made before the world.
    let is_lent = unsafe { transfer(&mut world, 1, &source, target.as_mut_ptr()) };
    assert_eq!(is_lent, matches!(kind, Kind::Tcp(_) | Kind::Mixed));
    world.rank(0).poll();
    world.rank(0).is_stopped = true;
    world.declare_dead(0);
    assert_eq!(world.next(1), Seen::Other(Event::Died(Process(0))));
    target.fill(2);
    world.rank(0).is_stopped = false;
    world.run_for(Duration::from_millis(300));
    assert!(world.rank(1).seen.is_empty() && target == vec![2; 64 << 20]);
}

fn a_placement_ends_with_the_death_of_the_lender(kind: Kind) {
    let (source, mut target) = (vec![1; 64 << 20], vec![0; 64 << 20]);
    let mut world = World::new(kind, 3);
    world.pass(0, 1);
    world.rank(1).is_stopped = true;
    // SAFETY: they were made before the world.
    assert_eq!(unsafe { transfer(&mut world, 1, &source, target.as_mut_ptr()) }, lends(kind));
    world.pass(0, 2);
    world.declare_dead(1);
    assert_eq!(world.next(0), Seen::Other(Event::Died(Process(1))));
    world.pass(2, 0);
}

/// It ends with unread input, which resets a connection.
fn a_flushed_rank_loses_nothing_by_ending(kind: Kind) {
    let mut world = World::new(kind, 2);
    world.pass(0, 1);
    world.rank(1).is_stopped = true;
    let count = flood(&mut world, 0, 1);
    world.rank(0).transport.leave();
    assert_eq!(world.rank(0).transport.is_flushed(), kind == Kind::Shm);
    world.rank(1).is_stopped = false;
    world.until(|world| world.rank(0).transport.is_flushed());
    world.rank(1).try_send(0, 0, b"unread");
    world.end(0);
    drain(&mut world, 0, 1, count);
    world.run_for(Duration::from_millis(600));
    world.rank(1).transport.leave();
    world.until(|world| world.rank(1).transport.is_flushed());
    assert_eq!(world.reports(), []);
}

fn the_doorbell_wakes_every_sleeper(kind: Kind) {
    let mut world = World::new(kind, 4);
    world.pass(1, 0);
    world.pass(2, 0);
    let bell = world.rank(0).transport.doorbell();
    let causes: [&dyn Fn(&mut World); 4] = [
        &|world| assert!(world.rank(1).try_send(0, 0, b"far")),
        &|world| assert!(world.rank(2).try_send(0, 0, b"near")),
        &|world| world.declare_dead(3),
        &|_| bell.ring(),
    ];
    for (index, cause) in causes.into_iter().enumerate() {
        // Timers must have run out, or they would do the waking.
        world.run_for(Duration::from_millis(400));
        world.rank(0).seen.clear();
        let ticket = bell.arm();
        assert!(!world.rank(0).poll());
        let sleepers = [(); 3].map(|()| {
            let (bell, start) = (Arc::clone(&bell), Instant::now());
            thread::spawn(move || bell.sleep(ticket, LIMIT) && start.elapsed() < LIMIT)
        });
        thread::sleep(Duration::from_millis(30));
        cause(&mut world);
        assert!(sleepers.map(|sleeper| sleeper.join().unwrap()) == [true; 3], "{index}");
    }
}

//! Strangers and broken peers do a job no harm.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use muster_transport::Process;
use muster_transport::net::auth::{Handshake, MESSAGE_LEN, PREAMBLE, Party, Step};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::world::{Kind, OFI, Plan, SECRET, TCP, World};

crate::tests! {
    [
        garbage_and_silence_are_dropped_and_hold_few_descriptors,
        another_secret_or_version_is_turned_away,
        a_malformed_frame_ends_only_its_connection,
        running_out_of_descriptors_is_named,
        crossed_calls_leave_one_connection,
    ] on
    tcp: TCP, None;
}

crate::tests! {
    [a_rank_without_the_secret_gets_nothing_through, signals_and_environment_stay_the_programs] on
    ofi_tcp: OFI, Some("ofi_tcp");
    ofi_net: OFI, Some("ofi_net");
    ofi_sockets: OFI, Some("ofi_sockets");
    ofi2_tcp: OFI, Some("ofi2_tcp");
}

fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

fn call(world: &World, greeting: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", world.cards[0].port)).unwrap();
    stream.write_all(greeting).unwrap();
    stream.set_nonblocking(true).unwrap();
    stream
}

/// What rank 0 says, up to `len` bytes or until it hangs up.
fn hear(world: &mut World, mut stream: &TcpStream, len: usize) -> Vec<u8> {
    let (mut bytes, mut filled) = (vec![0; len], 0);
    world.until(|_| match stream.read(&mut bytes[filled..]) {
        Ok(more) => {
            filled += more;
            more == 0 || filled == len
        }
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    });
    bytes[..filled].to_vec()
}

fn garbage_and_silence_are_dropped_and_hold_few_descriptors(kind: Kind) {
    let mut world = World::new(kind, 3);
    world.pass(1, 0);
    for garbage in [&b"GET / HTTP/1.0\r\n\r\n"[..], &[0; 5000], &[255]] {
        let stream = call(&world, garbage);
        assert_eq!(hear(&mut world, &stream, 1), b"");
    }
    let before = descriptors();
    let silent = Vec::from_iter((0..300).map(|index| call(&world, &PREAMBLE[..index % 12])));
    world.pass(2, 0);
    assert!(descriptors() <= before + silent.len() + 2 + 32);
    silent.iter().for_each(|stream| assert_eq!(hear(&mut world, stream, 1), b""));
    world.pass(0, 1);
    assert_eq!(world.reports(), []);
}

fn another_secret_or_version_is_turned_away(kind: Kind) {
    let mut world = World::planned(kind, 3, &Plan { impostor: Some(2), ..Plan::default() });
    assert!(world.fail_to_reach(2, 0).contains("not the expected member of this job"));
    let stream = call(&world, b"\x89Muster\n\xff\0\0\0");
    assert!(hear(&mut world, &stream, 1000).starts_with(&PREAMBLE));
    world.pass(1, 0);
    assert_eq!(world.reports().len(), 1);

    let newer = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = newer.local_addr().unwrap().port();
    let mut world =
        World::planned(kind, 2, &Plan { forge: &|_, card| card.port = port, ..Plan::default() });
    world.rank(0).try_send(1, 0, &[]);
    let mut answer = newer.accept().unwrap().0;
    answer.write_all(b"\x89Muster\n\xff\0\0\0").unwrap();
    assert!(world.fail_to_reach(0, 1).contains("wire version 255"));
}

fn a_malformed_frame_ends_only_its_connection(kind: Kind) {
    let head = |kind: u16, len: u32, token: u64| {
        [&kind.to_le_bytes()[..], &[0; 2], &len.to_le_bytes(), &token.to_le_bytes(), &[0; 16]]
            .concat()
    };
    for (head, reason) in [
        (head(1, u32::MAX, 0), "malformed frame"),
        (head(1, (126 << 10) + 1, 0), "malformed frame"),
        (head(9, 0, 0), "malformed frame"),
        (head(2, 101, 1), "more of a message than was asked for"),
        (head(2, 8, 2), "more of a message than was asked for"),
    ] {
        let mut lent = [0; 200];
        let mut world = World::new(kind, 3);
        let (mut handshake, hello) =
            Handshake::call(&SECRET, Party::Rank(2), Party::Rank(0)).unwrap();
        let mut stream = call(&world, &hello);
        let step = handshake.receive(&hear(&mut world, &stream, MESSAGE_LEN));
        let Ok(Step::Done { reply: Some(proof), .. }) = step else { panic!("{step:?}") };
        stream.write_all(&proof).unwrap();
        assert_eq!(hear(&mut world, &stream, 1), [1]);
        // SAFETY: it was made before the world.
        unsafe { world.rank(0).transport.lend(Process(2), 1, lent.as_mut_ptr(), 100) }.unwrap();
        stream.write_all(&[head, vec![7; 150]].concat()).unwrap();
        assert_eq!(hear(&mut world, &stream, 1), b"");
        assert!(world.fail_to_reach(0, 2).contains(reason));
        world.pass(1, 0);
        assert_eq!(lent, [0; 200]);
    }
}

fn running_out_of_descriptors_is_named(kind: Kind) {
    // The caller lacks one, or gets the last.
    for (spare, victim) in [(0, 0), (1, 1)] {
        let mut world = World::new(kind, 2);
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })
            .unwrap();
        let mut hoard =
            Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
        hoard.truncate(hoard.len() - spare);
        world.until(|world| !world.rank(0).try_send(1, 0, &[]) && !world.reports().is_empty());
        let (from, about, reason) = &world.reports()[0];
        assert_eq!((*from, *about), (victim, victim));
        assert!(reason.contains("Too many open files") && reason.contains("ulimit -n"), "{reason}");
    }
}

/// Each seed has the two ranks take their turns in another order.
fn crossed_calls_leave_one_connection(kind: Kind) {
    for seed in 0..256u32 {
        let mut world = World::new(kind, 2);
        let before = descriptors();
        (0..2).for_each(|rank| assert!(!world.rank(rank).try_send(1 - rank, 0, &[])));
        (0..8).for_each(|turn| _ = world.rank((seed >> turn) as usize % 2).poll());
        world.pass(0, 1);
        world.pass(1, 0);
        world.until(|_| descriptors() == before + 2);
        assert_eq!(world.reports(), []);
    }
}

fn a_rank_without_the_secret_gets_nothing_through(kind: Kind) {
    let mut world = World::planned(kind, 3, &Plan { impostor: Some(1), ..Plan::default() });
    for _ in 0..50 {
        assert!(
            !world.rank(1).try_send(0, 0, b"forged") && !world.rank(1).try_send(2, 0, b"forged")
        );
        world.run_for(Duration::from_millis(10));
    }
    world.pass(0, 2);
    world.pass(2, 0);
    assert_eq!(world.reports(), []);
}

fn signals_and_environment_stay_the_programs(kind: Kind) {
    let signals = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let is_wanted =
            |line: &&str| ["SigBlk", "SigIgn", "SigCgt"].iter().any(|it| line.starts_with(it));
        status.lines().filter(is_wanted).collect::<String>()
    };
    let before = signals();
    let environment = Vec::from_iter(std::env::vars_os());
    let mut world = World::new(kind, 2);
    world.pass(0, 1);
    assert_eq!(signals(), before);
    assert!(std::env::vars_os().take(environment.len()).eq(environment));
    assert_eq!(std::env::var_os("FI_UNIVERSE_SIZE"), None);
}

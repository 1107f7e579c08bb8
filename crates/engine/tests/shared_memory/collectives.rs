//! The collectives that have a shortcut, or use the board.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use muster_datatype::{Kernel, Op};
use muster_engine::coll::{Collective, Reduction, Root};
use muster_engine::{Blocks, Buffer, Config, Engine, Error, Process, Result, Source, Status};
use muster_transport::shm::{Segment, create_segment};

use crate::{engines, engines_in, engines_with, lend};

/// In words. They lie on both sides of the limits of a star, a short block, a frame and an eager message.
const LENGTHS: [u64; 11] = [0, 1, 5, 256, 257, 512, 513, 1024, 1025, 2048, 2049];

/// Every third rank runs the futures, and the others take the shortcut where there is one.
fn mix_shortcuts_and_futures<const N: usize>(crowded: bool) {
    let engines = engines_in::<N>(&create_segment(N).unwrap(), 1 << 20, crowded);
    let take_part = |rank: usize, engine: &Engine| {
        for (round, len) in LENGTHS.repeat(6).into_iter().enumerate() {
            let lap = round / LENGTHS.len();
            let run = |call: Collective| match (rank + lap) % 3 {
                0 => engine.block_on(engine.run_collective(engine.world(), &call)).unwrap(),
                _ => engine.collective(engine.world(), &call).unwrap(),
            };
            let mut own = Vec::from_iter((0..len).map(|index| index << 8 | 1 << rank));
            let mut sums = own.clone();
            lend(&mut own, |send| {
                lend(&mut sums, |recv| {
                    let op = Reduction::Predefined(Kernel::new(Op::Sum, recv.datatype()).unwrap());
                    run(Collective::Allreduce { send: (lap >= 3).then_some(send), recv, op });
                })
            });
            let expected = (0..len).map(|index| (N as u64 * index) << 8 | ((1 << N) - 1));
            assert!(sums.into_iter().eq(expected), "{len} words at rank {rank} of {N}");
            run(Collective::Barrier);

            let root = round % N;
            let mut news = Vec::from_iter((0..len).map(|at| at << 8 | rank as u64));
            lend(&mut news, |buffer| run(Collective::Bcast { buffer, root: Root::Rank(root) }));
            assert!(news.into_iter().eq((0..len).map(|at| at << 8 | root as u64)));

            let words =
                |from: usize, to: usize| (0..len).map(move |at| at << 8 | (from << 4 | to) as u64);
            let mut given = Vec::from_iter((0..N).flat_map(|to| words(rank, to)));
            let mut got = vec![u64::MAX; given.len()];
            let blocks = |all| Blocks::Equal { all, each: len as usize };
            lend(&mut given, |send| {
                lend(&mut got, |recv| {
                    run(Collective::Alltoall { send: Some(blocks(send)), recv: blocks(recv) })
                })
            });
            let expected = (0..N).flat_map(|from| words(from, rank));
            assert!(
                got.iter().copied().eq(expected),
                "blocks of {len} words at rank {rank} of {N}"
            );

            lend(&mut given[..len as usize], |send| {
                lend(&mut got, |recv| {
                    run(Collective::Allgather { send: Some(send), recv: blocks(recv) })
                })
            });
            assert!(got.into_iter().eq((0..N).flat_map(|from| words(from, 0))));
        }
    };
    std::thread::scope(|scope| {
        for (rank, engine) in engines.iter().enumerate() {
            scope.spawn(move || take_part(rank, engine));
        }
    });
    assert_eq!(engines.map(|engine| engine.outstanding()), [0; N]);
}

#[test]
fn the_shortcuts_send_the_messages_of_their_algorithms() {
    for crowded in [false, true] {
        mix_shortcuts_and_futures::<2>(crowded);
        mix_shortcuts_and_futures::<5>(crowded);
        mix_shortcuts_and_futures::<8>(crowded);
    }
}

/// Rank 1 has sent its block by the time that rank 0 calls. Returns what rank 0 has received.
fn trade(
    [late, early]: &[Arc<Engine>; 2],
    lens: [usize; 2],
    before: impl FnOnce(),
) -> Result<Vec<u64>> {
    let words =
        |rank: usize| Vec::from_iter((0..2 * lens[rank] as u64).map(|at| at << 1 | rank as u64));
    let (mut given, mut got) = ([0, 1].map(words), lens.map(|len| vec![0; 2 * len]));
    let [ours, theirs] = [0, 1].map(|rank| {
        let blocks = |all| Blocks::Equal { all, each: lens[rank] };
        Collective::Alltoall {
            send: Some(lend(&mut given[rank], blocks)),
            recv: lend(&mut got[rank], blocks),
        }
    });
    let engine = Arc::clone(early);
    let run =
        async move { engine.run_collective(engine.world(), &theirs).await.map(|()| Status::EMPTY) };
    let task = early.spawn(early.world(), run).unwrap();
    before();
    let result = late.collective(late.world(), &ours);
    while early.progress() | late.progress() {}
    assert!(early.test(task).unwrap().is_some());
    result.map(|()| std::mem::take(&mut got[0]))
}

#[test]
fn a_long_block_that_is_there_already_needs_no_request_and_gives_its_credit_back() {
    // A sender's share is enough for three blocks.
    let pair = engines::<2>(100_000);
    let is_eager = || assert_eq!(pair[1].counters().announced_total, 0);
    for len in [513, 2047, 2048].repeat(5) {
        let expected = (0..2).flat_map(|rank| (0..len as u64).map(move |at| at << 1 | rank));
        assert!(trade(&pair, [len; 2], is_eager).unwrap().into_iter().eq(expected));
    }
    // An id tells how often its place has been used.
    let next_id = |it: &Engine| it.irecv(it.world(), Source::Any, None, &Buffer::empty()).unwrap();
    assert_eq!(next_id(&pair[0]), next_id(&engines::<1>(0)[0]));
}

/// The standard forbids it, but `sendbuf == recvbuf` comes to that at rank 1.
#[test]
fn an_allgather_may_send_from_the_room_of_the_other_block() {
    // Rank 1 announces its block, which is read once that of rank 0 has landed.
    let limit = |it: &Config| if it.process == Process(0) { it.eager_limit } else { 0 };
    let adjust = |it| Config { eager_limit: limit(&it), crowded: true, ..it };
    let pair = engines_with::<2>(&create_segment(2).unwrap(), adjust);
    let take_part = |rank: u64, engine: &Engine| {
        [500, 1000].map(|len| {
            let mut all = vec![rank; 2 * len];
            lend(&mut all, |all| {
                let other = 1 - rank as usize;
                let send = Some(all.items(other * len..(other + 1) * len));
                let call = Collective::Allgather { send, recv: Blocks::Equal { all, each: len } };
                engine.collective(engine.world(), &call).unwrap();
            });
            all.into_iter().eq((0..2 * len).map(|at| (at / len) as u64))
        })
    };
    std::thread::scope(|scope| {
        let first = scope.spawn(|| take_part(0, &pair[0]));
        assert_eq!([take_part(1, &pair[1]), first.join().unwrap()], [[true; 2]; 2]);
    });
}

#[test]
fn a_trade_of_long_blocks_notices_other_sizes_and_a_revocation() {
    for lens in [[1000, 999], [1000, 1001]] {
        assert!(matches!(trade(&engines(1 << 20), lens, || {}), Err(Error::Mismatch { .. })));
    }
    let pair = engines(1 << 20);
    let revoke = || pair[0].revoke(pair[0].world());
    assert!(matches!(trade(&pair, [1000; 2], revoke), Err(Error::Revoked)));
}

const BROADCAST: usize = 20_000;

/// How often each mark stands in the segment.
fn copies(file: OwnedFd, marks: [u64; 2]) -> [usize; 2] {
    let mut bytes = Vec::new();
    std::fs::File::from(file).read_to_end(&mut bytes).unwrap();
    marks.map(|mark| bytes.chunks(8).filter(|word| *word == mark.to_ne_bytes()).count())
}

const MARKS: [u64; 2] = [0x1111_2222_3333_4444, 0x5555_6666_7777_8888];

fn broadcast(engine: &Engine, comm: &muster_engine::Comm, mark: u64) -> Result<()> {
    let mut words = vec![if comm.rank() == 0 { mark } else { 0 }; BROADCAST];
    let call = |buffer| Collective::Bcast { buffer, root: Root::Rank(0) };
    lend(&mut words, |it| engine.collective(comm, &call(it)))
        .map(|()| assert!(words == [mark; BROADCAST]))
}

#[test]
fn each_crowded_broadcast_leaves_one_copy_in_the_segment() {
    let file = create_segment(3).unwrap();
    std::thread::scope(|scope| {
        for engine in engines_in::<3>(&file, 1 << 20, true) {
            scope
                .spawn(move || MARKS.map(|mark| broadcast(&engine, engine.world(), mark).unwrap()));
        }
    });
    assert_eq!(copies(file, MARKS), [0, BROADCAST]);
}

#[test]
fn the_board_serves_again_after_a_death_and_a_revocation() {
    let file = create_segment(4).unwrap();
    let [root, second, third, _victim] = engines_in::<4>(&file, 1 << 20, true);
    let mut words = vec![MARKS[0]; BROADCAST];
    let call = lend(&mut words, |buffer| Collective::Bcast { buffer, root: Root::Rank(0) });
    let lent = root.icollective(root.world(), call).unwrap();
    Segment::map(&file, 4).unwrap().declare_dead(Process(3));
    root.revoke(root.world());
    while second.progress() | third.progress() | root.progress() {}
    assert!(root.test(lent).unwrap().unwrap().failure.is_some());
    std::thread::scope(|scope| {
        for engine in [root, second, third] {
            scope.spawn(move || {
                let survivors = engine.block_on(engine.shrink(engine.world())).unwrap();
                broadcast(&engine, &survivors, MARKS[1]).unwrap();
            });
        }
    });
    assert_eq!(copies(file, MARKS), [0, BROADCAST]);
}

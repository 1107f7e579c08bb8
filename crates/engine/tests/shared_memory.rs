//! What the simulator cannot show: threads that block and sleep, over the real transport.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use muster_datatype::{Basic, Datatype, Kernel, Op};
use muster_engine::coll::{Collective, Reduction, Root};
use muster_engine::{Blocks, Buffer, Config, Engine, Mode, Outcome, Process, Source};
use muster_transport::shm::{Segment, SharedMemory, create_segment};

fn engines<const N: usize>(unexpected_limit: usize) -> [Arc<Engine>; N] {
    engines_in(&create_segment(N).unwrap(), unexpected_limit, false)
}

fn engines_in<const N: usize>(
    file: &OwnedFd,
    unexpected_limit: usize,
    crowded: bool,
) -> [Arc<Engine>; N] {
    engines_with(file, |config| Config { unexpected_limit, crowded, ..config })
}

fn engines_with<const N: usize>(
    file: &OwnedFd,
    adjust: impl Fn(Config) -> Config,
) -> [Arc<Engine>; N] {
    std::array::from_fn(|rank| {
        let (segment, process) = (Segment::map(file, N).unwrap(), Process(rank as u32));
        // SAFETY: each rank joins once.
        let transport = unsafe { SharedMemory::new(segment, process, true) }.unwrap();
        let config = Config {
            world_id: 0,
            process,
            world_size: N,
            eager_limit: 16 << 10,
            unexpected_limit: 64 << 20,
            direct_threshold: 64 << 10,
            spin_time: Duration::ZERO,
            crowded: false,
            algorithm: None,
        };
        Arc::new(Engine::new(Box::new(transport), adjust(config)))
    })
}

/// Lends `words` to `call`, which ends every operation that it starts on them.
fn lend<R>(words: &mut [u64], call: impl FnOnce(Buffer) -> R) -> R {
    let datatype = Datatype::basic(Basic::Uint64).clone();
    // SAFETY: `words` is borrowed until the operations have ended.
    call(unsafe { Buffer::new(words.as_mut_ptr().cast(), words.len(), datatype) })
}

#[test]
fn threads_finish_each_others_work() {
    let engines = engines::<2>(1 << 20);
    let converse = |engine: &Arc<Engine>, comm: &Arc<muster_engine::Comm>, thread: u64| {
        let other = 1 - comm.rank() as u32;
        for (round, len) in (0..40).zip([0, 1, 1500, 4000, 20_001].into_iter().cycle()) {
            let message = Vec::from_iter((0..len).map(|index| index * 1000 + thread * 100 + round));
            let mut words = if other == 1 { message.clone() } else { vec![0; message.len()] };
            let copy = engine.block_on(engine.dup(comm)).unwrap();
            lend(&mut words, |buffer| {
                if other == 1 {
                    engine.send(&copy, Some(other), 0, &buffer, Mode::Standard).unwrap();
                } else {
                    let (claimed, _) = engine.mprobe(&copy, Source::Any, None).unwrap();
                    let receive = engine.imrecv(claimed, &buffer).unwrap();
                    engine.wait(receive).unwrap().into_result().unwrap();
                }
                let op = Reduction::Predefined(Kernel::new(Op::Sum, buffer.datatype()).unwrap());
                let call = Collective::Allreduce { send: None, recv: buffer, op };
                engine.collective(&copy, &call).unwrap();
                let request = engine.icollective(&copy, call).unwrap();
                engine.wait(request).unwrap().into_result().unwrap();
            });
            assert!(words.into_iter().eq(message.into_iter().map(|word| 4 * word)));
            engine.free(copy);
        }
    };
    std::thread::scope(|scope| {
        for engine in &engines {
            scope.spawn(move || {
                for thread in 0..4 {
                    let comm = engine.block_on(engine.dup(engine.world())).unwrap();
                    scope.spawn(move || converse(engine, &comm, thread));
                }
            });
        }
    });
    assert_eq!(engines.map(|engine| engine.outstanding()), [0, 0]);
}

#[test]
fn a_small_send_is_eager_again_once_its_peer_has_room() {
    // Each peer's share is enough for two messages.
    let [sender, receiver] = engines(2000);
    for word in 0..10 {
        lend(&mut [word], |buffer| {
            let send = sender.isend(sender.world(), Some(1), 0, &buffer, Mode::Standard).unwrap();
            assert!(sender.peek(send).unwrap().is_some(), "send {word} waits for its receive");
            sender.release(send).unwrap();
        });
        let mut got = [u64::MAX];
        lend(&mut got, |buffer| receiver.recv(receiver.world(), Source::Any, None, &buffer));
        assert_eq!(got, [word]);
    }
}

/// Engines for one thread, whose small receives therefore watch a ring.
fn serialized<const N: usize>(unexpected_limit: usize) -> [Arc<Engine>; N] {
    engines(unexpected_limit).map(|mut engine| {
        // SAFETY: its callers use all of them on one thread.
        unsafe { Arc::get_mut(&mut engine).unwrap().assume_serialized() };
        engine
    })
}

fn send_word(engine: &Engine, to: i32, word: u64) -> Option<()> {
    lend(&mut [word], |buffer| engine.try_send(engine.world(), to, 0, &buffer))
}

/// After this the ring of `from` is the one that `to` watches.
fn greet(from: &Engine, to: &Engine) {
    send_word(from, to.world().rank() as i32, 0).unwrap();
    lend(&mut [0], |buffer| to.recv(to.world(), Source::Any, None, &buffer)).into_result().unwrap();
}

#[test]
fn an_expected_message_gives_its_credit_back_and_heeds_a_revocation() {
    // The sender's share is enough for two messages.
    let [sender, receiver] = serialized(2000);
    let try_recv = || {
        let mut got = [u64::MAX];
        lend(&mut got, |buffer| receiver.try_recv(receiver.world(), 0, 0, &buffer)).map(|_| got[0])
    };
    greet(&sender, &receiver);
    for word in 0..10 {
        sender.iprobe(sender.world(), Source::Any, None).unwrap();
        assert_eq!((send_word(&sender, 1, word), try_recv()), (Some(()), Some(word)));
    }
    send_word(&sender, 1, 10).unwrap();
    receiver.revoke(receiver.world());
    assert_eq!(try_recv(), None);
}

/// The header of a collective's message does not name its sender.
#[test]
fn an_expected_message_is_not_taken_from_another_peer() {
    let reduce = |last_to_speak: usize| {
        let (engines, mut sum) = (serialized::<3>(1 << 20), [0]);
        greet(&engines[last_to_speak], &engines[0]);
        for (rank, engine) in engines.iter().enumerate().rev() {
            lend(&mut [1 << rank], |send| {
                lend(&mut sum, |recv| {
                    let op = Reduction::Predefined(Kernel::new(Op::Sum, recv.datatype()).unwrap());
                    let (send, root) = (Some(send), Root::Rank(0));
                    let call = Collective::Reduce { send, recv, op, root };
                    engine.collective(engine.world(), &call).unwrap();
                })
            });
        }
        sum[0]
    };
    // A root that has taken the wrong message waits for it a second time.
    let (report, sums) = std::sync::mpsc::channel();
    std::thread::spawn(move || report.send([1, 2].map(reduce)));
    assert_eq!(sums.recv_timeout(Duration::from_secs(30)), Ok([7, 7]));
}

/// Every third rank runs the futures, and the others take the shortcut where there is one.
fn mix_shortcuts_and_futures<const N: usize>(crowded: bool) {
    let engines = engines_in::<N>(&create_segment(N).unwrap(), 1 << 20, crowded);
    let take_part = |rank: usize, engine: &Engine| {
        for (round, len) in [0, 1, 5, 1024, 1025, 3000].repeat(6).into_iter().enumerate() {
            let run = |call: Collective| match (rank + round / 6) % 3 {
                0 => engine.block_on(engine.run_collective(engine.world(), &call)).unwrap(),
                _ => engine.collective(engine.world(), &call).unwrap(),
            };
            let mut own = Vec::from_iter((0..len).map(|index| index << 8 | 1 << rank));
            let mut sums = own.clone();
            lend(&mut own, |send| {
                lend(&mut sums, |recv| {
                    let op = Reduction::Predefined(Kernel::new(Op::Sum, recv.datatype()).unwrap());
                    run(Collective::Allreduce { send: (round >= 18).then_some(send), recv, op });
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
            assert!(got.into_iter().eq(expected), "blocks of {len} words at rank {rank} of {N}");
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

#[test]
fn each_crowded_broadcast_leaves_one_copy_in_the_segment() {
    let file = create_segment(3).unwrap();
    let engines = engines_in::<3>(&file, 1 << 20, true);
    let marks = [0x1111_2222_3333_4444, 0x5555_6666_7777_8888_u64];
    std::thread::scope(|scope| {
        for (rank, engine) in engines.iter().enumerate() {
            scope.spawn(move || {
                for mark in marks {
                    let mut words = vec![if rank == 0 { mark } else { 0 }; 20_000];
                    let call = |buffer| Collective::Bcast { buffer, root: Root::Rank(0) };
                    lend(&mut words, |it| engine.collective(engine.world(), &call(it)).unwrap());
                    assert!(words == [mark; 20_000]);
                }
            });
        }
    });
    let mut bytes = Vec::new();
    std::fs::File::from(file).read_to_end(&mut bytes).unwrap();
    let count = |mark: u64| bytes.chunks(8).filter(|word| *word == mark.to_ne_bytes()).count();
    assert_eq!(marks.map(count), [0, 20_000]);
}

/// Their eager messages have up to four frames, and the others go through the ring too.
fn pair_for_parts(unexpected_limit: usize) -> [Arc<Engine>; 2] {
    let (eager_limit, direct_threshold) = (64 << 10, usize::MAX);
    let adjust = |config| Config { eager_limit, direct_threshold, unexpected_limit, ..config };
    engines_with(&create_segment(2).unwrap(), adjust)
}

/// All are sent before any is read, so that the ring fills, and the reader's turns end, at all
/// points in a message.
fn send_in_parts(words: usize, capacity: usize, stride: usize) {
    const MESSAGES: usize = 60;
    let [sender, receiver] = &pair_for_parts(64 << 20);
    let mut given = Vec::from_iter(1..=(MESSAGES * words) as u64);
    let mut rooms = vec![0_u64; MESSAGES * capacity * stride];
    let word = Datatype::basic(Basic::Uint64);
    let spaced = Datatype::vector(capacity as i64, 1, stride as i64, word).unwrap();
    let receives = Vec::from_iter(rooms.chunks_mut(capacity * stride).map(|room| {
        // SAFETY: `rooms` is left alone until all requests have ended.
        let buffer = unsafe { Buffer::new(room.as_mut_ptr().cast(), 1, spaced.clone()) };
        receiver.irecv(receiver.world(), Source::Rank(0), Some(0), &buffer).unwrap()
    }));
    let sends = Vec::from_iter(given.chunks_mut(words).map(|message| {
        // SAFETY: likewise.
        let buffer = unsafe { Buffer::new(message.as_mut_ptr().cast(), words, word.clone()) };
        sender.isend(sender.world(), Some(1), 0, &buffer, Mode::Standard).unwrap()
    }));
    let waiting = sends.iter().find(|&&send| sender.peek(send).unwrap().is_none()).unwrap();
    if words == 7000 {
        // Half of it has gone, so this is too late.
        sender.cancel(*waiting).unwrap();
    }
    while receiver.progress() | sender.progress() {}
    for (send, receive) in sends.into_iter().zip(receives) {
        assert!(!sender.test(send).unwrap().unwrap().into_result().unwrap().cancelled);
        let Outcome { status, failure } = receiver.test(receive).unwrap().unwrap();
        assert_eq!((status.bytes, failure.is_some()), (8 * words.min(capacity), words > capacity));
    }
    for (room, message) in rooms.chunks(capacity * stride).zip(given.chunks(words)) {
        let expected = |at: usize| message.get(at / stride).filter(|_| at.is_multiple_of(stride));
        assert!((0..room.len()).all(|at| room[at] == expected(at).copied().unwrap_or(0)));
    }

    // The search for deadlocks relies on both ends counting the same frames.
    let [theirs, ours] = [sender, receiver].map(|engine| {
        engine.irecv(engine.world(), Source::Any, None, &Buffer::empty()).unwrap();
        engine.testify(&[0, 1].into_iter().collect()).unwrap()
    });
    assert_eq!((theirs.sent, theirs.received), (ours.received, ours.sent));
}

#[test]
fn messages_in_parts_fill_receives_of_any_size_and_layout() {
    for words in [3000, 5000, 7000, 8192, 8193, 20_000] {
        for capacity in [1, 2048, 2049, words - 1, words, words + 3000] {
            [1, 2].into_iter().for_each(|stride| send_in_parts(words, capacity, stride));
        }
    }
}

#[test]
fn a_send_in_parts_takes_credit_and_heeds_a_revocation() {
    let mut words = vec![0; 5000];
    let mut send = |sender: &Engine| {
        let send =
            lend(&mut words, |it| sender.isend(sender.world(), Some(1), 0, &it, Mode::Standard));
        sender.test(send.unwrap()).unwrap().map(|outcome| outcome.failure.is_none())
    };
    // The sender's share is enough for two messages.
    let [sender, _receiver] = pair_for_parts(200_000);
    assert_eq!([(); 3].map(|()| send(&sender)), [Some(true), Some(true), None]);
    let [sender, _receiver] = pair_for_parts(200_000);
    sender.revoke(sender.world());
    assert_eq!(send(&sender), Some(false));
}

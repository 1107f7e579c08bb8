//! What the simulator cannot show: threads that block and sleep, over the real transport.

mod collectives;
mod parts;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use muster_datatype::{Basic, Datatype, Kernel, Op};
use muster_engine::coll::{Collective, Reduction, Root};
use muster_engine::{Buffer, Config, Engine, Mode, Process, Source};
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

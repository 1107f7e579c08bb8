//! Random point-to-point programs.

use std::sync::{Arc, Mutex};

use muster_engine::{Error, Mode, RequestId, SendPool, SendRecv, Source, Status};
use muster_sim::{Job, Memory, Rank, each_seed};

use crate::{filled, hash, words};

pub const LENGTHS: [usize; 8] = [0, 1, 3, 4, 5, 25, 26, 200];

#[derive(Clone, Copy, Debug)]
struct Letter {
    from: u32,
    to: u32,
    tag: i32,
    len: usize,
    name: u64,
}

type Pattern = (Source, Option<i32>);

impl Letter {
    fn matches(&self, (source, tag): Pattern) -> bool {
        [Source::Any, Source::Rank(self.from)].contains(&source)
            && tag.is_none_or(|t| t == self.tag)
    }
}

pub fn any_mode(rng: &mut fastrand::Rng) -> Mode {
    if rng.u8(..3) == 0 { Mode::Synchronous } else { Mode::Standard }
}

async fn send_all(rank: Rank, letters: Vec<Letter>, mut rng: fastrand::Rng) {
    let (engine, world, pool) = (&rank.engine, rank.engine.world(), SendPool::new(1 << 20));
    let mut sends = Vec::new();
    for Letter { to, tag, len, name, .. } in letters {
        let memory = filled(&rank, name, len);
        if rng.u8(..4) == 0 {
            engine.bsend(&pool, world, Some(to), tag, &memory.buffer()).unwrap();
            memory.retire();
        } else {
            let send = engine.isend(world, Some(to), tag, &memory.buffer(), any_mode(&mut rng));
            let (engine, send) = (Arc::clone(engine), send.unwrap());
            let finish = async move { engine.join(send).await.inspect(|_| memory.retire()) };
            sends.push(rank.engine.spawn(world, finish).unwrap());
        }
        if rng.bool() {
            rank.pause(30).await;
        }
    }
    for send in sends {
        engine.join(send).await.unwrap();
    }
}

/// The oldest letter from its sender that the pattern accepts is the one that a receive must get.
async fn check_receive(
    rank: &Rank,
    due: &mut Vec<Letter>,
    (pattern, request, room, probed): (Pattern, RequestId, Memory, Option<Status>),
) {
    let outcome = rank.poll(|| rank.engine.test(request).unwrap()).await;
    let (status, capacity) = (outcome.status, room.buffer().size());
    let position =
        due.iter().position(|it| it.matches(pattern) && it.matches((status.source, None)));
    let Letter { from, tag, len, name, .. } = due.remove(position.expect("nothing like it is due"));
    let size = 8 * len;
    let whole =
        Status { source: Source::Rank(from), tag: Some(tag), bytes: size, cancelled: false };
    assert_eq!(status, Status { bytes: size.min(capacity), ..whole });
    assert_eq!(probed.unwrap_or(whole), whole);
    let truncated = Error::Truncated { rank: from, tag, size, capacity };
    assert_eq!(outcome.into_result().err(), (size > capacity).then_some(truncated));
    let mut expected = words(0, capacity / 8);
    expected.iter_mut().zip(words(name, len)).for_each(|(word, sent)| *word = sent);
    assert_eq!(room.values(), expected);
    room.retire();
}

/// Each batch has receives of one narrow pattern and then full wildcards, so all of them match.
async fn receive_all(rank: &Rank, mut due: Vec<Letter>, mut rng: fastrand::Rng) {
    let (engine, world) = (&rank.engine, rank.engine.world());
    while let Some(&letter) = rng.choice(&due) {
        let source = if rng.bool() { Source::Any } else { Source::Rank(letter.from) };
        let narrow = (source, rng.bool().then_some(letter.tag));
        let first = rng.usize(1..=due.iter().filter(|it| it.matches(narrow)).count());
        let mut batch = Vec::new();
        for index in 0..rng.usize(first..=due.len().min(first + 12)) {
            let pattern @ (source, tag) = if index < first { narrow } else { (Source::Any, None) };
            let room = filled(rank, 0, [0, 4, 26, 200, 200][rng.usize(..5)]);
            let (request, probed) = match rng.u8(..8) {
                0 => {
                    let status = rank.poll(|| engine.iprobe(world, source, tag).unwrap()).await;
                    (engine.irecv(world, status.source, status.tag, &room.buffer()), Some(status))
                }
                1 => {
                    let (message, status) =
                        rank.poll(|| engine.improbe(world, source, tag).unwrap()).await;
                    rank.pause(50).await;
                    (engine.imrecv(message, &room.buffer()), Some(status))
                }
                _ => (engine.irecv(world, source, tag, &room.buffer()), None),
            };
            batch.push((pattern, request.unwrap(), room, probed));
        }
        for receive in batch {
            check_receive(rank, &mut due, receive).await;
        }
        rank.pause(300).await;
    }
}

#[test]
fn messages_arrive_whole_and_in_order() {
    each_seed(0..400, |seed| {
        let mut rng = fastrand::Rng::with_seed(hash(&[seed]));
        let ranks = rng.u32(1..6);
        let letters = Vec::from_iter((0..120).map(|_| Letter {
            from: rng.u32(..ranks),
            to: rng.u32(..ranks),
            tag: [0, 1, i32::MAX][rng.usize(..3)],
            len: LENGTHS[rng.usize(..8)],
            name: rng.u64(..),
        }));
        Job::new(seed, ranks as usize).run(|rank| {
            let me = rank.process.0;
            let outgoing = letters.iter().copied().filter(|it| it.from == me).collect();
            let due = letters.iter().copied().filter(|it| it.to == me).collect();
            let mut rng = fastrand::Rng::with_seed(hash(&[seed, me.into()]));
            async move {
                let sending = send_all(rank.clone(), outgoing, rng.fork());
                let sender = rank.engine.spawn(rank.engine.world(), async move {
                    sending.await;
                    Ok(Status::EMPTY)
                });
                receive_all(&rank, due, rng).await;
                rank.engine.join(sender.unwrap()).await.unwrap();
            }
        });
    });
}

#[test]
fn a_message_is_either_cancelled_or_received() {
    const END: i32 = 30;
    each_seed(0..300, |seed| {
        let tags = Arc::new(Mutex::new([Vec::new(), Vec::new()]));
        let len = move |tag: i32| LENGTHS[hash(&[seed, tag as u64]) as usize % 8];
        Job::new(seed, 2).run(|rank| {
            let tags = Arc::clone(&tags);
            async move {
                let (engine, world, me) = (&rank.engine, rank.engine.world(), rank.process.index());
                let mut rng = fastrand::Rng::with_seed(seed + me as u64);
                let mut sends = Vec::new();
                for tag in (0..=END).filter(|_| me == 0) {
                    let memory = filled(&rank, tag as u64, len(tag));
                    let send =
                        engine.isend(world, Some(1), tag, &memory.buffer(), any_mode(&mut rng));
                    sends.push((tag, send.unwrap(), memory));
                    rank.pause(30).await;
                    if tag < END && rng.bool() {
                        let (tag, send, memory) = sends.remove(rng.usize(..sends.len()));
                        engine.cancel(send).unwrap();
                        let status = engine.join(send).await.unwrap();
                        tags.lock().unwrap()[0].extend((!status.cancelled).then_some(tag));
                        memory.retire();
                    }
                }
                for (tag, send, _) in sends {
                    assert!(!engine.join(send).await.unwrap().cancelled);
                    tags.lock().unwrap()[0].push(tag);
                }
                while me == 1 && tags.lock().unwrap()[1].last() != Some(&END) {
                    let room = filled(&rank, u64::MAX, 200);
                    let receive = engine.irecv(world, Source::Any, None, &room.buffer()).unwrap();
                    rank.pause(100).await;
                    if rng.bool() {
                        engine.cancel(receive).unwrap();
                    }
                    let status = engine.join(receive).await.unwrap();
                    assert_eq!(status.cancelled, status.tag.is_none());
                    let expected =
                        status.tag.map_or(words(u64::MAX, 200), |t| words(t as u64, len(t)));
                    assert!(room.values().starts_with(&expected));
                    tags.lock().unwrap()[1].extend(status.tag);
                    room.retire();
                }
            }
        });
        let [mut sent, received] = tags.lock().unwrap().clone();
        sent.sort_unstable();
        assert_eq!(sent, received);
    });
}

#[test]
fn a_send_receive_shifts_a_ring_and_keeps_its_status_when_truncated() {
    each_seed(0..100, |seed| {
        let ranks = seed as u32 % 5 + 1;
        Job::new(seed, ranks as usize).run(|rank| async move {
            let (engine, me) = (&rank.engine, rank.process.0);
            let (dest, from) = (Some((me + 1) % ranks), (me + ranks - 1) % ranks);
            let source = Source::Rank(from);
            for (len, replace) in [(3, true), (200, true), (200, false), (3, false)] {
                let (sent, room) = (filled(&rank, me.into(), 200), filled(&rank, me.into(), len));
                let (send, recv) = ((!replace).then(|| sent.buffer()), room.buffer());
                let call = SendRecv { send, dest, send_tag: 5, recv, source, recv_tag: None };
                let request = engine.isendrecv(engine.world(), call).unwrap();
                let outcome = loop {
                    match engine.test(request).unwrap() {
                        Some(outcome) => break outcome,
                        None => rank.pause(500).await,
                    }
                };
                let status = Status { source, tag: Some(5), bytes: 8 * len, cancelled: false };
                assert_eq!(outcome.status, status);
                assert_eq!(outcome.failure.is_some(), !replace && len < 200);
                assert_eq!(room.values(), words(from.into(), len));
                [sent, room].into_iter().for_each(Memory::retire);
            }
        });
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    each_seed(0..40, |seed| {
        Job::new(seed, 1).run(|rank| async move {
            let (engine, world, len) =
                (&rank.engine, rank.engine.world(), LENGTHS[seed as usize % 8]);
            let (sent, room) = (filled(&rank, 1, len).buffer(), filled(&rank, 2, len).buffer());
            let send = engine.isend(world, Some(0), 0, &sent, Mode::Synchronous).unwrap();
            rank.pause(100_000).await;
            assert!(engine.peek(send).unwrap().is_none());
            engine.join(engine.irecv(world, Source::Any, None, &room).unwrap()).await.unwrap();
            engine.join(send).await.unwrap();
        });
    });
}

#[test]
fn a_slow_receiver_holds_no_more_than_its_limit() {
    const LEN: usize = 500;
    each_seed(0..20, |seed| {
        let mut job = Job::new(seed, 4);
        let limit = seed as usize % 5 * 20_000;
        (job.config.eager_limit, job.config.unexpected_limit) = (8 * LEN, limit);
        job.conditions.fragment = 1500;
        job.run(|rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            let mut next = [0; 4];
            for number in 0..if rank.process.0 == 0 { 180 } else { 60 } {
                let memory = filled(&rank, number, LEN);
                if rank.process.0 > 0 {
                    let send = engine.isend(world, Some(0), 0, &memory.buffer(), Mode::Standard);
                    engine.join(send.unwrap()).await.unwrap();
                    continue;
                }
                rank.pause(3000).await;
                // Beside the payloads there are this task and an envelope from each sender.
                assert!(engine.outstanding() <= limit / (8 * LEN) + 4);
                let receive = engine.irecv(world, Source::Any, None, &memory.buffer()).unwrap();
                let Source::Rank(from) = engine.join(receive).await.unwrap().source else {
                    panic!()
                };
                assert_eq!(memory.values(), words(next[from as usize], LEN));
                next[from as usize] += 1;
            }
        });
    });
}

//! A message that has only begun to arrive when its receive comes.

use muster_engine::coll::{Collective, Root};
use muster_engine::{Comm, Error, Mode, Process, RequestId, Source};
use muster_sim::{Fault, Job, Memory, Rank, each_seed};

use crate::{filled, words};

const LEN: usize = 1000;
const SENDER: Source = Source::Rank(0);

/// Two ranks, between which a message of `LEN` words is eager and trickles a frame at a time.
fn job(seed: u64) -> Job {
    let mut job = Job::new(seed, 2);
    (job.config.eager_limit, job.config.unexpected_limit) = (8 * LEN, 1 << 20);
    (job.conditions.fragment, job.conditions.capacity) = (37, 1);
    job
}

async fn send(rank: &Rank, comm: &Comm, name: u64) {
    let sent = filled(rank, name, LEN);
    let send = rank.engine.isend(comm, Some(1), 0, &sent.buffer(), Mode::Standard);
    rank.engine.join(send.unwrap()).await.unwrap();
    sent.retire();
}

/// Starts a receive once the next message has shown itself.
async fn receive_late(rank: &Rank, room: &Memory, claim: bool) -> RequestId {
    let (engine, world) = (&rank.engine, rank.engine.world());
    if claim {
        let (message, _) = rank.poll(|| engine.improbe(world, SENDER, None).unwrap()).await;
        engine.imrecv(message, &room.buffer()).unwrap()
    } else {
        rank.poll(|| engine.iprobe(world, SENDER, None).unwrap()).await;
        engine.irecv(world, SENDER, None, &room.buffer()).unwrap()
    }
}

#[test]
fn continues_into_the_receive() {
    each_seed(0..40, |seed| {
        job(seed).run(|rank| async move {
            // The short ones end inside the first frame and inside a later one.
            for (name, len) in (1..).zip([LEN, 2, LEN / 2, LEN]) {
                if rank.process.0 == 0 {
                    send(&rank, rank.engine.world(), name).await;
                    continue;
                }
                let (room, expected) = (filled(&rank, 0, len), words(name, len));
                let receive = receive_late(&rank, &room, seed % 2 == 1).await;
                assert!(rank.engine.peek(receive).unwrap().is_none());
                assert_eq!(room.values()[..2], expected[..2]);
                let truncated =
                    Error::Truncated { rank: 0, tag: 0, size: 8 * LEN, capacity: 8 * len };
                assert_eq!(rank.engine.join(receive).await.err(), (len < LEN).then_some(truncated));
                assert_eq!(room.values(), expected);
                room.retire();
            }
        });
    });
}

/// The frames that the root sends in a broadcast that is announced, and has three fragments.
fn frames_of_a_broadcast(seed: u64, favours_frames: bool, is_late: bool) -> usize {
    let mut job = Job::new(seed, 2);
    (job.config.eager_limit, job.config.direct_threshold) = (0, usize::MAX);
    (job.config.crowded, job.conditions.favours_frames) = (false, [favours_frames; 2]);
    (job.conditions.fragment, job.conditions.capacity, job.conditions.lends) = (3 * LEN, 8, false);
    let ending = job.run_killing(&[], |rank| async move {
        let (engine, world) = (&rank.engine, rank.engine.world());
        let memory = filled(&rank, rank.process.0.into(), LEN);
        if is_late == (rank.process.0 == 1) {
            rank.pause(1_000_000).await;
            assert!(engine.iprobe(world, Source::Any, None).unwrap().is_none());
        }
        let call = Collective::Bcast { buffer: memory.buffer(), root: Root::Rank(0) };
        engine.run_collective(world, &call).await.unwrap();
        assert_eq!(memory.values(), words(0, LEN));
    });
    ending.frames[0]
}

#[test]
fn a_head_start_is_sent_again_only_to_a_late_receive() {
    each_seed(0..20, |seed| {
        let frames = |favours_frames, is_late| frames_of_a_broadcast(seed, favours_frames, is_late);
        assert_eq!([frames(true, false), frames(true, true)], [4, 5]);
        assert_eq!([frames(false, false), frames(false, true)], [4, 4]);
    });
}

#[test]
fn is_discarded_to_its_end_after_a_revoke() {
    each_seed(0..40, |seed| {
        job(seed).run(|rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            let comm = engine.dup(world).await.unwrap();
            if rank.process.0 == 0 {
                send(&rank, &comm, 1).await;
                return send(&rank, world, 2).await;
            }
            let room = filled(&rank, 0, LEN);
            if seed % 2 == 0 {
                rank.poll(|| engine.iprobe(&comm, SENDER, None).unwrap()).await;
                engine.revoke(&comm);
            } else {
                let (message, _) = rank.poll(|| engine.improbe(&comm, SENDER, None).unwrap()).await;
                engine.revoke(&comm);
                let receive = engine.imrecv(message, &room.buffer()).unwrap();
                assert_eq!(engine.join(receive).await, Err(Error::Revoked));
            }
            room.retire();
            let room = filled(&rank, 0, LEN);
            engine.join(receive_late(&rank, &room, false).await).await.unwrap();
            assert_eq!(room.values(), words(2, LEN));
        });
    });
}

#[test]
fn fails_if_its_sender_dies_before_or_after_the_receive_starts() {
    each_seed(0..40, |seed| {
        let mut job = job(seed);
        job.fault = Some(Fault::Kill { victim: Process(0), within: 0 });
        job.run(|rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            let (memory, dead) = (filled(&rank, 0, LEN), Err(Error::ProcFailed(Process(0))));
            if rank.process.0 == 0 {
                engine.isend(world, Some(1), 0, &memory.buffer(), Mode::Standard).unwrap();
                return rank.start_line().await;
            }
            let receive = if seed % 2 == 0 {
                let receive = receive_late(&rank, &memory, seed % 4 == 0).await;
                rank.start_line().await;
                receive
            } else {
                let (message, _) = rank.poll(|| engine.improbe(world, SENDER, None).unwrap()).await;
                rank.start_line().await;
                rank.poll(|| engine.iprobe(world, SENDER, None).err()).await;
                engine.imrecv(message, &memory.buffer()).unwrap()
            };
            assert_eq!(engine.join(receive).await, dead);
            memory.retire();
        });
    });
}

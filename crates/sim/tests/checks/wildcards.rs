//! What a death that is not acknowledged does to `MPI_ANY_SOURCE`.

use muster_engine::{Error, Mode, Process, Source};
use muster_sim::{Job, Kill, Rank, each_seed};

use crate::{filled, words};

const DEAD: Process = Process(2);

/// Rank 0 runs `check` once it knows of the death. Rank 1 answers its [`ask`].
fn after_a_death(check: fn(&Rank)) {
    each_seed(0..40, |seed| {
        let mut job = Job::new(seed, 3);
        (job.config.eager_limit, job.config.unexpected_limit) = (200, 1 << 20);
        job.conditions.capacity = 1000;
        job.run_killing(&[Kill { victim: DEAD, frames: 0 }], |rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            rank.start_line().await;
            rank.poll(|| engine.failed(world).contains(DEAD).then_some(())).await;
            if rank.process.0 == 0 {
                return check(&rank);
            }
            let (room, sent) = (filled(&rank, 0, 1).buffer(), filled(&rank, 7, 1).buffer());
            engine.join(engine.irecv(world, Source::Rank(0), None, &room).unwrap()).await.unwrap();
            let send = engine.isend(world, Some(0), 0, &sent, Mode::Standard);
            engine.join(send.unwrap()).await.unwrap();
        });
    });
}

fn ask(rank: &Rank) {
    let sent = filled(rank, 0, 1).buffer();
    rank.engine.send(rank.engine.world(), Some(1), 0, &sent, Mode::Standard).unwrap();
}

#[test]
fn wildcards_fail_until_the_death_is_acknowledged() {
    after_a_death(|rank| {
        let (engine, world, room) = (&rank.engine, rank.engine.world(), filled(rank, 0, 1));
        let posted = engine.irecv(world, Source::Any, None, &room.buffer()).unwrap();
        let (pending, failed) = (Error::ProcFailedPending(DEAD), Error::ProcFailed(DEAD));
        assert_eq!(engine.ack_failed(world, 0), 0);
        assert_eq!(engine.wait_for_success(posted), None);
        assert_eq!(engine.wait(posted).unwrap().into_result(), Err(pending.clone()));
        assert_eq!(engine.test(posted).unwrap().unwrap().into_result(), Err(pending));
        let received = engine.recv(world, Source::Any, None, &filled(rank, 0, 1).buffer());
        assert_eq!(received.into_result(), Err(failed.clone()));
        assert_eq!(engine.probe(world, Source::Any, None), Err(failed.clone()));
        assert_eq!(engine.mprobe(world, Source::Any, None).err(), Some(failed));
        assert_eq!(engine.iprobe(world, Source::Rank(1), None), Ok(None));
        assert_eq!(engine.iprobe(engine.own(), Source::Any, None), Ok(None));

        assert_eq!((engine.ack_failed(world, 5), engine.ack_failed(world, 0)), (1, 1));
        assert!(engine.test(posted).unwrap().is_none());
        assert_eq!(engine.iprobe(world, Source::Any, None), Ok(None));
        ask(rank);
        assert_eq!(engine.wait(posted).unwrap().into_result().unwrap().source, Source::Rank(1));
        assert_eq!(room.values(), words(7, 1));
    });
}

/// Otherwise a program that tries again would never get it.
#[test]
fn a_message_that_has_come_goes_before_the_death() {
    fn received(rank: &Rank, take: impl Fn(&muster_engine::Buffer) -> muster_engine::Outcome) {
        let room = filled(rank, 0, 1);
        ask(rank);
        rank.compute();
        take(&room.buffer()).into_result().unwrap();
        assert_eq!(room.values(), words(7, 1));
    }
    after_a_death(|rank| {
        received(rank, |room| rank.engine.recv(rank.engine.world(), Source::Any, None, room));
    });
    after_a_death(|rank| {
        let (engine, world) = (&rank.engine, rank.engine.world());
        received(rank, |room| {
            engine.wait(engine.irecv(world, Source::Any, None, room).unwrap()).unwrap()
        });
    });
    after_a_death(|rank| {
        let (engine, world) = (&rank.engine, rank.engine.world());
        received(rank, |room| {
            let (message, _) = engine.mprobe(world, Source::Any, None).unwrap();
            engine.wait(engine.imrecv(message, room).unwrap()).unwrap()
        });
    });
}

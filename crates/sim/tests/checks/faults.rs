//! Every request ends, and none succeeds with wrong data, when a rank dies or all ranks revoke.

use muster_engine::coll::Persistent;
use muster_engine::{Error, Mode, Process, Result, Source};
use muster_sim::{Fault, Job, Rank, each_seed};

use crate::calls::{Call, perform};
use crate::collectives::job;
use crate::communicators::Creation;
use crate::messages::{LENGTHS, any_mode};
use crate::model::{Case, Kind};
use crate::{filled, hash, join_sides, own_side, words, world_or_inter};

/// Runs a program undisturbed to learn how long it takes, then with a kill, then with revokes.
fn disturb<F>(mut job: Job, spared: u32, program: impl Fn(Rank, Option<Fault>) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let within = job.run(|rank| program(rank, None));
    let victim =
        Process(fastrand::Rng::with_seed(job.seed).u32(spared..job.config.world_size as u32));
    for fault in [Fault::Kill { victim, within }, Fault::Revoke { within }] {
        job.fault = Some(fault);
        job.run(|rank| program(rank, job.fault));
    }
}

/// The value, or nothing if the error is the one that the fault explains.
fn tolerate<T>(result: Result<T>, fault: Option<Fault>) -> Option<T> {
    match (result, fault) {
        (Ok(value), _) => Some(value),
        (Err(Error::ProcFailed(dead)), Some(Fault::Kill { victim, .. })) if dead == victim => None,
        (Err(Error::Revoked), Some(Fault::Revoke { .. })) => None,
        (Err(error), _) => panic!("{error:?} after {fault:?}"),
    }
}

fn some_ranks(seed: u64) -> usize {
    2 + hash(&[seed]) as usize % 8
}

#[test]
fn in_point_to_point_traffic() {
    each_seed(0..300, |seed| {
        let ranks = 2 + seed as u32 % 3;
        disturb(Job::new(seed, ranks as usize), 0, |rank, fault| async move {
            let (engine, world, me) = (&rank.engine, rank.engine.world(), rank.process.0);
            let mut rng = fastrand::Rng::with_seed(hash(&[seed, me.into()]));
            let mut work = Vec::from_iter((0..ranks * 8).map(|n| (n / 8, n as i32 % 4, n % 8 < 4)));
            rng.shuffle(&mut work);
            rank.start_line().await;
            let mut tasks = Vec::new();
            for (peer, tag, sends) in work {
                let (from, to) = if sends { (me, peer) } else { (peer, me) };
                let name = hash(&[seed, from.into(), to.into(), tag as u64]);
                let (len, mode, rank) =
                    (LENGTHS[name as usize % 8], any_mode(&mut rng), rank.clone());
                let task = engine.spawn(world, async move {
                    let (engine, world) = (&rank.engine, rank.engine.world());
                    let memory = filled(&rank, if sends { name } else { 0 }, len);
                    let (buffer, source) = (memory.buffer(), Source::Rank(peer));
                    rank.pause(500).await;
                    let request = if sends {
                        engine.isend(world, Some(peer), tag, &buffer, mode)
                    } else if tag > 0 {
                        engine.irecv(world, source, Some(tag), &buffer)
                    } else {
                        let found =
                            rank.poll(|| engine.improbe(world, source, Some(0)).transpose());
                        let (message, _) = found.await?;
                        rank.pause(200).await;
                        engine.imrecv(message, &buffer)
                    };
                    let result = engine.join(request?).await;
                    assert!(result.is_err() || memory.values() == words(name, len));
                    memory.retire();
                    result
                });
                tasks.push((peer, task.unwrap()));
            }
            for (peer, task) in tasks {
                let result = engine.join(task).await;
                // Survivors talk on.
                assert!(!matches!(result, Err(Error::ProcFailed(dead)) if dead.0 != peer));
                tolerate(result, fault);
            }
            if fault.is_some() {
                let room = filled(&rank, 0, 1).buffer();
                let unmatched = engine.irecv(world, Source::Any, Some(9), &room).unwrap();
                assert!(tolerate(engine.join(unmatched).await, fault).is_none());
            }
        });
    });
}

/// Only a blocking sender shares the copying with its receiver.
#[test]
fn in_blocking_calls() {
    each_seed(0..60, |seed| {
        let mut job = job(seed, 3);
        (job.conditions.fragment, job.conditions.direct_copies) = (4096, 2 + seed as usize % 8);
        disturb(job, 1, |rank, fault| async move {
            let (engine, world, me) = (&rank.engine, rank.engine.world(), rank.process.0);
            rank.start_line().await;
            for (name, to) in (1..5).zip([1, 2, 1, 2]).filter(|&(_, to)| me == 0 || me == to) {
                let memory = filled(&rank, if me == 0 { name } else { 0 }, 301);
                if me == 0 {
                    tolerate(
                        engine.send(world, Some(to), 0, &memory.buffer(), Mode::Synchronous),
                        fault,
                    );
                } else {
                    let receive = engine.irecv(world, Source::Rank(0), None, &memory.buffer());
                    if tolerate(engine.join(receive.unwrap()).await, fault).is_some() {
                        assert_eq!(memory.values(), words(name, 301));
                    }
                }
                memory.retire();
            }
            let case = Case::draw(Kind::Bcast, seed, 3, &[301]);
            let call = Call::new(&rank, world, case);
            let result = match me {
                0 => engine.collective(world, &call.collective()),
                _ => engine.run_collective(world, &call.collective()).await,
            };
            call.check(tolerate(result, fault).is_some());
            call.retire();
        });
    });
}

#[test]
fn in_each_collective() {
    each_seed(0..1100, |seed| {
        let (ranks, inter) = (some_ranks(seed), seed / 55 % 2 == 1);
        let kinds = Kind::all(inter);
        let kind = kinds[seed as usize / 5 % kinds.len()];
        disturb(job(seed, ranks), 0, |rank, fault| async move {
            let comm = world_or_inter(&rank, seed, inter).await;
            rank.start_line().await;
            for round in 0..2 {
                let case = Case::draw(kind, seed + round, ranks, &[1, 9, 40]);
                tolerate(perform(&rank, &comm, case).await, fault);
            }
        });
    });
}

/// All starts have one tag, so what a failed start leaves behind must not reach the next.
#[test]
fn in_restarted_collectives() {
    each_seed(0..550, |seed| {
        let (ranks, kind) = (some_ranks(seed), Kind::all(false)[seed as usize / 5 % 11]);
        disturb(job(seed, ranks), 0, |rank, fault| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            let mut call = Call::new(&rank, world, Case::draw(kind, seed, ranks, &[1, 9]));
            let persistent = Persistent::new(world, call.collective());
            rank.start_line().await;
            for round in 0..5 {
                call.reload(round);
                let result = engine.join(engine.start_collective(&persistent).unwrap()).await;
                call.check(tolerate(result, fault).is_some());
                rank.pause(100).await;
            }
            call.retire();
        });
    });
}

#[test]
fn in_each_creation() {
    each_seed(0..500, |seed| {
        let creation = Creation::ALL[seed as usize / 5 % 5];
        disturb(job(seed, some_ranks(seed)), 0, |rank, fault| async move {
            let comm = world_or_inter(&rank, seed, seed % 2 == 1).await;
            rank.start_line().await;
            for round in 0..2 {
                tolerate(creation.run(&rank, &comm, seed + round).await, fault);
            }
        });
    });
}

/// The group that has lost nobody can hear of the failure only from the other's leader.
#[test]
fn in_intercomm_create() {
    each_seed(0..300, |seed| {
        disturb(job(seed, some_ranks(seed)), 0, |rank, fault| async move {
            let (side, theirs) = own_side(&rank, seed).await;
            rank.expose(&side);
            rank.start_line().await;
            for _ in 0..2 {
                match join_sides(&rank, &side, &theirs).await {
                    Err(Error::LeaderFailed) => assert!(fault.is_some()),
                    result => _ = tolerate(result, fault),
                }
            }
        });
    });
}

/// The receiver may need the sender, as in a shrink, before it turns to the message.
#[test]
fn in_a_send_that_a_matched_probe_has_claimed() {
    each_seed(0..20, |seed| {
        Job::new(seed, 2).run(|rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            let (comm, memory) = (engine.dup(world).await.unwrap(), filled(&rank, 0, 50));
            let barrier = || perform(&rank, world, Case::draw(Kind::Barrier, 0, 2, &[0]));
            if rank.process.0 == 0 {
                let send = engine.isend(&comm, Some(1), 0, &memory.buffer(), Mode::Synchronous);
                barrier().await.unwrap();
                if seed % 2 == 1 {
                    engine.cancel(send.clone().unwrap()).unwrap();
                }
                engine.revoke(&comm);
                assert_eq!(engine.join(send.unwrap()).await, Err(Error::Revoked));
                memory.retire();
                barrier().await.unwrap();
            } else {
                let (message, _) =
                    rank.poll(|| engine.improbe(&comm, Source::Any, None).unwrap()).await;
                barrier().await.unwrap();
                barrier().await.unwrap();
                let receive = engine.imrecv(message, &memory.buffer()).unwrap();
                assert_eq!(engine.join(receive).await, Err(Error::Revoked));
            }
        });
    });
}

#[test]
fn in_a_matched_receive_after_a_revoke() {
    each_seed(0..20, |seed| {
        Job::new(seed, 1).run(|rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            let (sent, room) = (filled(&rank, 0, 2).buffer(), filled(&rank, 1, 2));
            engine
                .release(engine.isend(world, Some(0), 0, &sent, Mode::Standard).unwrap())
                .unwrap();
            let (message, _) =
                rank.poll(|| engine.improbe(world, Source::Any, None).unwrap()).await;
            engine.revoke(world);
            let receive = engine.imrecv(message, &room.buffer()).unwrap();
            assert_eq!(engine.join(receive).await, Err(Error::Revoked));
            room.retire();
        });
    });
}

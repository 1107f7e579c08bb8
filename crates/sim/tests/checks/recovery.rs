//! Survivors agree, shrink, revoke and finalize, whoever dies and whenever.

use std::sync::{Arc, Mutex};

use muster_datatype::Basic;
use muster_engine::{Comm, Error, Mode, Process, Source};
use muster_sim::{Ending, Job, Kill, Layout, Rank, each_seed};

use crate::communicators::Creation;
use crate::ledger::Ledger;
use crate::{hash, sides, world_or_inter};

/// An intercommunicator, or all ranks in a seeded order, so that any process may be the root.
async fn any_comm(rank: &Rank, seed: u64, inter: bool) -> Arc<Comm> {
    let world = rank.engine.world();
    if inter {
        return world_or_inter(rank, seed, inter).await;
    } else if world.size() > 1000 {
        return rank.engine.dup(world).await.unwrap();
    }
    let order = sides(seed, world.size()).concat().into_iter().map(|process| process.0.into());
    rank.engine.create(world, &world.group().include(order).unwrap()).await.unwrap().unwrap()
}

/// Each rank sends its process to a peer, which takes it with a wildcard. Revokes if that fails.
async fn talk(rank: &Rank, comm: &Comm) -> bool {
    let (engine, peers) = (&rank.engine, comm.peers());
    let target = |from: usize, size: usize| (from + size - 1) % size;
    let [sent, room] = [(); 2].map(|()| rank.memory(1, Layout::Dense, Basic::Uint64));
    sent.fill(&[rank.process.0.into()]);
    let to = Some(target(comm.rank(), peers.size()) as u32);
    let send = engine.isend(comm, to, 0, &sent.buffer(), Mode::Standard).unwrap();
    let receive_all = async {
        for _ in (0..peers.size()).filter(|&from| target(from, comm.size()) == comm.rank()) {
            let receive = engine.irecv(comm, Source::Any, None, &room.buffer()).unwrap();
            let Source::Rank(from) = engine.join(receive).await?.source else { panic!() };
            assert_eq!(
                room.values(),
                [peers.process(from as usize).0.into()],
                "a stranger sent it"
            );
        }
        Ok::<_, Error>(())
    };
    let received = receive_all.await.inspect_err(|_| engine.revoke(comm));
    let went = engine.join(send).await.inspect_err(|_| engine.revoke(comm));
    sent.retire();
    room.retire();
    received.is_ok() && went.is_ok()
}

/// Shrinks until a new communicator has worked, with no barrier before its first message.
async fn recover(rank: &Rank, ledger: &Ledger, mut comm: Arc<Comm>) {
    while let Some(made) = ledger.shrink(rank, &comm).await {
        rank.engine.free(std::mem::replace(&mut comm, made));
        let talked = talk(rank, &comm).await;
        if ledger.agree(rank, &comm, 0).await {
            assert!(talked, "a communicator with no dead member has failed");
            break;
        }
    }
    rank.engine.free(comm);
}

/// For 2 to 6 ranks and both kinds of communicator, kills each rank and each pair at every
/// boundary, those that the other's death adds included. Then again for 3 to 5 ranks on too few
/// CPUs, which have flatter trees.
fn at_every_boundary(seeds: u64, run: impl Fn(&Job, bool, &[Kill]) -> Ending) {
    let runs = std::cell::Cell::new(0);
    each_seed(0..10 * seeds + 6, |seed| {
        let (ranks, inter, crowded) = match seed.checked_sub(10 * seeds) {
            None => (2 + seed as u32 % 5, seed / 5 % 2 == 1, false),
            Some(extra) => (3 + extra as u32 % 3, extra >= 3, true),
        };
        for (a, b) in (0..ranks).flat_map(|a| (a..ranks).map(move |b| (a, b))) {
            let mut job = Job::new(hash(&[seed, a.into(), b.into()]) >> 8, ranks as usize);
            job.config.crowded = crowded;
            job.conditions.hosts = if crowded { 1 } else { job.conditions.hosts };
            // Single deaths also cut messages short. For pairs that would be too many runs.
            if a != b {
                job.conditions.fragment = 4096;
            }
            let run = |kills: &[Kill]| {
                runs.set(runs.get() + 1);
                run(&job, inter, kills).dead
            };
            for first in (0..).map(|frames| Kill { victim: Process(a), frames }) {
                let mut struck = a == b && run(&[first])[a as usize];
                for frames in (0..).take_while(|_| a != b) {
                    let dead = run(&[first, Kill { victim: Process(b), frames }]);
                    struck |= dead[a as usize];
                    if !dead[b as usize] {
                        break;
                    }
                }
                if !struck {
                    assert!(first.frames > 0, "nobody was killed");
                    break;
                }
            }
        }
    });
    println!("{} runs", runs.get());
}

fn agree_twice(job: &Job, inter: bool, kills: &[Kill]) -> Ending {
    let seed = job.seed;
    Ledger::run(job, kills, |rank, ledger| async move {
        let comm = any_comm(&rank, seed, inter).await;
        rank.start_line().await;
        ledger.agree(&rank, &comm, 0).await;
        rank.engine.ack_failed(&comm, usize::MAX);
        ledger.agree(&rank, &comm, 8).await;
        rank.engine.free(comm);
    })
}

#[test]
fn agree_at_every_boundary() {
    at_every_boundary(3, agree_twice);
}

/// With 8 children a node, it takes more than 9 ranks for the root to have grandchildren.
#[test]
fn agree_in_a_crowd_that_loses_its_root_and_an_inner_node() {
    each_seed(0..20 * 8, |seed| {
        let mut job = Job::new(seed, 11);
        (job.config.crowded, job.conditions.hosts, job.conditions.fragment) = (true, 1, 4096);
        let order = sides(seed, 11).concat();
        let kill = |rank: usize, frames| Kill { victim: order[rank], frames: frames as usize };
        agree_twice(&job, false, &[kill(0, seed % 20), kill(1, seed / 20 % 8)]);
    });
}

#[test]
fn shrink_at_every_boundary() {
    at_every_boundary(2, |job, inter, kills| {
        let seed = job.seed;
        Ledger::run(job, kills, |rank, ledger| async move {
            let comm = any_comm(&rank, seed, inter).await;
            rank.start_line().await;
            recover(&rank, &ledger, comm).await;
        })
    });
}

#[test]
fn revoke_at_every_boundary() {
    at_every_boundary(3, |job, inter, kills| {
        let (seed, ranks, ends) = (job.seed, job.config.world_size, &Arc::new(Mutex::new(vec![])));
        // Half of the time, the one who revokes is a victim.
        let revoker = [kills[0].victim.index(), (seed / 2) as usize % ranks][seed as usize % 2];
        let ending = job.run_killing(kills, |rank| {
            let ends = Arc::clone(ends);
            async move {
                let comm = any_comm(&rank, seed, inter).await;
                let copy = rank.engine.dup(&comm).await.unwrap();
                ends.lock().unwrap().push((rank.clone(), Arc::clone(&comm), copy));
                rank.start_line().await;
                if rank.process.index() == revoker {
                    rank.engine.revoke(&comm);
                }
            }
        });
        let mut revoked = Vec::new();
        for (rank, comm, copy) in ends.lock().unwrap().drain(..) {
            if !ending.dead[rank.process.index()] {
                revoked.push(rank.engine.is_revoked(&comm));
                assert!(!rank.engine.is_revoked(&copy));
            }
        }
        let expected = !ending.dead[revoker] || revoked.contains(&true);
        assert!(revoked.iter().all(|&it| it == expected), "{revoked:?} with {kills:?}");
        ending
    });
}

/// Ranks free the communicator before, while or after they hear that it is revoked.
#[test]
fn a_revocation_is_released_at_every_boundary() {
    at_every_boundary(1, |job, inter, kills| {
        let seed = job.seed;
        Ledger::run(job, kills, |rank, _| async move {
            let comm = any_comm(&rank, seed, inter).await;
            rank.start_line().await;
            if hash(&[seed, rank.process.0.into()]).is_multiple_of(3) {
                rank.engine.revoke(&comm);
            }
            rank.pause(300).await;
            rank.engine.free(comm);
        })
    });
}

fn create_at_every_boundary(creation: Creation) {
    at_every_boundary(1, |job, inter, kills| {
        let seed = job.seed;
        Ledger::run(job, kills, |rank, ledger| async move {
            let comm = any_comm(&rank, seed, inter).await;
            rank.start_line().await;
            let made = creation.run(&rank, &comm, seed).await;
            assert!(matches!(made, Ok(_) | Err(Error::ProcFailed(_))));
            let agreed = ledger.agree(&rank, &comm, 0).await;
            assert!(made.is_ok() || !agreed);
            if let Ok(Some(made)) = made {
                if agreed {
                    talk(&rank, &made).await;
                } else {
                    // Some members may not have it.
                    rank.engine.revoke(&made);
                }
                rank.engine.free(made);
            }
            rank.engine.free(comm);
        })
    });
}

#[test]
fn dup_at_every_boundary() {
    create_at_every_boundary(Creation::Dup);
}

#[test]
fn create_group_and_merge_at_every_boundary() {
    create_at_every_boundary(Creation::GroupOrMerge);
}

#[test]
fn split_at_every_boundary() {
    create_at_every_boundary(Creation::Split);
}

/// Up to `most` deaths, each within `frames`: anywhere, at the top of the tree, or a side's.
fn any_kills(job: &Job, most: usize, frames: usize) -> Vec<Kill> {
    let (mut rng, ranks) = (fastrand::Rng::with_seed(hash(&[job.seed])), job.config.world_size);
    let mut sides = sides(job.seed, ranks);
    let mut victims = match rng.u8(..4) {
        _ if ranks > 1000 => (0..ranks as u32).map(Process).collect(),
        0 => std::mem::take(&mut sides[rng.usize(..2)]),
        1 => sides.iter().flat_map(|side| side.iter().copied().take(rng.usize(1..8))).collect(),
        2 => sides.concat()[..rng.usize(1..=ranks)].to_vec(),
        _ => (0..ranks as u32).map(Process).filter(|_| rng.u8(..3) == 0).collect(),
    };
    if victims.len() > most {
        rng.shuffle(&mut victims[most / 2..]);
        victims.truncate(most);
    }
    let frames = rng.usize(1..=frames);
    victims.into_iter().map(|victim| Kill { victim, frames: rng.usize(..frames) }).collect()
}

/// Several agreements and shrinks at once, on a communicator that some ranks revoke meanwhile.
fn storm(job: &Job, inter: bool, kills: &[Kill], calls: u64) -> Ending {
    let seed = job.seed;
    Ledger::run(job, kills, |rank, ledger| async move {
        let (engine, comm) = (&rank.engine, any_comm(&rank, seed, inter).await);
        let mut rng = fastrand::Rng::with_seed(hash(&[seed, rank.process.0.into()]));
        rank.start_line().await;
        let mut requests = Vec::new();
        for call in 0..calls {
            rank.pause([0, 300][rng.usize(..2)]).await;
            engine.ack_failed(&comm, [0, 1, usize::MAX, usize::MAX][rng.usize(..4)]);
            if rng.usize(..4 * engine.world().size()) == 0 {
                engine.revoke(&comm);
            }
            let (own, ledger, comm) = (rank.clone(), ledger.clone(), Arc::clone(&comm));
            requests.push(rank.spawn(async move {
                if !hash(&[seed, call]).is_multiple_of(3) {
                    ledger.agree(&own, &comm, call).await;
                } else if let Some(made) = ledger.shrink(&own, &comm).await {
                    talk(&own, &made).await;
                    own.engine.free(made);
                }
            }));
        }
        for request in requests {
            engine.join(request).await.unwrap();
        }
        recover(&rank, &ledger, comm).await;
    })
}

#[test]
fn many_die_with_several_calls_in_flight() {
    each_seed(0..2000, |seed| {
        let ranks = 2 + hash(&[seed, 1]) as usize % if seed % 20 < 2 { 40 } else { 11 };
        let job = Job::new(seed, ranks);
        storm(&job, seed % 2 == 1, &any_kills(&job, ranks, 40), seed / 2 % 6);
    });
}

#[test]
fn many_die_among_thousands() {
    each_seed(0..5, |seed| {
        let (ranks, inter, calls) =
            [(4096, false, 0), (1025, false, 2), (512, true, 1), (200, false, 3), (200, true, 3)]
                [seed as usize % 5];
        let mut job = Job::new(seed, ranks);
        job.conditions.fragment = 4096;
        let ending = storm(&job, inter, &any_kills(&job, 12, 4), calls);
        assert!(ending.dead.contains(&true));
    });
}

#[test]
fn decisions_do_not_pile_up() {
    each_seed(0..60, |seed| {
        let job = Job::new(seed, 2 + seed as usize / 2 % 8);
        Ledger::run(&job, &any_kills(&job, 3, 100), |rank, ledger| async move {
            let comm = any_comm(&rank, seed, seed % 2 == 1).await;
            rank.start_line().await;
            for call in 0..40 {
                ledger.agree(&rank, &comm, call).await;
                // This one, and the next if a child is ahead.
                assert!(rank.engine.records_kept() <= 2);
            }
            rank.engine.free(comm);
        });
    });
}

/// They first try with the dead rank, and with the same tag.
#[test]
fn a_group_of_survivors_can_be_created() {
    each_seed(0..200, |seed| {
        let kills = [Kill { victim: Process(2), frames: 0 }];
        Job::new(seed, 4).run_killing(&kills, |rank| async move {
            let (engine, world) = (&rank.engine, rank.engine.world());
            rank.start_line().await;
            let [all, living] = [&[0, 1, 2, 3][..], &[3, 1, 0]]
                .map(|ranks| world.group().include(ranks.iter().copied()).unwrap());
            let failed = engine.create_group(world, &all, 5).await;
            assert_eq!(failed.err(), Some(Error::ProcFailed(Process(2))));
            let made = engine.create_group(world, &living, 5).await.unwrap().unwrap();
            assert!(talk(&rank, &made).await);
        });
    });
}

/// As when a creation has succeeded only at a rank that then dies.
#[test]
fn an_agreement_that_only_the_dead_have_entered_is_forgotten() {
    each_seed(0..40, |seed| {
        let mut job = Job::new(seed, 2);
        job.conditions.fragment = 4096;
        let kills = [Kill { victim: Process(1), frames: 1 }];
        let ending = job.run_killing(&kills, |rank| async move {
            rank.start_line().await;
            if rank.process.0 == 1 {
                _ = rank.engine.agree(rank.engine.world(), 0).await;
            }
        });
        assert_eq!(ending.records_kept[0], 0);
    });
}

/// Only one rank can block, so the others take the steps of `finalize` themselves.
#[test]
fn finalize_ends_and_answers_for_earlier_agreements() {
    each_seed(0..1000, |seed| {
        let job = Job::new(seed, 2 + seed as usize % 7);
        let blocker = Process((hash(&[seed]) % job.config.world_size as u64) as u32);
        let mut kills = any_kills(&job, 3, 12);
        kills.retain(|kill| kill.victim != blocker);
        let arrived = Arc::new(Mutex::new(vec![false; job.config.world_size]));
        let mortal = Arc::new(Vec::from_iter(kills.iter().map(|kill| kill.victim)));
        job.run_killing(&kills, |rank| {
            let (arrived, mortal) = (Arc::clone(&arrived), Arc::clone(&mortal));
            async move {
                let (engine, world) = (&rank.engine, rank.engine.world());
                let comm = any_comm(&rank, seed, seed % 2 == 1).await;
                rank.start_line().await;
                _ = engine.agree(&comm, 0).await;
                if hash(&[seed, rank.process.0.into()]).is_multiple_of(16) {
                    engine.revoke(world);
                }
                rank.pause(300).await;
                arrived.lock().unwrap()[rank.process.index()] = true;
                if rank.process == blocker {
                    engine.finalize();
                    let arrived = arrived.lock().unwrap();
                    let mut all = world.group().processes();
                    assert!(all.all(|it| arrived[it.index()] || mortal.contains(&it)));
                } else if engine.closing_barrier().await.is_err() {
                    _ = engine.agree(world, u32::MAX).await;
                }
                rank.exit();
            }
        });
    });
}

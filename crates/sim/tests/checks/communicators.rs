//! Making and freeing communicators.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use muster_engine::{Comm, Mode, Process, Result, Source, Split};
use muster_sim::{Job, Rank, each_seed};

use crate::calls::perform;
use crate::collectives::job;
use crate::model::{Case, Kind};
use crate::{filled, hash, join_sides, own_side, words, world_or_inter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creation {
    Dup,
    Idup,
    Split,
    Create,
    /// `create_group` on an intracommunicator, and `merge` on an intercommunicator.
    GroupOrMerge,
}

impl Creation {
    pub const ALL: [Self; 5] =
        [Self::Dup, Self::Idup, Self::Split, Self::Create, Self::GroupOrMerge];

    /// Makes a communicator from `comm`, and checks its groups.
    pub async fn run(self, rank: &Rank, comm: &Arc<Comm>, seed: u64) -> Result<Option<Arc<Comm>>> {
        let (engine, me) = (&rank.engine, rank.process);
        let split = |process: Process| {
            let bits = hash(&[seed, process.0.into()]);
            let color = (!bits.is_multiple_of(5)).then_some((bits >> 8) as u32 % 2);
            Split { color, key: [i32::MIN, -1, 0, i32::MAX][(bits >> 16) as usize % 4] }
        };
        let mut local = Vec::from_iter(comm.group().processes());
        let mut remote = comm.remote_group().map(|group| Vec::from_iter(group.processes()));
        let made = match (self, &mut remote) {
            (Self::Dup, _) => Some(engine.dup(comm).await?),
            (Self::Idup, _) => {
                let (copy, request) = engine.idup(comm)?;
                if let Err(error) = engine.join(request).await {
                    engine.free(copy);
                    return Err(error);
                }
                Some(copy)
            }
            (Self::GroupOrMerge, Some(theirs)) => {
                let high = local.contains(&Process(0)) == seed.is_multiple_of(2);
                local = if high { [&theirs[..], &local] } else { [&local[..], theirs] }.concat();
                remote = None;
                Some(engine.merge(comm, high).await?)
            }
            (_, remote) => {
                // Only a split can divide an intercommunicator by colour.
                let by_color = self == Self::Split || remote.is_none();
                for group in remote.iter_mut().chain([&mut local]) {
                    group.retain(|&process| {
                        let color = split(process).color;
                        color.is_some() && (!by_color || color == split(me).color)
                    });
                    group.sort_by_key(|&process| split(process).key);
                }
                let ranks = local.iter().map(|&p| comm.group().rank_of(p).unwrap() as i64);
                let group = comm.group().include(ranks).unwrap();
                match self {
                    Self::Split => engine.split(comm, split(me)).await?,
                    Self::Create => engine.create(comm, &group).await?,
                    _ => engine.create_group(comm, &group, 3).await?,
                }
            }
        };
        let expected = local.contains(&me) && remote.as_ref().is_none_or(|group| !group.is_empty());
        assert_eq!(made.is_some(), expected, "{self:?}");
        if let Some(made) = &made {
            assert_eq!(Vec::from_iter(made.group().processes()), local, "{self:?}");
            assert_eq!(made.remote_group().map(|group| group.processes().collect()), remote);
            assert_eq!(local[made.rank()], me);
        }
        Ok(made)
    }
}

#[test]
fn new_communicators_have_the_right_groups_and_carry_traffic_at_once() {
    each_seed(0..200, |seed| {
        let ranks = if seed % 20 < 2 { 40 } else { 2 + hash(&[seed]) as usize % 10 };
        let makers = Arc::new(Mutex::new(BTreeMap::new()));
        job(seed, ranks).run(|rank| {
            let makers = Arc::clone(&makers);
            async move {
                let parent = world_or_inter(&rank, seed, seed % 2 == 1).await;
                let mut contexts = vec![rank.engine.own().context(), parent.context()];
                for (step, creation) in (0..10).zip(Creation::ALL.into_iter().cycle()) {
                    let seed = hash(&[seed, step]);
                    let Some(comm) = creation.run(&rank, &parent, seed).await.unwrap() else {
                        continue;
                    };
                    assert!(!contexts.contains(&comm.context()));
                    contexts.push(comm.context());
                    assert_eq!(*makers.lock().unwrap().entry(comm.context()).or_insert(step), step);
                    perform(&rank, &comm, Case::draw(Kind::Alltoall, seed, ranks, &[2]))
                        .await
                        .unwrap();
                    rank.engine.free(comm);
                }
            }
        });
    });
}

#[test]
fn nonblocking_duplications_finish_in_any_order() {
    each_seed(0..30, |seed| {
        job(seed, 6).run(|rank| async move {
            let (engine, parent) = (&rank.engine, world_or_inter(&rank, seed, seed % 2 == 1).await);
            let copies = Vec::from_iter((0..120).map(|_| engine.idup(&parent).unwrap()));
            let mut requests = Vec::from_iter(copies.iter().map(|copy| copy.1));
            fastrand::Rng::with_seed(seed + u64::from(rank.process.0)).shuffle(&mut requests);
            for request in requests {
                engine.join(request).await.unwrap();
            }
            let mut contexts = Vec::from_iter(copies.iter().map(|copy| copy.0.context()));
            contexts.sort_unstable();
            contexts.dedup();
            assert_eq!(contexts.len(), 120);
            for (copy, _) in copies.into_iter().step_by(20) {
                perform(&rank, &copy, Case::draw(Kind::Allreduce, seed, 6, &[3])).await.unwrap();
            }
        });
    });
}

/// They come before or after the free, and must give back their memory and their sender's credit.
#[test]
fn messages_left_on_a_freed_communicator_vanish() {
    each_seed(0..100, |seed| {
        Job::new(seed, 4).run(|rank| async move {
            let (engine, mut strays) = (&rank.engine, Vec::new());
            for round in 0..8 {
                let (side, theirs) = own_side(&rank, seed + round).await;
                let comm = join_sides(&rank, &side, &theirs).await.unwrap();
                engine.free(side);
                let send = |comm: &Comm, dest, memory: &muster_sim::Memory| {
                    engine.isend(comm, Some(dest), 0, &memory.buffer(), Mode::Standard).unwrap()
                };
                let (wanted, stray) = (filled(&rank, round, 4), filled(&rank, !round, 20));
                let peers = 0..comm.peers().size() as u32;
                let mut requests = Vec::from_iter(peers.clone().map(|to| send(&comm, to, &wanted)));
                for from in peers {
                    let (source, room) = (Source::Rank(from), filled(&rank, 99, 4));
                    let receive = engine.irecv(&comm, source, None, &room.buffer()).unwrap();
                    engine.join(receive).await.unwrap();
                    assert_eq!(room.values(), words(round, 4));
                }
                for request in requests.drain(..) {
                    engine.join(request).await.unwrap();
                }
                rank.pause(200).await;
                strays.push(send(&comm, 0, &stray));
                engine.free(comm);
            }
            for stray in strays {
                engine.join(stray).await.unwrap();
            }
        });
    });
}

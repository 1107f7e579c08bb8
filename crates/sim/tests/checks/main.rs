//! The engine's protocols, each against a plain model.

mod calls;
mod collectives;
mod communicators;
mod costs;
mod deadlocks;
mod faults;
mod ledger;
mod messages;
mod model;
mod partial;
mod recovery;
mod simulator;
mod wildcards;

use std::sync::Arc;

use muster_datatype::Basic;
use muster_engine::{Comm, Process, Split};
use muster_sim::{Layout, Memory, Rank};

/// A number that looks random and depends on all of `parts`.
fn hash(parts: &[u64]) -> u64 {
    parts.iter().fold(1, |hash, &part| fastrand::Rng::with_seed(hash ^ part).u64(..))
}

/// `len` words that no other `name` gives.
fn words(name: u64, len: usize) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(name);
    (0..len).map(|_| rng.u64(..)).collect()
}

/// Any layout that suits blocks of `len` elements.
fn any_layout(choice: u64, len: usize) -> Layout {
    match choice % 6 {
        0 => Layout::Strided,
        1 => Layout::Reversed,
        2 if len.is_multiple_of(2) => Layout::Pairs,
        _ => Layout::Dense,
    }
}

/// Memory that holds `words(name, len)`, in a layout that depends on the rank too.
fn filled(rank: &Rank, name: u64, len: usize) -> Memory {
    let layout = any_layout(hash(&[name, rank.process.0.into()]), len);
    let memory = rank.memory(len, layout, Basic::Uint64);
    memory.fill(&words(name, len));
    memory
}

/// The processes on each side of a seeded cut through the world, in a seeded order.
fn sides(seed: u64, ranks: usize) -> [Vec<Process>; 2] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut first: Vec<_> = (0..ranks as u32).map(Process).collect();
    rng.shuffle(&mut first);
    let second = first.split_off(rng.usize(1..ranks));
    [first, second]
}

/// The communicator of this rank's side, and the processes of the other.
async fn own_side(rank: &Rank, seed: u64) -> (Arc<Comm>, Vec<Process>) {
    let world = rank.engine.world();
    let [first, second] = sides(seed, world.size());
    let is_first = first.contains(&rank.process);
    let (ours, theirs) = if is_first { (first, second) } else { (second, first) };
    let key = ours.iter().position(|&process| process == rank.process).unwrap() as i32;
    let side = rank.engine.split(world, Split { color: Some(is_first.into()), key }).await;
    let side = side.unwrap().unwrap();
    assert!(side.group().processes().eq(ours));
    (side, theirs)
}

/// Joins the sides. The last rank of each leads.
async fn join_sides(
    rank: &Rank,
    side: &Comm,
    theirs: &[Process],
) -> muster_engine::Result<Arc<Comm>> {
    let (leader, other) = (side.size() - 1, theirs[theirs.len() - 1].index());
    let bridge = (side.rank() == leader).then_some((&**rank.engine.world(), other));
    let inter = rank.engine.intercomm_create(side, leader, bridge, 7).await?;
    assert!(inter.group().processes().eq(side.group().processes()));
    assert!(inter.peers().processes().eq(theirs.iter().copied()));
    Ok(inter)
}

/// The world, or an intercommunicator between its [`sides`].
async fn world_or_inter(rank: &Rank, seed: u64, inter: bool) -> Arc<Comm> {
    if !inter {
        return Arc::clone(rank.engine.world());
    }
    let (side, theirs) = own_side(rank, seed).await;
    let inter = join_sides(rank, &side, &theirs).await.unwrap();
    rank.engine.free(side);
    rank.expose(&inter);
    inter
}

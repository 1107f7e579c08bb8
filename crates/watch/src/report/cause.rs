//! Who waits for whom, and what the program's mistake is likely to be.

use std::collections::{BTreeMap, BTreeSet};

use super::{Answers, portraits};
use crate::{Awaited, Doubt, Portrait, Ranks, Wait};

const MOST_HINTS: usize = 4;
/// Of a longer path only the ends are told.
const LONGEST_PATH: usize = 6;

fn first_wait(portrait: &Portrait) -> Option<&Wait> {
    portrait.waiters.first()?.waits.first()
}

fn wait_of(answers: &Answers, rank: u32) -> Option<&Wait> {
    first_wait(answers.get(&rank)?.as_ref().ok()?)
}

/// Whether both are parts of one call that all members make.
fn is_joint(one: &Wait, other: &Wait) -> bool {
    one.on.id == other.on.id
        && match (&one.awaited, &other.awaited) {
            (
                Awaited::Collective { place, call, .. },
                Awaited::Collective { place: their_place, call: their_call, .. },
            ) => (place, call) == (their_place, their_call),
            (Awaited::Agreement, Awaited::Agreement) => true,
            _ => false,
        }
}

/// The ranks that hold the lock that `wait` is for.
fn holders<'a>(answers: &'a Answers, wait: &'a Wait) -> impl Iterator<Item = u32> {
    let holds = |portrait: &Portrait| {
        let Awaited::Lock { target } = wait.awaited else { return false };
        portrait.locks.iter().any(|lock| (lock.on.id, lock.target) == (wait.on.id, target.rank))
    };
    portraits(answers).filter(move |(_, portrait)| holds(portrait)).map(|(rank, _)| rank)
}

/// The rank whose program keeps this one waiting.
fn blocker(answers: &Answers, rank: u32) -> Option<u32> {
    let wait = wait_of(answers, rank)?;
    let is_apart = |&other: &u32| wait_of(answers, other).is_none_or(|it| !is_joint(wait, it));
    let any_other = || {
        let testimony = answers[&rank].as_ref().ok()?.testimony.as_ref()?;
        testimony.blockage.needs.iter().filter(|&other| other != rank).find(is_apart)
    };
    let named = |rank| wait_of(answers, rank)?.awaited.peer()?.world_rank;
    match wait.awaited {
        Awaited::Parting | Awaited::Own(_) => None,
        Awaited::Lock { .. } => holders(answers, wait).next().or_else(any_other),
        // Those who have entered it only pass the delay on.
        Awaited::Collective { .. } => {
            let peers = std::iter::successors(named(rank), |&peer| named(peer));
            peers.take(answers.len()).find(is_apart).or(named(rank))
        }
        _ => named(rank).or_else(any_other),
    }
}

/// A cycle, or else a path to a rank that waits for no other, and the same in words.
pub(super) fn story(answers: &Answers) -> (Vec<u32>, String) {
    let is_parting = |rank| wait_of(answers, rank).is_some_and(|it| it.awaited == Awaited::Parting);
    let (mut path, mut seen) = (Vec::new(), BTreeMap::new());
    let mut next = answers.keys().copied().find(|&rank| !is_parting(rank));
    while let Some(rank) = next {
        path.push(rank);
        if let Some(start) = seen.insert(rank, path.len() - 1) {
            path.drain(..start);
            break;
        }
        next = blocker(answers, rank);
    }
    let story = match path[..] {
        [] => "all ranks are in MPI_Finalize, after different collectives".into(),
        [rank] => format!("rank {rank} waits for what only it could do"),
        [rank, other] if rank == other => format!("rank {rank} waits for itself"),
        [first, ref rest @ .., last] => {
            let step = |rank: &u32| format!("rank {rank}, which waits for ");
            let middle = match rest {
                [second, .., before_last] if path.len() > LONGEST_PATH => {
                    let count = path.len() - usize::from(first == last);
                    format!(
                        "rank {second}, and so on through {count} ranks to {}",
                        step(before_last)
                    )
                }
                _ => rest.iter().map(step).collect(),
            };
            let end = if is_parting(last) { ", which is in MPI_Finalize" } else { "" };
            format!("rank {first} waits for {middle}rank {last}{end}")
        }
    };
    (path, story)
}

pub(super) fn hints(answers: &Answers) -> Vec<String> {
    let mut hints = Vec::from_iter(near_misses(answers).take(MOST_HINTS));
    hints.extend(portraits(answers).find_map(|it| it.1.mismatch.clone()).or(mismatch(answers)));
    hints.extend(held_locks(answers).take(MOST_HINTS));
    let is_unbuffered = |(_, portrait)| {
        let awaited = first_wait(portrait).map(|wait| &wait.awaited);
        matches!(awaited, Some(Awaited::Send { is_synchronous: false, .. }))
    };
    if portraits(answers).any(is_unbuffered) {
        hints.push(
            "a standard send may wait for its receive, and does if it is large or under --check"
                .into(),
        );
    }
    hints
}

fn near_misses(answers: &Answers) -> impl Iterator<Item = String> {
    portraits(answers).filter_map(|(rank, portrait)| {
        let message = portrait.unexpected.as_ref()?;
        let waits = || portrait.waiters.iter().flat_map(|waiter| &waiter.waits);
        if waits().any(|wait| wait.awaited == Awaited::Parting) {
            return Some(format!("rank {rank} has never received {message}"));
        }
        let wait = waits().find(|wait| wait.distance(message) == Some(1))?;
        let wanted = match wait.awaited {
            _ if wait.on.id != message.on.id => format!("one on {}", wait.on),
            Awaited::Receive { tag: Some(tag), .. } if tag != message.tag => format!("tag {tag}"),
            _ => format!("one from {}", wait.awaited.peer()?),
        };
        Some(format!("rank {rank} has {message}, but asks for {wanted}"))
    })
}

/// The first communicator whose members are in different collectives.
fn mismatch(answers: &Answers) -> Option<String> {
    let mut venues = BTreeMap::<_, (_, BTreeMap<_, Vec<u32>>)>::new();
    for (rank, portrait) in portraits(answers) {
        let Some(Wait { on, awaited }) = first_wait(portrait) else { continue };
        let call = &portrait.waiters[0].call;
        let what = match awaited {
            Awaited::Collective { place, .. } => format!("{call} ({place})"),
            Awaited::Agreement => call.clone(),
            _ => continue,
        };
        venues.entry(on.id).or_insert((on, BTreeMap::new())).1.entry(what).or_default().push(rank);
    }
    let (on, calls) = venues.into_values().find(|(_, calls)| calls.len() > 1)?;
    let part = |(what, ranks)| format!("{} in {what}", Ranks::from_iter::<Vec<_>>(ranks).named());
    let parts = Vec::from_iter(calls.into_iter().take(MOST_HINTS).map(part));
    Some(format!("the collective calls on {on} differ: {}", parts.join(", ")))
}

fn held_locks(answers: &Answers) -> impl Iterator<Item = String> {
    let mut told = BTreeSet::new();
    portraits(answers).filter_map(move |(_, portrait)| {
        let wait = first_wait(portrait)?;
        let Awaited::Lock { target } = wait.awaited else { return None };
        told.insert((wait.on.id, target.rank)).then_some(())?;
        let holders = Some(Ranks::from_iter(holders(answers, wait))).filter(|it| !it.is_empty())?;
        Some(format!("the lock of {target} on {} is held by {}", wait.on, holders.named()))
    })
}

/// Why there is no proof.
pub(super) fn doubt(answers: &Answers) -> String {
    let of = |(rank, portrait): (u32, &Portrait)| {
        Some(match portrait.testimony.as_ref()?.blockage.doubt? {
            Doubt::Threads => format!("another thread of rank {rank} could still call MPI"),
            Doubt::Debugger => format!("rank {rank} is in a debugger"),
            Doubt::Death => format!("rank {rank} would go on after another's death"),
            Doubt::Generalized => format!("rank {rank} has a generalized request"),
        })
    };
    let otherwise = "a rank that still runs could revoke the communicator";
    portraits(answers).find_map(of).unwrap_or_else(|| otherwise.into())
}

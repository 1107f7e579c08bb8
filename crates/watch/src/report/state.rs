//! A rank's state in words, and ranks that are in the same state.

use std::collections::BTreeMap;

use super::Answers;
use crate::{Absence, Activity, Answer, Awaited, Peer, Portrait, Ranks, Venue, Wait, Waiter};

type Naming = fn(&Venue, Peer) -> String;

fn by_number(_: &Venue, peer: Peer) -> String {
    peer.to_string()
}

/// From the rank `r` that names it, the short way round.
fn by_distance(on: &Venue, peer: Peer) -> String {
    let size = i64::from(on.size.max(1));
    match (i64::from(peer.rank) - i64::from(on.rank)).rem_euclid(size) {
        0 => "itself".into(),
        ahead if 2 * ahead <= size => format!("rank r+{ahead}"),
        ahead => format!("rank r-{}", size - ahead),
    }
}

fn wait(Wait { on, awaited }: &Wait, caller: &str, naming: Naming) -> String {
    let name = |peer| naming(on, peer);
    match awaited {
        Awaited::Receive { source, tag } => {
            let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
            format!("a message from {} with {tag} on {on}", source.map_or("any rank".into(), name))
        }
        Awaited::Send { dest, tag, bytes, .. } => {
            format!("{} to receive {bytes} bytes with tag {tag} on {on}", name(*dest))
        }
        Awaited::Collective { place, call, .. } if call == caller => format!("{place} on {on}"),
        Awaited::Collective { place, call, .. } => format!("{place} on {on}, which is {call}"),
        Awaited::Parting => "the other ranks".into(),
        Awaited::Agreement => format!("all members of {on}"),
        Awaited::Lock { target } => format!("the lock of {} on {on}", name(*target)),
        Awaited::Call { name: call, peer } => format!("{call} by {} on {on}", name(*peer)),
        Awaited::Word { peer } => format!("{} on {on}", peer.map_or("any rank".into(), name)),
        Awaited::Own(what) => what.clone(),
    }
}

fn waiter(waiter: &Waiter, naming: Naming) -> String {
    let call = if waiter.call.is_empty() { "a call" } else { &waiter.call };
    let mut waits = Vec::from_iter(waiter.waits.iter().map(|it| wait(it, call, naming)));
    waits.extend((waiter.more > 0).then(|| format!("{} more", waiter.more)));
    match &waits[..] {
        [] => format!("{call} waits"),
        _ => format!("{call} waits for {}", waits.join(", and ")),
    }
}

fn describe(answer: &Answer, naming: Naming) -> String {
    let Portrait { activity, call, waiters, .. } = match answer {
        Ok(portrait) => &**portrait,
        Err(Absence::BeforeInit) => return "has not called MPI_Init".into(),
        Err(Absence::InInit) => return "in MPI_Init".into(),
        Err(Absence::AfterFinalize) => return "past MPI_Finalize".into(),
        Err(Absence::Ended) => return "has ended".into(),
        Err(Absence::NoThread) => return "cannot answer, with MUSTER_BACKGROUND_DELAY=0".into(),
        Err(Absence::Silent) => return "does not answer: stopped, or in a debugger".into(),
    };
    match activity {
        Activity::Waiting => {
            Vec::from_iter(waiters.iter().map(|it| waiter(it, naming))).join("; another thread's ")
        }
        Activity::Working => format!("busy in {call}"),
        _ if call.is_empty() => "running".into(),
        Activity::Running => format!("running, and calling {call}"),
        Activity::Computing => format!("outside MPI since {call}"),
    }
}

/// What a rank is doing, in a few words.
pub fn doing(answer: &Answer) -> String {
    describe(answer, by_number)
}

/// Where in the program it waits.
pub fn place(answer: &Answer) -> Option<String> {
    let stack = &answer.as_ref().ok()?.waiters.first()?.stack;
    let frames = Vec::from_iter(stack.iter().map(ToString::to_string));
    (!frames.is_empty()).then(|| frames.join(", from "))
}

pub(super) struct Group {
    pub ranks: Ranks,
    pub doing: String,
    pub place: Option<String>,
}

/// Groups ranks by their state and by `detail`, in the order of their first ranks. Peers are named
/// by their distance where that makes the larger group, as in a ring.
pub(super) fn fold<D: Ord>(answers: &Answers, detail: fn(&Portrait) -> D) -> Vec<Group> {
    let texts = |answer| [by_number as Naming, by_distance].map(|naming| describe(answer, naming));
    let texts = Vec::from_iter(answers.values().map(texts));
    let mut counts = BTreeMap::<_, usize>::new();
    for (naming, text) in texts.iter().flat_map(|both| both.iter().enumerate()) {
        *counts.entry((naming, text)).or_default() += 1;
    }
    let mut groups = BTreeMap::<_, Vec<u32>>::new();
    for ((&rank, answer), [numbered, relative]) in answers.iter().zip(&texts) {
        let is_relative = counts[&(1, relative)] > counts[&(0, numbered)].max(4);
        let text = if is_relative { relative } else { numbered };
        let key = (text, place(answer), answer.as_deref().ok().map(detail));
        groups.entry(key).or_default().push(rank);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, ranks)| ranks[0]);
    let group = |((doing, place, _), ranks): ((&String, _, _), Vec<u32>)| Group {
        ranks: ranks.into_iter().collect(),
        doing: doing.clone(),
        place,
    };
    groups.into_iter().map(group).collect()
}

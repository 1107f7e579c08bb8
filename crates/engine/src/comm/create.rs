//! Making communicators.
//!
//! Every member draws a fresh ticket and the smallest becomes the context id. It travels in the
//! exchange that the call needs anyway, and a message that outruns its communicator waits in the
//! unexpected queue, so there is no negotiation and no closing barrier. Disjoint communicators of
//! one call share an id: no process is in two of them.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::Comm;
use crate::coll::{Call, Exchange, Signature};
use crate::fault::Fragility;
use crate::p2p::Class;
use crate::{Bridge, Engine, Group, RequestId, Result, Status};

/// A rank's arguments to a split. With no colour it joins nothing.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub color: Option<u32>,
    pub key: i32,
}

const DUP: Signature = Signature::of(Call::Dup);
const CREATE: Signature = Signature::of(Call::Create);
const NO_COLOR: u32 = u32::MAX;

impl Split {
    /// The colour, then the key in a form that sorts as a signed number does.
    fn encode(self) -> u64 {
        u64::from(self.color.unwrap_or(NO_COLOR)) << 32 | u64::from(self.key as u32 ^ (1 << 31))
    }
}

/// The members of `group` with this colour, by key and then by rank. `entries` holds each one's
/// encoded [`Split`] and its ticket.
fn members(group: &Group, entries: &[u64], color: u32) -> Group {
    let mut chosen: Vec<_> = (entries.iter().step_by(2).zip(0..))
        .filter(|&(split, _)| split >> 32 == u64::from(color))
        .collect();
    chosen.sort_unstable();
    Group::of(chosen.into_iter().map(|(_, rank)| group.process(rank)))
}

/// A tag that every process computes alike from the same value.
pub(super) fn tag_of(value: impl Hash) -> i32 {
    (FxBuildHasher.hash_one(value) >> 33) as i32
}

/// The smallest ticket in both groups.
async fn smallest_ticket(x: &mut Exchange<'_>, ticket: u64) -> Result<u64> {
    let local = x.smallest_word(ticket).await?;
    if x.remote.is_none() {
        return Ok(local);
    }
    Ok(local.min(x.swap_words(&[local], 1).await?[0]))
}

impl Engine {
    /// The communicator, unless this process is not in it or a group is empty.
    pub(crate) fn enter(
        &self,
        context: u64,
        local: Group,
        remote: Option<Group>,
    ) -> Option<Arc<Comm>> {
        let rank = local.rank_of(self.config.process)?;
        let usable = remote.as_ref().is_none_or(|remote| remote.size() > 0);
        usable.then(|| self.with(|state| state.add_comm(context, rank, local, remote)))
    }

    fn copy_of(&self, comm: &Comm, context: u64) -> Arc<Comm> {
        let copy = self.with(|state| {
            state.add_comm(context, comm.rank, comm.local.clone(), comm.remote.clone())
        });
        if let Some(levels) = comm.levels.get() {
            copy.levels.get_or_init(|| levels.clone());
        }
        copy
    }

    pub async fn dup(&self, comm: &Comm) -> Result<Arc<Comm>> {
        let own = self.ticket();
        let context = smallest_ticket(&mut Exchange::next(self, comm, DUP), own.number).await?;
        Ok(self.copy_of(comm, context))
    }

    /// Gathers every rank's words, and in the same exchange duplicates the intracommunicator for
    /// one operation. Any member's death fails every message on the duplicate.
    pub async fn begin_operation(
        &self,
        comm: &Comm,
        words: &[u64],
    ) -> Result<(Vec<u64>, Arc<Comm>)> {
        let own = self.ticket();
        let all = self.gather_words(comm, &[&[own.number], words].concat()).await?;
        let ranks = || all.chunks(1 + words.len());
        let copy = self.copy_of(comm, ranks().map(|rank| rank[0]).fold(u64::MAX, u64::min));
        *copy.label.lock() = comm.label.lock().clone();
        self.with(|state| state.comms[copy.slot].fragility = Fragility::Messages);
        Ok((ranks().flat_map(|rank| &rank[1..]).copied().collect(), copy))
    }

    /// The duplicate [is ready](Comm::is_ready) once the request has completed.
    pub fn idup(self: &Arc<Self>, comm: &Arc<Comm>) -> Result<(Arc<Comm>, RequestId)> {
        let (copy, tag) = (self.copy_of(comm, 0), comm.next_tag(Class::Nonblocking));
        let (engine, parent, child) = (Arc::clone(self), Arc::clone(comm), Arc::clone(&copy));
        let started = self.spawn(comm, async move {
            let mut x = Exchange::new(&engine, &parent, Class::Nonblocking, tag, DUP);
            let own = engine.ticket();
            let context = smallest_ticket(&mut x, own.number).await?;
            engine.with(|state| state.set_context(&child, context));
            Ok(Status::EMPTY)
        });
        match started {
            Ok(id) => Ok((copy, id)),
            Err(error) => {
                self.free(copy);
                Err(error)
            }
        }
    }

    pub async fn split(&self, comm: &Comm, split: Split) -> Result<Option<Arc<Comm>>> {
        let (mut x, own) = (Exchange::next(self, comm, Signature::of(Call::Split)), self.ticket());
        let local = x.gather_words(&[split.encode(), own.number]).await?;
        let remote = match &comm.remote {
            Some(group) => x.swap_words(&local, 2 * group.size()).await?,
            None => Vec::new(),
        };
        let context =
            local.iter().chain(&remote).skip(1).step_by(2).copied().fold(u64::MAX, u64::min);
        Ok(split.color.and_then(|color| {
            let remote = comm.remote.as_ref().map(|group| members(group, &remote, color));
            self.enter(context, members(&comm.local, &local, color), remote)
        }))
    }

    /// `MPI_Comm_create`. `group` is a subset of the local group.
    pub async fn create(&self, comm: &Comm, group: &Group) -> Result<Option<Arc<Comm>>> {
        if comm.remote.is_some() {
            let rank = group.rank_of(self.config.process);
            return self
                .split(comm, Split { color: rank.map(|_| 0), key: rank.unwrap_or(0) as i32 })
                .await;
        }
        let own = self.ticket();
        let context = Exchange::next(self, comm, CREATE).smallest_word(own.number).await?;
        Ok(self.enter(context, group.clone(), None))
    }

    /// `MPI_Comm_create_group`, which only the members of `group` take part in. The deaths of
    /// others do not concern it.
    pub async fn create_group(
        &self,
        comm: &Comm,
        group: &Group,
        tag: i32,
    ) -> Result<Option<Arc<Comm>>> {
        let Some(rank) = group.rank_of(self.config.process) else { return Ok(None) };
        // What a failed call has left must not pass for part of one with another group.
        let members =
            self.with(|state| Vec::from_iter(group.processes().map(|it| state.worlds.name(it))));
        let tag = tag ^ tag_of(members);
        self.with(|state| {
            state.comms[comm.slot].subgroups.push((tag, group.clone()));
            if state.troubled {
                state.discard_unwanted(comm.context());
            }
        });
        let mut x = Exchange::new(self, comm, Class::Subgroup, tag, CREATE).among(group, rank);
        let own = self.ticket();
        let context = x.smallest_word(own.number).await?;
        self.with(|state| state.comms[comm.slot].subgroups.retain(|(other, _)| *other != tag));
        Ok(self.enter(context, group.clone(), None))
    }

    /// `MPI_Intercomm_create`. Only the leader gives `bridge`: the communicator that holds both
    /// leaders, and the other's rank there.
    pub async fn intercomm_create(
        &self,
        comm: &Comm,
        leader: usize,
        bridge: Option<(&Comm, usize)>,
        tag: i32,
    ) -> Result<Arc<Comm>> {
        let bridge = bridge.map(|(comm, other)| Bridge::Comm {
            comm,
            other: comm.peers().process(other),
            tag,
        });
        self.meet(comm, leader, bridge).await
    }

    /// `MPI_Intercomm_merge`.
    pub async fn merge(&self, comm: &Comm, high: bool) -> Result<Arc<Comm>> {
        let (mut x, own) = (Exchange::next(self, comm, Signature::of(Call::Merge)), self.ticket());
        let ticket = x.smallest_word(own.number).await?;
        // Each group takes its leader's word for `high`, so that all agree even if a caller errs.
        let (high, leader) =
            (x.share_words(0, &[high.into()], 1).await?[0], self.name_of(comm.local.process(0)));
        let ours = [high, leader.world, leader.rank.into(), ticket];
        let theirs = x.swap_words(&ours, ours.len()).await?;
        let (group, rank) = if ours[..] < theirs[..] {
            (comm.local.union(comm.peers()), comm.rank)
        } else {
            (comm.peers().union(&comm.local), comm.peers().size() + comm.rank)
        };
        Ok(self.with(|state| state.add_comm(ticket.min(theirs[3]), rank, group, None)))
    }
}

//! Collectives that work within each host first, and then between one leader of each.

use super::{Exchange, Reduction, allgather, bcast, gather, reduce};
use crate::{Blocks, Buffer, Comm, Engine, Group, Process, Result};

/// How a communicator's group lies on hosts, if that is on several and some share one.
#[derive(Clone, Debug)]
pub(crate) struct Levels {
    /// The members on this host. The first is its leader.
    local: Group,
    local_rank: usize,
    /// Only at a leader, with its own rank there.
    leaders: Option<(Group, usize)>,
    /// Each host has consecutive ranks, so both steps keep rank order.
    pub(super) in_blocks: bool,
}

impl Levels {
    #[cold]
    pub(crate) fn of(engine: &Engine, comm: &Comm) -> Option<Self> {
        let (me, own_host) = (engine.config.process, engine.host());
        let (mut local, mut leaders, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        let (mut previous, mut in_blocks) = (None, true);
        engine.with(|state| {
            for process in comm.group().processes() {
                let host = state.transport.host(process);
                local.extend((host == own_host).then_some(process));
                if previous.replace(host) != Some(host) {
                    seen.resize(seen.len().max(host as usize + 1), false);
                    let is_first = !std::mem::replace(&mut seen[host as usize], true);
                    leaders.extend(is_first.then_some(process));
                    in_blocks &= is_first;
                }
            }
        });
        let place = |members: &[Process]| members.iter().position(|&process| process == me);
        (2..comm.size()).contains(&leaders.len()).then(|| Self {
            local_rank: place(&local).expect("a process is on its own host"),
            local: Group::of(local),
            leaders: place(&leaders).map(|rank| (Group::of(leaders), rank)),
            in_blocks,
        })
    }

    /// Narrows the exchange to this host.
    fn within<'a, 'x>(&'a self, x: &'x mut Exchange<'a>) -> Narrowed<'a, 'x> {
        Narrowed::new(x, &self.local, self.local_rank)
    }

    /// Narrows the exchange to the leaders, if this process is one.
    fn between<'a, 'x>(&'a self, x: &'x mut Exchange<'a>) -> Option<Narrowed<'a, 'x>> {
        self.leaders.as_ref().map(|(leaders, rank)| Narrowed::new(x, leaders, *rank))
    }
}

/// An exchange among some of its members, until this is dropped.
struct Narrowed<'a, 'x> {
    x: &'x mut Exchange<'a>,
    whole: (&'a Group, usize),
}

impl<'a, 'x> Narrowed<'a, 'x> {
    fn new(x: &'x mut Exchange<'a>, group: &'a Group, rank: usize) -> Self {
        Self { whole: x.replace_group(group, rank), x }
    }

    /// Among the leaders, the rank of the one on the host of `process`.
    fn leader_of(&self, process: Process) -> usize {
        let found = self.x.engine.with(|state| {
            let host = state.transport.host(process);
            (0..self.x.size).find(|&rank| state.transport.host(self.x.member(rank)) == host)
        });
        found.expect("every member's host has a leader")
    }
}

impl Drop for Narrowed<'_, '_> {
    fn drop(&mut self) {
        self.x.replace_group(self.whole.0, self.whole.1);
    }
}

pub(super) async fn barrier<'a>(x: &mut Exchange<'a>, levels: &'a Levels) -> Result<()> {
    bcast::fan_in(levels.within(x).x).await;
    if let Some(leaders) = levels.between(x) {
        bcast::barrier(leaders.x).await?;
    }
    bcast::bcast(levels.within(x).x, &Buffer::empty(), 0).await
}

pub(super) async fn bcast<'a>(
    x: &mut Exchange<'a>,
    levels: &'a Levels,
    buffer: &Buffer,
    root: usize,
) -> Result<()> {
    let root = x.member(root);
    let local_root = levels.local.rank_of(root);
    // The other hosts wait the longest, so a root that is a leader serves them first.
    if let Some(root @ 1..) = local_root {
        bcast::bcast(levels.within(x).x, buffer, root).await?;
    }
    if let Some(leaders) = levels.between(x) {
        let root = leaders.leader_of(root);
        bcast::bcast(leaders.x, buffer, root).await?;
    }
    if local_root.unwrap_or(0) == 0 {
        bcast::bcast(levels.within(x).x, buffer, 0).await?;
    }
    Ok(())
}

pub(super) async fn allreduce<'a>(
    x: &mut Exchange<'a>,
    levels: &'a Levels,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
) -> Result<()> {
    reduce::reduce(levels.within(x).x, send, recv, op, 0).await?;
    if let Some(leaders) = levels.between(x) {
        reduce::allreduce(leaders.x, recv, recv, op).await?;
    }
    bcast::bcast(levels.within(x).x, recv, 0).await
}

pub(super) async fn reduce<'a>(
    x: &mut Exchange<'a>,
    levels: &'a Levels,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
    root: usize,
) -> Result<()> {
    let root = x.member(root);
    let local_root = levels.local.rank_of(root);
    let sum = match (levels.local_rank, local_root) {
        (0, Some(0)) => recv.clone(),
        (0, _) => x.scratch.like(send, send.count())?,
        _ => Buffer::empty(),
    };
    reduce::reduce(levels.within(x).x, send, &sum, op, 0).await?;
    if let Some(leaders) = levels.between(x) {
        let root = leaders.leader_of(root);
        reduce::reduce(leaders.x, &sum, &sum, op, root).await?;
    }
    match (levels.local_rank, local_root) {
        (0, Some(root @ 1..)) => levels.within(x).x.send(root, &sum).await,
        (rank @ 1.., Some(root)) if rank == root => levels.within(x).x.recv(0, recv).await,
        _ => {}
    }
    Ok(())
}

/// For hosts [in blocks](Levels::in_blocks). This rank's `each` items are in their place in `all`.
pub(super) async fn allgather<'a>(
    x: &mut Exchange<'a>,
    levels: &'a Levels,
    all: &Buffer,
    each: usize,
) -> Result<()> {
    let (whole, rank) = (x.group, x.rank);
    let of_ranks = |first: usize, end: usize| all.items(first * each..end * each);
    let first = rank - levels.local_rank;
    let ours = Blocks::Equal { all: of_ranks(first, first + levels.local.size()), each };
    let own = (levels.local_rank > 0).then(|| of_ranks(rank, rank + 1));
    gather::gather(levels.within(x).x, own.as_ref(), Some(&ours), 0, true).await?;
    if let Some(leaders) = levels.between(x) {
        let firsts = leaders.x.group.processes().filter_map(|leader| whole.rank_of(leader));
        let cuts = Vec::from_iter(firsts.chain([whole.size()]));
        let blocks = cuts.windows(2).map(|cut| of_ranks(cut[0], cut[1])).collect();
        allgather::allgather(leaders.x, None, &Blocks::Varying(blocks)).await?;
    }
    bcast::bcast(levels.within(x).x, all, 0).await
}

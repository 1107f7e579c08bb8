//! Reduce, allreduce and reduce-scatter.
//!
//! Operands are combined in an order that depends only on ranks, never on arrival. Where two ranks
//! compute the same value, both put the lower ranks' operand on the left, so they get the same bits.

use std::ops::Range;

use super::bcast::{Tree, distances};
use super::cost::{Algorithm, Pattern};
use super::{Exchange, Levels, Reduction, gather, hosts, star};
use crate::{Blocks, Buffer, Result};

/// Large operands are received and combined in pieces of this size, which stay in the cache.
pub(super) const SEGMENT: usize = 256 << 10;
/// Over TCP each piece costs round trips and wake-ups, which outweigh the cache.
const STREAM_SEGMENT: usize = 2 << 20;

/// The largest power of two of the ranks. Of the first pairs of ranks, the even one hands its
/// operand to the odd one and sits out, so that the members of the cube are still in rank order.
#[derive(Clone, Copy)]
pub(super) struct Cube {
    pub size: usize,
    pub pairs: usize,
}

impl Cube {
    pub fn new(ranks: usize) -> Self {
        let size = 1 << ranks.ilog2();
        Self { size, pairs: ranks - size }
    }

    fn is_paired(self, rank: usize) -> bool {
        rank < 2 * self.pairs
    }

    fn corner(self, rank: usize) -> Option<usize> {
        if self.is_paired(rank) {
            (rank % 2 == 1).then_some(rank / 2)
        } else {
            Some(rank - self.pairs)
        }
    }

    pub fn rank(self, corner: usize) -> usize {
        if corner < self.pairs { 2 * corner + 1 } else { corner + self.pairs }
    }

    /// The items that a corner is left with after halving up to, but not at, `distance`.
    fn share(corner: usize, distance: usize, count: usize) -> Range<usize> {
        distances(distance).fold(0..count, |range, bit| {
            let middle = range.start + range.len() / 2;
            if corner & bit == 0 { range.start..middle } else { middle..range.end }
        })
    }
}

/// A partial result, which is the input itself until something has been combined with it.
struct Partial<'a> {
    value: &'a Buffer,
    out: &'a Buffer,
    op: &'a Reduction,
    /// Room for one segment of a partner's operand.
    spare: Option<Buffer>,
    /// The partner with which it trades each segment of the result too, while that is in the cache.
    echo: Option<usize>,
}

impl<'a> Partial<'a> {
    fn new(input: &'a Buffer, out: &'a Buffer, op: &'a Reduction) -> Self {
        Self { value: input, out, op, spare: None, echo: None }
    }

    /// Sends the items `give` to `partner`, and combines its items `keep` with this rank's. A
    /// direction that is `None` has no message.
    async fn trade(
        &mut self,
        x: &mut Exchange<'_>,
        partner: usize,
        give: Option<Range<usize>>,
        keep: Option<Range<usize>>,
    ) -> Result<()> {
        let peer = x.member(partner);
        let items = match self.out.size() {
            0..=SEGMENT => self.out.count().max(1),
            _ => {
                let is_stream = x.engine.with(|state| state.transport.is_stream(peer));
                let bytes = if is_stream { STREAM_SEGMENT } else { SEGMENT };
                bytes.div_ceil(self.out.datatype().size()).min(self.out.count())
            }
        };
        let len = |range: &Option<Range<usize>>| range.as_ref().map_or(0, Range::len);
        let (mut done, longest) = (0, len(&give).max(len(&keep)));
        loop {
            let segment = |all: &Range<usize>| {
                all.end.min(all.start + done)..all.end.min(all.start + done + items)
            };
            if let Some(give) = &give {
                x.post_send(peer, &self.value.items(segment(give)));
            }
            if let Some(keep) = keep.as_ref().map(segment) {
                let (mine, out) = (self.value.items(keep.clone()), self.out.items(keep));
                // While `out` holds nothing yet, the operand can land there. A user's function
                // cannot then take the input as its right operand, since it writes that.
                let lands_in_out = !self.value.is(self.out)
                    && (partner > x.rank || matches!(self.op, Reduction::Predefined(_)));
                let theirs = match &self.spare {
                    _ if lands_in_out => out.clone(),
                    Some(spare) if spare.count() >= items => spare.items(0..out.count()),
                    _ => self.spare.insert(x.scratch.like(self.out, items)?).items(0..out.count()),
                };
                x.recv(partner, &theirs).await;
                let (left, right) =
                    if partner < x.rank { (&theirs, &mine) } else { (&mine, &theirs) };
                x.combine(self.op, left, right, &out);
            }
            x.wait().await;
            if let Some((give, keep)) = give.as_ref().zip(keep.as_ref())
                && self.echo == Some(partner)
            {
                let (result, theirs) =
                    (self.out.items(segment(keep)), self.out.items(segment(give)));
                x.sendrecv(partner, &result, partner, &theirs).await;
            }
            done += items;
            if done >= longest {
                break;
            }
        }
        if keep.is_some() {
            self.value = self.out;
        }
        Ok(())
    }

    fn all(&self) -> Option<Range<usize>> {
        Some(0..self.out.count())
    }

    /// Reduces within the cube: all of the items at every corner, or with `halve` a share at each.
    /// Returns this rank's corner.
    async fn through_cube(
        &mut self,
        x: &mut Exchange<'_>,
        cube: Cube,
        halve: bool,
    ) -> Result<Option<usize>> {
        let Some(corner) = cube.corner(x.rank) else {
            self.trade(x, x.rank + 1, self.all(), None).await?;
            return Ok(None);
        };
        if cube.is_paired(x.rank) {
            self.trade(x, x.rank - 1, None, self.all()).await?;
        }
        let count = self.out.count();
        for distance in distances(cube.size) {
            let part = |corner| {
                Some(if halve { Cube::share(corner, 2 * distance, count) } else { 0..count })
            };
            self.trade(x, cube.rank(corner ^ distance), part(corner ^ distance), part(corner))
                .await?;
        }
        self.settle();
        Ok(Some(corner))
    }

    /// Puts the result in `out`, if nothing has yet.
    fn settle(&self) {
        if !self.value.is(self.out) {
            self.out.copy_from(self.value);
        }
    }
}

/// How an allreduce goes.
pub(super) enum Plan<'a> {
    Hosts(&'a Levels),
    Star,
    Shares,
    Doubling,
    Halving,
}

impl<'a> Plan<'a> {
    #[inline(always)]
    pub fn of(x: &Exchange<'a>, recv: &Buffer, op: &Reduction) -> Self {
        match x.levels().filter(|levels| levels.in_blocks || op.commutes()) {
            Some(levels) => Self::Hosts(levels),
            None if x.favours_star(recv.size()) => Self::Star,
            None if x.favours_shares(recv) => Self::Shares,
            None => match x.choose(Pattern::Allreduce, recv.size()) {
                Algorithm::Halving => Self::Halving,
                _ => Self::Doubling,
            },
        }
    }
}

pub(super) async fn allreduce(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
) -> Result<()> {
    match Plan::of(x, recv, op) {
        Plan::Hosts(levels) => Box::pin(hosts::allreduce(x, levels, send, recv, op)).await,
        Plan::Star => Box::pin(star::allreduce(x, send, recv, op)).await,
        Plan::Shares => Box::pin(star::allreduce_in_shares(x, send, recv, op)).await,
        plan => Box::pin(cube_allreduce(x, send, recv, op, matches!(plan, Plan::Halving))).await,
    }
}

async fn cube_allreduce(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
    halve: bool,
) -> Result<()> {
    let cube = Cube::new(x.size);
    // The last step of halving is the first of doubling.
    let last = cube.size / 2;
    let echo = cube.corner(x.rank).filter(|_| halve).map(|corner| cube.rank(corner ^ last));
    let Some(corner) =
        Partial { echo, ..Partial::new(send, recv, op) }.through_cube(x, cube, halve).await?
    else {
        x.recv(x.rank + 1, recv).await;
        return Ok(());
    };
    for distance in distances(if halve { last } else { 1 }).rev() {
        let share = |corner| recv.items(Cube::share(corner, 2 * distance, recv.count()));
        let partner = cube.rank(corner ^ distance);
        x.sendrecv(partner, &share(corner), partner, &share(corner ^ distance)).await;
    }
    if cube.is_paired(x.rank) {
        x.send(x.rank - 1, recv).await;
    }
    Ok(())
}

/// `recv` counts only at the root.
pub(super) async fn reduce(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
    root: usize,
) -> Result<()> {
    if let Some(levels) = x.levels().filter(|levels| levels.in_blocks || op.commutes()) {
        return Box::pin(hosts::reduce(x, levels, send, recv, op, root)).await;
    }
    if x.choose(Pattern::Reduce, send.size()) == Algorithm::Halving {
        return Box::pin(halve_and_gather(x, send, recv, op, root)).await;
    }
    // Only a tree that is rooted at rank 0 combines in rank order.
    let top = if op.commutes() { root } else { 0 };
    let tree = Tree::new(x, top);
    let out = match x.rank == root {
        true => recv.clone(),
        false if tree.span == 1 => send.clone(),
        false => x.scratch.like(send, send.count())?,
    };
    let mut partial = Partial::new(send, &out, op);
    for child in tree.children() {
        partial.trade(x, x.ahead(child.start), None, partial.all()).await?;
    }
    match tree.parent(x) {
        Some(parent) => partial.trade(x, parent, partial.all(), None).await?,
        None => partial.settle(),
    }
    if top != root && x.rank == top {
        x.send(root, &out).await;
    } else if top != root && x.rank == root {
        x.recv(top, recv).await;
    }
    Ok(())
}

async fn halve_and_gather(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
    root: usize,
) -> Result<()> {
    let cube = Cube::new(x.size);
    let out = if x.rank == root { recv.clone() } else { x.scratch.like(send, send.count())? };
    let share = |corner| out.items(Cube::share(corner, cube.size, out.count()));
    let own = Partial::new(send, &out, op).through_cube(x, cube, true).await?;
    if x.rank == root {
        for corner in (0..cube.size).filter(|&corner| Some(corner) != own) {
            x.post_recv(x.member(cube.rank(corner)), &share(corner));
        }
        x.wait().await;
    } else if let Some(corner) = own {
        x.send(root, &share(corner)).await;
    }
    Ok(())
}

/// Consecutive blocks of `all` with these counts.
pub(super) fn cut(all: &Buffer, counts: &[usize]) -> Blocks {
    let mut end = 0;
    let block = |&count: &usize| {
        end += count;
        all.items(end - count..end)
    };
    Blocks::Varying(counts.iter().map(block).collect())
}

/// Reduces at rank 0 of the group into working memory. Other ranks get an empty buffer.
pub(super) async fn at_leader(
    x: &mut Exchange<'_>,
    send: &Buffer,
    op: &Reduction,
) -> Result<Buffer> {
    let result = if x.rank == 0 { x.scratch.like(send, send.count())? } else { Buffer::empty() };
    reduce(x, send, &result, op, 0).await?;
    Ok(result)
}

pub(super) async fn reduce_scatter(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    counts: &[usize],
    op: &Reduction,
) -> Result<()> {
    if !op.commutes() || x.choose(Pattern::ReduceScatter, send.size() / x.size) == Algorithm::Tree {
        let result = Box::pin(at_leader(x, send, op)).await?;
        let blocks = (x.rank == 0).then(|| cut(&result, counts));
        return Box::pin(gather::scatter(x, blocks.as_ref(), Some(recv), 0, false)).await;
    }
    let blocks = cut(send, counts);
    // In place, `recv` holds blocks that have yet to be sent.
    let out = if recv.is(send) { x.scratch.like(recv, recv.count())? } else { recv.clone() };
    let spare = x.scratch.like(recv, if x.size > 2 { recv.count() } else { 0 })?;
    let mut sum = blocks.get(x.rank);
    for step in 1..x.size {
        let theirs = if step == 1 { &out } else { &spare };
        x.sendrecv(x.ahead(step), &blocks.get(x.ahead(step)), x.behind(step), theirs).await;
        x.combine(op, if step == 1 { &sum } else { &spare }, &out, &out);
        sum = out.clone();
    }
    if !sum.is(recv) {
        recv.copy_from(&sum);
    }
    Ok(())
}

//! Barrier and broadcast, and the binomial tree that other collectives share.

use std::ops::Range;

use super::cost::{Algorithm, Pattern};
use super::{Exchange, Levels, allgather, hosts, star};
use crate::{Buffer, Result};

/// 1, 2, 4 and so on, below `limit`.
pub(super) fn distances(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

/// A rank's place in a binomial tree. Places count from the root, and a subtree is a run of them.
pub(super) struct Tree {
    pub place: usize,
    /// The places in this rank's subtree.
    pub span: usize,
}

impl Tree {
    pub fn new(x: &Exchange<'_>, root: usize) -> Self {
        let place = x.behind(root);
        let reach = if place == 0 { x.size } else { 1 << place.trailing_zeros() };
        Self { place, span: reach.min(x.size - place) }
    }

    pub fn parent(&self, x: &Exchange<'_>) -> Option<usize> {
        (self.place > 0).then(|| x.behind(1 << self.place.trailing_zeros()))
    }

    /// Each child's subtree as distances from this rank, the nearest and smallest first.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<> {
        let span = self.span;
        distances(span).map(move |distance| distance..span.min(2 * distance))
    }
}

/// Dissemination: after each round a rank has heard, at some remove, from twice as many.
pub(super) async fn barrier(x: &mut Exchange<'_>) -> Result<()> {
    if let Some(levels) = x.levels() {
        return Box::pin(hosts::barrier(x, levels)).await;
    }
    if x.favours_star(0) {
        Box::pin(star::barrier(x)).await;
        return Ok(());
    }
    let nothing = Buffer::empty();
    for distance in distances(x.size) {
        x.sendrecv(x.ahead(distance), &nothing, x.behind(distance), &nothing).await;
    }
    Ok(())
}

/// Ends at rank 0 once all have come.
pub(super) async fn fan_in(x: &mut Exchange<'_>) {
    let (tree, nothing) = (Tree::new(x, 0), Buffer::empty());
    for child in tree.children() {
        x.recv(x.ahead(child.start), &nothing).await;
    }
    if let Some(parent) = tree.parent(x) {
        x.send(parent, &nothing).await;
    }
}

pub(super) enum Route<'a> {
    Hosts(&'a Levels),
    Star,
    Halving,
    Tree,
}

impl<'a> Route<'a> {
    #[inline]
    pub fn of(x: &Exchange<'a>, buffer: &Buffer) -> Self {
        match x.levels() {
            Some(levels) => Self::Hosts(levels),
            _ if x.favours_star(0) && x.size <= star::BCAST_RANKS => Self::Star,
            _ if x.choose(Pattern::Bcast, buffer.size()) == Algorithm::Halving => Self::Halving,
            _ => Self::Tree,
        }
    }
}

pub(super) async fn bcast(x: &mut Exchange<'_>, buffer: &Buffer, root: usize) -> Result<()> {
    match Route::of(x, buffer) {
        Route::Hosts(levels) => return Box::pin(hosts::bcast(x, levels, buffer, root)).await,
        Route::Star => {
            star::bcast(x, buffer, root).await;
            return Ok(());
        }
        Route::Halving => return Box::pin(scatter_allgather(x, buffer, root)).await,
        Route::Tree => {}
    }
    let tree = Tree::new(x, root);
    if let Some(parent) = tree.parent(x) {
        x.recv(parent, buffer).await;
    }
    for child in tree.children().rev() {
        if tree.span == 2 {
            x.send(x.ahead(child.start), buffer).await;
        } else {
            x.post_send(x.member(x.ahead(child.start)), buffer);
        }
    }
    x.wait().await;
    Ok(())
}

/// Cuts by bytes, since ranks may describe the same data with different types.
async fn scatter_allgather(x: &mut Exchange<'_>, buffer: &Buffer, root: usize) -> Result<()> {
    let (tree, size, in_place) = (Tree::new(x, root), x.size, buffer.as_bytes());
    let bytes = match &in_place {
        Some(bytes) => bytes.clone(),
        None if tree.place == 0 => x.scratch.packed(buffer)?,
        None => x.scratch.bytes(buffer.size())?,
    };
    let cut = |place: usize| (place * bytes.count().div_ceil(size)).min(bytes.count());
    let pieces = |places: Range<usize>| bytes.items(cut(places.start)..cut(places.end));
    if let Some(parent) = tree.parent(x) {
        x.recv(parent, &pieces(tree.place..tree.place + tree.span)).await;
    }
    for child in tree.children().rev() {
        let piece = pieces(tree.place + child.start..tree.place + child.end);
        x.post_send(x.member(x.ahead(child.start)), &piece);
    }
    x.wait().await;
    // The root's buffer may be read-only, so the ring has a gap before it.
    let piece = |rank: usize| (rank + size - root) % size;
    allgather::ring(x, |rank| pieces(piece(rank)..piece(rank) + 1), Some(root)).await;
    if in_place.is_none() && tree.place != 0 {
        buffer.copy_from(&bytes);
    }
    Ok(())
}

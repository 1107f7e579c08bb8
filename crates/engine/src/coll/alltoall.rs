//! Alltoall.

use super::Exchange;
use super::bcast::distances;
use super::cost::{Algorithm, Pattern};
use crate::{Blocks, Buffer, Process, Result};

/// The peers that a rank has messages outstanding with at once.
pub(super) const WINDOW: usize = 32;

pub(super) async fn alltoall(
    x: &mut Exchange<'_>,
    send: Option<&Blocks>,
    recv: &Blocks,
) -> Result<()> {
    match (send, recv.equal_size()) {
        (_, Some(size)) if x.choose(Pattern::Alltoall, size) == Algorithm::Doubling => {
            Box::pin(bruck(x, send.unwrap_or(recv), recv, size)).await
        }
        (Some(send), _) => direct(x, send, recv).await,
        (None, _) => Box::pin(swap_in_place(x, recv)).await,
    }
}

/// A block, unless both ends know that it is empty: most are, in a sparse exchange.
fn travelling(blocks: &Blocks, rank: usize) -> Option<Buffer> {
    Some(blocks.get(rank)).filter(|block| block.size() > 0 || blocks.equal_size().is_some())
}

pub(super) fn post_send(x: &mut Exchange<'_>, to: Process, blocks: &Blocks, rank: usize) {
    if let Some(block) = travelling(blocks, rank) {
        x.post_send(to, &block);
    }
}

pub(super) fn post_recv(x: &mut Exchange<'_>, from: Process, blocks: &Blocks, rank: usize) {
    if let Some(block) = travelling(blocks, rank) {
        x.post_recv(from, &block);
    }
}

async fn direct(x: &mut Exchange<'_>, send: &Blocks, recv: &Blocks) -> Result<()> {
    for first in (0..x.size).step_by(WINDOW) {
        let steps = first.max(1)..x.size.min(first + WINDOW);
        steps.clone().for_each(|step| post_send(x, x.member(x.ahead(step)), send, x.ahead(step)));
        steps.for_each(|step| post_recv(x, x.member(x.behind(step)), recv, x.behind(step)));
        if first == 0 {
            x.copy(&send.get(x.rank), &recv.get(x.rank));
        }
        x.wait().await;
    }
    Ok(())
}

/// In each step, the two ranks that add up to the step's number trade. Needs one spare block.
async fn swap_in_place(x: &mut Exchange<'_>, blocks: &Blocks) -> Result<()> {
    let largest = (0..x.size).map(|rank| blocks.get(rank).size()).fold(0, usize::max);
    let spare = x.scratch.bytes(largest)?;
    for step in 0..x.size {
        let partner = (step + x.size - x.rank) % x.size;
        if let Some(block) = travelling(blocks, partner).filter(|_| partner != x.rank) {
            let outgoing = spare.items(0..block.size());
            outgoing.copy_from(&block);
            x.sendrecv(partner, &outgoing, partner, &block).await;
        }
    }
    Ok(())
}

/// The block that must go `step` ranks ahead makes one hop for each bit of `step`.
async fn bruck(x: &mut Exchange<'_>, send: &Blocks, recv: &Blocks, size: usize) -> Result<()> {
    let ranks = x.size;
    let all = x.scratch.bytes(ranks * size)?;
    let (outgoing, incoming) =
        (x.scratch.bytes(ranks / 2 * size)?, x.scratch.bytes(ranks / 2 * size)?);
    let block = |of: &Buffer, index: usize| of.items(index * size..(index + 1) * size);
    (0..ranks).for_each(|step| x.copy(&send.get(x.ahead(step)), &block(&all, step)));
    for distance in distances(ranks) {
        let hopping = (0..ranks).filter(|step| step & distance != 0).enumerate();
        hopping
            .clone()
            .for_each(|(index, step)| block(&outgoing, index).copy_from(&block(&all, step)));
        let bytes = 0..hopping.clone().count() * size;
        let (to, from) = (x.ahead(distance), x.behind(distance));
        x.sendrecv(to, &outgoing.items(bytes.clone()), from, &incoming.items(bytes)).await;
        hopping.for_each(|(index, step)| block(&all, step).copy_from(&block(&incoming, index)));
    }
    (0..ranks).for_each(|step| recv.get(x.behind(step)).copy_from(&block(&all, step)));
    Ok(())
}

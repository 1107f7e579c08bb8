//! Allgather.

use super::bcast::distances;
use super::cost::{Algorithm, Pattern};
use super::{Exchange, hosts};
use crate::{Blocks, Buffer, Result};

pub(super) async fn allgather(
    x: &mut Exchange<'_>,
    send: Option<&Buffer>,
    recv: &Blocks,
) -> Result<()> {
    if let Some(send) = send {
        x.copy(send, &recv.get(x.rank));
    }
    if let (Some(levels), Blocks::Equal { all, each }) = (x.levels(), recv)
        && levels.in_blocks
    {
        return Box::pin(hosts::allgather(x, levels, all, *each)).await;
    }
    if x.choose(Pattern::Allgather, recv.total_size() / x.size) == Algorithm::Doubling {
        return bruck(x, recv).await;
    }
    ring(x, |rank| recv.get(rank), None).await;
    Ok(())
}

/// Passes every rank's block round the group. `complete` has them all already.
pub(super) async fn ring(
    x: &mut Exchange<'_>,
    block: impl Fn(usize) -> Buffer,
    complete: Option<usize>,
) {
    let (next, previous) = (x.ahead(1), x.behind(1));
    for step in 1..x.size {
        if complete != Some(next) {
            x.post_send(x.member(next), &block(x.behind(step - 1)));
        }
        if complete != Some(x.rank) {
            x.post_recv(x.member(previous), &block(x.behind(step)));
        }
        x.wait().await;
    }
}

/// Each rank collects the blocks from its own onwards, twice as many in each round.
async fn bruck(x: &mut Exchange<'_>, recv: &Blocks) -> Result<()> {
    let packed = x.scratch.bytes(recv.total_size())?;
    // The bytes in the first `blocks` blocks from this rank's on.
    let bytes = |x: &Exchange<'_>, blocks: usize| match recv.equal_size() {
        Some(size) => blocks * size,
        None => (0..blocks).map(|step| recv.get(x.ahead(step)).size()).sum(),
    };
    packed.copy_from(&recv.get(x.rank));
    for distance in distances(x.size) {
        let blocks = distance.min(x.size - distance);
        let outgoing = packed.items(0..bytes(x, blocks));
        let incoming = packed.items(bytes(x, distance)..bytes(x, distance + blocks));
        x.sendrecv(x.behind(distance), &outgoing, x.ahead(distance), &incoming).await;
    }
    let mut offset = bytes(x, 1);
    for step in 1..x.size {
        let block = recv.get(x.ahead(step));
        block.copy_from(&packed.items(offset..offset + block.size()));
        offset += block.size();
    }
    Ok(())
}

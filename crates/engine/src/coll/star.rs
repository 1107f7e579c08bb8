//! Collectives through a centre, for ranks that take turns on too few CPUs. Each rank then
//! needs one turn, where an algorithm of log `p` steps gives it a turn for each step.

use super::bcast::distances;
use super::reduce::Cube;
use super::{Exchange, Reduction};
use crate::{Buffer, Result};

/// Among more ranks, the root of a broadcast would do too much of the copying.
pub(super) const BCAST_RANKS: usize = 16;
/// Of an allreduce. It is the default eager limit.
const LARGEST_SHARE: usize = 64 << 10;
/// What all ranks together send in one round, so that it stays in the cache.
const ROUND: usize = 4 << 20;

fn spread(x: &mut Exchange<'_>, result: &Buffer) {
    (1..x.size).for_each(|step| x.post_send(x.member(x.ahead(step)), result));
}

/// Bytes that the others must fetch are put on the board first, where that takes no system call.
pub(super) async fn bcast(x: &mut Exchange<'_>, buffer: &Buffer, root: usize) {
    if x.rank != root {
        return x.recv(root, buffer).await;
    }
    if buffer.size() <= x.engine.config.eager_limit {
        spread(x, buffer);
        return x.wait().await;
    }
    let next = x.member(x.ahead(1));
    x.scratch.board =
        x.engine.with(|state| state.board.take_if(|_| state.transport.is_direct(next)));
    let copy = x.scratch.on_board(buffer);
    spread(x, copy.as_ref().unwrap_or(buffer));
    x.wait().await;
    if let Some(board) = x.scratch.board.take() {
        x.engine.with(|state| state.board = Some(board));
    }
}

pub(super) async fn barrier(x: &mut Exchange<'_>) {
    let nothing = Buffer::empty();
    if x.rank > 0 {
        return x.sendrecv(0, &nothing, 0, &nothing).await;
    }
    x.collect(|_| &nothing);
    x.wait().await;
    spread(x, &nothing);
    x.wait().await;
}

pub(super) async fn allreduce(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
) -> Result<()> {
    if x.rank > 0 {
        // Even in place: the result comes only once the centre has all of the operand.
        x.sendrecv(0, send, 0, recv).await;
        return Ok(());
    }
    let all = collect_operands(x, send, recv)?;
    x.wait().await;
    spread_result(x, op, &all, recv);
    x.wait().await;
    Ok(())
}

/// Those of all ranks, once nothing is pending.
#[inline]
pub(super) fn collect_operands(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
) -> Result<Vec<Buffer>> {
    let all = x.scratch.several_like(recv, recv.count(), x.size)?;
    all[0].copy_from(send);
    x.collect(|rank| &all[rank]);
    Ok(all)
}

#[inline]
pub(super) fn spread_result(x: &mut Exchange<'_>, op: &Reduction, all: &[Buffer], recv: &Buffer) {
    recv.copy_from(combine_all(x, op, all));
    spread(x, recv);
}

/// Each rank is the centre for a share of the items. Shares are small enough to go eagerly and stay
/// in the cache, so a long operand takes several rounds. One item fits a share.
pub(super) async fn allreduce_in_shares(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
) -> Result<()> {
    let (count, ranks) = (recv.count(), x.size);
    let bytes = LARGEST_SHARE.min(ROUND / ranks / ranks);
    let items = (bytes / recv.datatype().size()).min(count.div_ceil(ranks));
    let room = x.scratch.several_like(recv, items, ranks)?;
    for first in (0..count).step_by(items * ranks) {
        let share = |rank| count.min(first + rank * items)..count.min(first + (rank + 1) * items);
        let own = share(x.rank);
        let all = Vec::from_iter(room.iter().map(|it| it.items(0..own.len())));
        for step in 1..ranks {
            x.post_recv(x.member(x.behind(step)), &all[x.behind(step)]);
            x.post_send(x.member(x.ahead(step)), &send.items(share(x.ahead(step))));
        }
        all[x.rank].copy_from(&send.items(own.clone()));
        x.wait().await;
        let result = combine_all(x, op, &all);
        for step in 1..ranks {
            x.post_recv(x.member(x.behind(step)), &recv.items(share(x.behind(step))));
        }
        spread(x, result);
        recv.items(own).copy_from(result);
        x.wait().await;
        // All have heard from all, and so all know. They may not agree on the number of rounds.
        if x.is_spoilt() {
            break;
        }
    }
    Ok(())
}

/// In the order of recursive doubling, so that the number of CPUs changes no bit. Each result takes
/// the place of its right operand.
fn combine_all<'a>(x: &Exchange<'_>, op: &Reduction, all: &'a [Buffer]) -> &'a Buffer {
    let cube = Cube::new(all.len());
    let merge = |left: usize, right: usize| x.combine(op, &all[left], &all[right], &all[right]);
    (0..cube.pairs).for_each(|pair| merge(2 * pair, 2 * pair + 1));
    for distance in distances(cube.size) {
        for corner in (2 * distance - 1..cube.size).step_by(2 * distance) {
            merge(cube.rank(corner - distance), cube.rank(corner));
        }
    }
    &all[all.len() - 1]
}

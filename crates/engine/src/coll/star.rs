//! Collectives through one rank, for ranks that take turns on too few CPUs. Each rank then
//! needs one turn, where an algorithm of log `p` steps gives it a turn for each step.

use super::bcast::distances;
use super::reduce::Cube;
use super::{Exchange, Reduction};
use crate::{Buffer, Result};

/// Among more ranks, the root of a broadcast would do too much of the copying.
pub(super) const BCAST_RANKS: usize = 16;

fn spread(x: &mut Exchange<'_>, result: &Buffer) {
    (1..x.size).for_each(|step| x.post_send(x.member(x.ahead(step)), result));
}

pub(super) async fn bcast(x: &mut Exchange<'_>, buffer: &Buffer, root: usize) {
    if x.rank != root {
        return x.recv(root, buffer).await;
    }
    spread(x, buffer);
    x.wait().await;
}

pub(super) async fn barrier(x: &mut Exchange<'_>) {
    let nothing = Buffer::empty();
    if x.rank > 0 {
        return x.sendrecv(0, &nothing, 0, &nothing).await;
    }
    (1..x.size).for_each(|rank| x.post_recv(x.member(rank), &nothing));
    x.wait().await;
    spread(x, &nothing);
    x.wait().await;
}

/// It combines in the order of recursive doubling, so the number of CPUs changes no bit.
pub(super) async fn allreduce(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
) -> Result<()> {
    if x.rank > 0 {
        x.send(0, send).await;
        x.recv(0, recv).await;
        return Ok(());
    }
    let all = (0..x.size).map(|_| x.scratch.like(recv, recv.count()));
    let (all, cube) = (all.collect::<Result<Vec<_>>>()?, Cube::new(x.size));
    (1..x.size).for_each(|rank| x.post_recv(x.member(rank), &all[rank]));
    all[0].copy_from(send);
    x.wait().await;
    // Each result takes the place of its right operand.
    let merge = |left: usize, right: usize| x.combine(op, &all[left], &all[right], &all[right]);
    (0..cube.pairs).for_each(|pair| merge(2 * pair, 2 * pair + 1));
    for distance in distances(cube.size) {
        for corner in (2 * distance - 1..cube.size).step_by(2 * distance) {
            merge(cube.rank(corner - distance), cube.rank(corner));
        }
    }
    recv.copy_from(&all[x.size - 1]);
    spread(x, recv);
    x.wait().await;
    Ok(())
}

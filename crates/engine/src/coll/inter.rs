//! Collectives between the two groups of an intercommunicator.
//!
//! Blocks go straight to their destination. Anything that is the same for a whole group passes
//! between the leaders, the ranks 0, and through that group's own collectives.

use super::alltoall::{self, WINDOW};
use super::bcast::{barrier, bcast};
use super::reduce::{at_leader, cut};
use super::{Collective, Exchange, Root, gather};
use crate::{Buffer, Group, Result};

pub(super) async fn run(x: &mut Exchange<'_>, call: &Collective) -> Result<()> {
    let remote = x.remote.expect("an intercommunicator has a remote group");
    let leader = remote.process(0);
    match call {
        Collective::Barrier => {
            barrier(x).await?;
            swap_and_share(x, &Buffer::empty(), &Buffer::empty()).await?;
        }
        Collective::Bcast { buffer, root: Root::This } => x.post_send(leader, buffer),
        Collective::Bcast { buffer, root: Root::Rank(root) } => {
            if x.rank == 0 {
                x.post_recv(remote.process(*root), buffer);
                x.wait().await;
            }
            bcast(x, buffer, 0).await?;
        }
        Collective::Gather { recv: Some(recv), root: Root::This, .. } => {
            remote
                .processes()
                .enumerate()
                .for_each(|(rank, from)| x.post_recv(from, &recv.get(rank)));
        }
        Collective::Gather { send: Some(send), root: Root::Rank(root), .. } => {
            x.post_send(remote.process(*root), send);
        }
        Collective::Scatter { send: Some(send), root: Root::This, .. } => {
            remote.processes().enumerate().for_each(|(rank, to)| x.post_send(to, &send.get(rank)));
        }
        Collective::Scatter { recv: Some(recv), root: Root::Rank(root), .. } => {
            x.post_recv(remote.process(*root), recv);
        }
        Collective::Allgather { send: Some(send), recv } => {
            with_each(x, remote, |x, rank| {
                x.post_send(remote.process(rank), send);
                x.post_recv(remote.process(rank), &recv.get(rank));
            })
            .await;
        }
        Collective::Alltoall { send: Some(send), recv } => {
            with_each(x, remote, |x, rank| {
                alltoall::post_send(x, remote.process(rank), send, rank);
                alltoall::post_recv(x, remote.process(rank), recv, rank);
            })
            .await;
        }
        Collective::Reduce { recv, root: Root::This, .. } => x.post_recv(leader, recv),
        Collective::Reduce { send: Some(send), op, root: Root::Rank(root), .. } => {
            let ours = at_leader(x, send, op).await?;
            if x.rank == 0 {
                x.post_send(remote.process(*root), &ours);
            }
        }
        Collective::Allreduce { send: Some(send), recv, op } => {
            let ours = at_leader(x, send, op).await?;
            swap_and_share(x, &ours, recv).await?;
        }
        Collective::ReduceScatter { send, recv, counts, op } => {
            let ours = at_leader(x, send, op).await?;
            let theirs = x.scratch.like(send, ours.count())?;
            swap(x, &ours, &theirs).await;
            let blocks = (x.rank == 0).then(|| cut(&theirs, counts));
            gather::scatter(x, blocks.as_ref(), Some(recv), 0, false).await?;
        }
        Collective::Bcast { root: Root::Null, .. }
        | Collective::Gather { root: Root::Null, .. }
        | Collective::Scatter { root: Root::Null, .. }
        | Collective::Reduce { root: Root::Null, .. } => {}
        _ => panic!("an intercommunicator has no scan and nothing in place"),
    }
    x.wait().await;
    Ok(())
}

/// The leaders trade buffers.
async fn swap(x: &mut Exchange<'_>, ours: &Buffer, theirs: &Buffer) {
    if let Some(remote) = x.remote.filter(|_| x.rank == 0) {
        x.post_send(remote.process(0), ours);
        x.post_recv(remote.process(0), theirs);
        x.wait().await;
    }
}

/// Gives every rank what the other group's leader has.
pub(super) async fn swap_and_share(
    x: &mut Exchange<'_>,
    ours: &Buffer,
    theirs: &Buffer,
) -> Result<()> {
    swap(x, ours, theirs).await;
    bcast(x, theirs, 0).await
}

/// Calls `post` for each remote rank. Two ranks meet in the step that their ranks add up to.
async fn with_each(x: &mut Exchange<'_>, remote: &Group, post: impl Fn(&mut Exchange<'_>, usize)) {
    let steps = x.size.max(remote.size());
    for step in 0..steps {
        let partner = (step + steps - x.rank) % steps;
        if partner < remote.size() {
            post(x, partner);
        }
        if (step + 1).is_multiple_of(WINDOW) {
            x.wait().await;
        }
    }
}

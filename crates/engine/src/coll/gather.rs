//! Gather and scatter.

use super::Exchange;
use super::bcast::Tree;
use super::cost::{Algorithm, Pattern};
use crate::{Blocks, Buffer, Result};

/// The block size, if the tree serves. `own` is missing only at the root.
fn tree_block(
    x: &Exchange<'_>,
    own: Option<&Buffer>,
    all: Option<&Blocks>,
    equal: bool,
) -> Option<usize> {
    let size = all.map_or(own.map(Buffer::size), Blocks::equal_size).filter(|_| equal)?;
    (x.choose(Pattern::Gather, size) == Algorithm::Tree).then_some(size)
}

pub(super) async fn gather(
    x: &mut Exchange<'_>,
    send: Option<&Buffer>,
    recv: Option<&Blocks>,
    root: usize,
    equal: bool,
) -> Result<()> {
    let recv = recv.filter(|_| x.rank == root);
    if let Some(size) = tree_block(x, send, recv, equal) {
        let tree = Tree::new(x, root);
        let packed = x.scratch.bytes(tree.span * size)?;
        let block = |step: usize| packed.items(step * size..(step + 1) * size);
        for child in tree.children() {
            let subtree = packed.items(child.start * size..child.end * size);
            x.post_recv(x.member(x.ahead(child.start)), &subtree);
        }
        if let Some(send) = send {
            x.copy(send, &recv.map_or(block(0), |recv| recv.get(root)));
        }
        x.wait().await;
        if let Some(parent) = tree.parent(x) {
            x.send(parent, &packed).await;
        } else if let Some(recv) = recv {
            (1..x.size).for_each(|step| recv.get(x.ahead(step)).copy_from(&block(step)));
        }
    } else if let Some(recv) = recv {
        for step in 1..x.size {
            x.post_recv(x.member(x.ahead(step)), &recv.get(x.ahead(step)));
        }
        if let Some(send) = send {
            x.copy(send, &recv.get(root));
        }
        x.wait().await;
    } else if let Some(send) = send {
        x.send(root, send).await;
    }
    Ok(())
}

pub(super) async fn scatter(
    x: &mut Exchange<'_>,
    send: Option<&Blocks>,
    recv: Option<&Buffer>,
    root: usize,
    equal: bool,
) -> Result<()> {
    let send = send.filter(|_| x.rank == root);
    if let Some(size) = tree_block(x, recv, send, equal) {
        let tree = Tree::new(x, root);
        let packed = x.scratch.bytes(tree.span * size)?;
        let block = |step: usize| packed.items(step * size..(step + 1) * size);
        if let Some(parent) = tree.parent(x) {
            x.recv(parent, &packed).await;
        } else if let Some(send) = send {
            (0..x.size).for_each(|step| block(step).copy_from(&send.get(x.ahead(step))));
        }
        for child in tree.children().rev() {
            let subtree = packed.items(child.start * size..child.end * size);
            x.post_send(x.member(x.ahead(child.start)), &subtree);
        }
        if let Some(recv) = recv {
            x.copy(&block(0), recv);
        }
    } else if let Some(send) = send {
        for step in 1..x.size {
            x.post_send(x.member(x.ahead(step)), &send.get(x.ahead(step)));
        }
        if let Some(recv) = recv {
            x.copy(&send.get(root), recv);
        }
    } else if let Some(recv) = recv {
        x.post_recv(x.member(root), recv);
    }
    x.wait().await;
    Ok(())
}

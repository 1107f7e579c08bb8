//! Neighbourhood collectives.

use super::Exchange;
use crate::{Blocks, Buffer, Result};

/// The rank for each block that one rank receives and sends. `None` is `MPI_PROC_NULL`.
#[derive(Debug)]
pub struct Neighbors {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// They are a grid's: each dimension has a block for below, then one for above.
    pub(super) opposed: bool,
}

/// What a rank gives its neighbours.
#[derive(Clone, Debug)]
pub enum Offering {
    Same(Buffer),
    Each(Blocks),
}

/// Messages of repeated edges pair up in order. In a periodic dimension of one or two ranks both
/// neighbours are one process, and what that sends downwards, first, is what comes from above.
pub(super) async fn exchange(
    x: &mut Exchange<'_>,
    neighbors: &Neighbors,
    send: &Offering,
    recv: &Blocks,
) -> Result<()> {
    for (block, to) in neighbors.destinations.iter().enumerate() {
        match (*to, send) {
            (None, _) => {}
            (Some(to), Offering::Same(buffer)) => x.post_send(x.member(to), buffer),
            (Some(to), Offering::Each(blocks)) => x.post_send(x.member(to), &blocks.get(block)),
        }
    }
    for block in (0..neighbors.sources.len()).map(|turn| turn ^ usize::from(neighbors.opposed)) {
        if let Some(from) = neighbors.sources[block] {
            x.post_recv(x.member(from), &recv.get(block));
        }
    }
    x.wait().await;
    Ok(())
}

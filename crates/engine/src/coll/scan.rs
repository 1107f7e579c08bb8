//! Inclusive and exclusive prefix reductions.

use super::bcast::distances;
use super::{Exchange, Reduction};
use crate::{Buffer, Result};

/// In each round a rank's window, the reduction of the ranks that end with it, doubles in width.
pub(super) async fn scan(
    x: &mut Exchange<'_>,
    send: &Buffer,
    recv: &Buffer,
    op: &Reduction,
    inclusive: bool,
) -> Result<()> {
    let window = if inclusive { recv.clone() } else { x.scratch.like(send, send.count())? };
    if !window.is(send) {
        window.copy_from(send);
    }
    let earlier = x.scratch.like(send, if x.rank > 0 { send.count() } else { 0 })?;
    for distance in distances(x.size) {
        if x.rank + distance < x.size {
            x.post_send(x.member(x.rank + distance), &window);
        }
        if x.rank < distance {
            x.wait().await;
            continue;
        }
        x.recv(x.rank - distance, &earlier).await;
        x.combine(op, &earlier, &window, &window);
        match (inclusive, distance) {
            (true, _) => {}
            (false, 1) => recv.copy_from(&earlier),
            (false, _) => x.combine(op, &earlier, recv, recv),
        }
    }
    Ok(())
}

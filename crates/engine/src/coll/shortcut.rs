//! The commonest blocking collectives, with the messages of their algorithms but no futures. Those
//! would take a third of the time of a barrier between two cores.

use super::bcast::{Route, Tree, distances};
use super::reduce::{Plan, SEGMENT};
use super::{Collective, Exchange, Reduction, Root, star};
use crate::buffer::SideCopy;
use crate::{Blocks, Buffer, Result};

/// Beyond this it pays to let a rank's own copies overlap those of others.
const SHORT: usize = 4 << 10;

impl Exchange<'_> {
    /// `None` if it has done nothing.
    #[inline(always)]
    pub(super) fn shortcut(&mut self, call: &Collective) -> Option<Result<()>> {
        if self.remote.is_some() || self.size == 1 {
            return None;
        }
        match call {
            Collective::Barrier if self.levels().is_none() => match self.favours_star(0) {
                false => Some(self.disseminate()),
                true if self.rank == 0 => None,
                true => Some(self.ask_centre(&Buffer::empty(), &Buffer::empty())),
            },
            Collective::Allreduce { send, recv, op: op @ Reduction::Predefined(_) } => {
                let send = send.as_ref().unwrap_or(recv);
                match Plan::of(self, recv, op) {
                    Plan::Doubling if self.size.is_power_of_two() && recv.size() <= SEGMENT => {
                        Some(self.double(send, recv, op))
                    }
                    Plan::Star if self.rank == 0 => Some(self.be_centre(send, recv, op)),
                    Plan::Star => Some(self.ask_centre(send, recv)),
                    _ => None,
                }
            }
            Collective::Bcast { buffer, root: Root::Rank(root) } if buffer.size() <= SHORT => {
                matches!(Route::of(self, buffer), Route::Tree)
                    .then(|| self.pass_down(buffer, *root))
            }
            Collective::Alltoall { send: Some(send), recv: recv @ Blocks::Equal { .. } }
                if self.size == 2 =>
            {
                self.trade_blocks(&send.get(self.rank), Some(&send.get(self.rank ^ 1)), recv)
            }
            Collective::Allgather { send: Some(send), recv }
                if self.size == 2
                    && recv.equal_size() == Some(send.size())
                    && self.levels().is_none() =>
            {
                self.trade_blocks(send, None, recv)
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn pass_down(&mut self, buffer: &Buffer, root: usize) -> Result<()> {
        let tree = Tree::new(self, root);
        if let Some(parent) = tree.parent(self) {
            self.recv_or_post(self.member(parent), buffer);
            self.block_on_pending();
        }
        for child in tree.children().rev() {
            self.post_send(self.member(self.ahead(child.start)), buffer);
        }
        self.block_on_pending();
        self.result()
    }

    /// Between two ranks. With none `given`, each sends the block that it keeps. A long one is copied
    /// while the other's is awaited or fetched.
    #[inline(never)]
    fn trade_blocks(
        &mut self,
        kept: &Buffer,
        given: Option<&Buffer>,
        recv: &Blocks,
    ) -> Option<Result<()>> {
        let (size, other) = (recv.equal_size()?, self.rank ^ 1);
        let (own, room, peer) = (recv.get(self.rank), recv.get(other), self.member(other));
        if size <= SHORT {
            self.copy(kept, &own);
            self.block_on_sendrecv(other, given.unwrap_or(&own), other, &room);
        } else {
            if !self.engine.with(|state| state.is_one_long_frame(peer, size)) {
                return None;
            }
            let copy = SideCopy::new(kept, &own, &room)?;
            self.post_send(peer, given.unwrap_or(kept));
            self.recv_beside(peer, &room, copy);
            self.block_on_pending();
        }
        Some(self.result())
    }

    /// The part of every rank of a star but its centre.
    #[inline(never)]
    fn ask_centre(&mut self, send: &Buffer, recv: &Buffer) -> Result<()> {
        self.post_send(self.member(0), send);
        // The answer cannot have come yet.
        self.engine.patience.give_turn();
        self.recv_or_post(self.member(0), recv);
        self.block_on_pending();
        self.result()
    }

    #[inline(never)]
    fn be_centre(&mut self, send: &Buffer, recv: &Buffer, op: &Reduction) -> Result<()> {
        let all = match star::collect_operands(self, send, recv) {
            Ok(all) => all,
            Err(error) => return self.engine.block_on(self.finish(Err(error))),
        };
        self.block_on_pending();
        star::spread_result(self, op, &all, recv);
        self.block_on_pending();
        self.result()
    }

    #[inline(never)]
    fn disseminate(&mut self) -> Result<()> {
        let nothing = Buffer::empty();
        for distance in distances(self.size) {
            self.block_on_sendrecv(self.ahead(distance), &nothing, self.behind(distance), &nothing);
        }
        self.result()
    }

    #[inline(never)]
    fn double(&mut self, send: &Buffer, recv: &Buffer, op: &Reduction) -> Result<()> {
        let mut spare = None;
        for distance in distances(self.size) {
            let (partner, mine) = (self.rank ^ distance, if distance == 1 { send } else { recv });
            let theirs = match &spare {
                _ if !mine.is(recv) => recv,
                Some(spare) => spare,
                None => match self.scratch.like(recv, recv.count()) {
                    Ok(room) => &*spare.insert(room),
                    Err(error) => return self.engine.block_on(self.finish(Err(error))),
                },
            };
            self.block_on_sendrecv(partner, mine, partner, theirs);
            let (left, right) = if partner < self.rank { (theirs, mine) } else { (mine, theirs) };
            self.combine(op, left, right, recv);
        }
        self.result()
    }
}

//! Collective operations.

mod moving;
mod nonblocking;
mod reducing;

use muster_engine::coll::{self, Collective};
use muster_engine::{Blocks, Buffer};

use crate::data::width;
use crate::error::ensure;
use crate::group::check_rank;
use crate::loan::{Loan, blocking};
use crate::{Comm, Result};

/// The rank that a collective's data comes from or goes to. A rank converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of the communicator, or of an intercommunicator's remote group.
    Rank(usize),
    /// On an intercommunicator: this process.
    This,
    /// On an intercommunicator: another process of this one's group.
    Sibling,
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

/// This rank's part in a collective that has a root.
#[derive(Clone, Copy)]
struct Role {
    root: coll::Root,
    is_root: bool,
    /// It has a block or an operand of its own.
    has_block: bool,
}

impl Comm {
    #[inline]
    fn role(&self, root: impl Into<Root>) -> Result<Role> {
        let (root, is_inter) = (root.into(), self.remote_size().is_some());
        let (root, is_root, has_block) = match root {
            Root::Rank(rank) => {
                let rank = check_rank(rank, self.peers())?;
                (coll::Root::Rank(rank), !is_inter && rank == self.rank(), true)
            }
            Root::This => (coll::Root::This, true, false),
            Root::Sibling => (coll::Root::Null, false, false),
        };
        ensure!(has_block || is_inter, Argument, "the root of an intracommunicator is a rank");
        Ok(Role { root, is_root, has_block })
    }

    /// `describe` puts buffers of the loan in their places: inputs only where they are sent from.
    #[inline(always)]
    fn collective<'call>(
        &'call self,
        describe: impl FnOnce(Loan<'call>) -> Result<Collective> + 'call,
    ) -> Result {
        // SAFETY: a blocking collective ends all its messages before it returns, also after an
        // error, and writes only to what it is given to receive in.
        unsafe {
            blocking(
                #[inline(always)]
                |engine, loan| Ok(engine.collective(&self.raw, &describe(loan)?)?),
            )
        }
    }

    /// Cuts the bytes of `T`s into a block for each peer: of these counts, or else all alike.
    /// Within a group, this rank's block must have the `own` items that it has for itself.
    fn blocks<T>(
        &self,
        all: Buffer,
        counts: Option<&[usize]>,
        own: Option<usize>,
    ) -> Result<Blocks> {
        let (len, ranks) = (all.size() / width::<T>(), self.peers());
        let blocks = if let Some(counts) = counts {
            check_counts(counts, ranks, len)?;
            let mut end = 0;
            let block = |count: &usize| {
                end += count * width::<T>();
                all.items(end - count * width::<T>()..end)
            };
            Blocks::Varying(counts.iter().map(block).collect())
        } else {
            ensure!(len.is_multiple_of(ranks), Argument, "{ranks} ranks cannot share {len} items");
            Blocks::Equal { each: all.size() / ranks, all }
        };
        if let Some(own) = own.filter(|_| self.remote_size().is_none()) {
            let share = counts.map_or(len / ranks, |counts| counts[self.rank()]);
            ensure!(
                share == own,
                Argument,
                "this rank's block has {own} items, but {share} of all {len} are meant for it"
            );
        }
        Ok(blocks)
    }
}

fn check_counts(counts: &[usize], ranks: usize, len: usize) -> Result {
    let (given, sum) = (counts.len(), counts.iter().map(|&count| count as u128).sum::<u128>());
    ensure!(given == ranks, Argument, "there are {given} counts for {ranks} ranks");
    ensure!(sum == len as u128, Argument, "the counts add up to {sum}, but there are {len} items");
    Ok(())
}

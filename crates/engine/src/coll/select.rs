//! Chooses an algorithm from bytes and ranks alone, so that all members choose alike and a
//! reduction gives the same bits in every run of one layout.

use std::ops::RangeInclusive;

use super::Exchange;
use crate::Process;

/// A way to carry out one collective. With `p` ranks and `n` bytes:
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Bcast, gather, scatter, reduce and reduce-scatter along a binomial tree: log `p` steps.
    Tree,
    /// Allreduce by recursive doubling, allgather and alltoall by Bruck's method: log `p` steps.
    Doubling,
    /// Reduce and allreduce by recursive halving, and bcast by a scatter and an allgather: each
    /// rank moves about 2`n` bytes.
    Halving,
    /// Each block goes straight to its destination, or round a ring: `p` steps and no extra copy.
    Direct,
}

impl Algorithm {
    pub const ALL: [Self; 4] = [Self::Tree, Self::Doubling, Self::Halving, Self::Direct];
}

/// A collective's two algorithms, and when each serves.
pub(super) struct Rule {
    few_steps: Algorithm,
    few_bytes: Algorithm,
    /// From this many bytes on, copying costs more than steps do.
    bytes: usize,
    /// Below this many ranks there is nothing to gain, and `small_group` serves for any size.
    ranks: usize,
    small_group: Algorithm,
}

const fn rule(
    (few_steps, bytes, few_bytes): (Algorithm, usize, Algorithm),
    (ranks, small_group): (usize, Algorithm),
) -> Rule {
    Rule { few_steps, few_bytes, bytes, ranks, small_group }
}

use Algorithm::{Direct, Doubling, Halving, Tree};

/// By the whole message.
pub(super) const BCAST: Rule = rule((Tree, 1 << 20, Halving), (16, Tree));
pub(super) const REDUCE: Rule = rule((Tree, 128 << 10, Halving), (2, Tree));
pub(super) const ALLREDUCE: Rule = rule((Doubling, 16 << 10, Halving), (2, Doubling));
/// By the average block.
pub(super) const GATHER: Rule = rule((Tree, 512, Direct), (32, Direct));
pub(super) const ALLGATHER: Rule = rule((Doubling, 8 << 10, Direct), (4, Direct));
pub(super) const ALLTOALL: Rule = rule((Doubling, 128, Direct), (32, Direct));
pub(super) const REDUCE_SCATTER: Rule = rule((Tree, 1 << 10, Direct), (8, Direct));

/// Beyond these, the messages that one rank handles cost more than the turns that are saved.
const STAR_RANKS: RangeInclusive<usize> = 3..=64;
const STAR_BYTES: usize = 2 << 10;

impl Exchange<'_> {
    /// Only the ranks of one world on one host are sure to agree on whether they are crowded.
    #[inline]
    pub(super) fn favours_star(&self, bytes: usize) -> bool {
        self.engine.is_one_crowd
            && STAR_RANKS.contains(&self.size)
            && bytes <= STAR_BYTES
            && !self.group.processes().any(Process::is_foreign)
    }

    #[inline]
    pub(super) fn choose(&self, rule: &Rule, bytes: usize) -> Algorithm {
        match self.engine.config.algorithm {
            Some(forced) if forced == rule.few_steps || forced == rule.few_bytes => forced,
            _ if self.size < rule.ranks => rule.small_group,
            _ if bytes < rule.bytes => rule.few_steps,
            _ => rule.few_bytes,
        }
    }
}

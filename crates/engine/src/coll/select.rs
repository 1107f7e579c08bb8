//! Chooses the algorithm that a model says is faster. It knows only bytes, ranks and where they
//! run, so all members choose alike and a reduction gives the same bits in every run of one layout.

use std::ops::RangeInclusive;

use super::Exchange;
use super::cost::{Algorithm, Cost, Pattern};
use crate::Buffer;

/// What lies between the members.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Medium {
    Memory,
    /// Shared memory, where a step costs every rank a turn on a CPU.
    Crowd,
    Network,
}

/// Nanoseconds to combine or repack a byte.
const HANDLING: f32 = 0.05;
/// The most working memory that is spent on saving steps, by a copy of all blocks.
const REPACKED: usize = 16 << 20;
/// Below this a broadcast gains little by a scatter, and a tree serves ranks whose sizes differ.
const SCATTER_RANKS: usize = 16;
/// Beyond these, the messages that one rank handles cost more than the turns that are saved.
const STAR_RANKS: RangeInclusive<usize> = 3..=64;
const STAR_BYTES: usize = 2 << 10;
/// Among more ranks, or with less for each, an allreduce in shares has too many messages.
const SHARE_RANKS: usize = 12;
const LEAST_SHARE: usize = 16 << 10;

impl Medium {
    /// In nanoseconds. The prices are round figures for today's hardware.
    #[inline(always)]
    fn time(self, cost: Cost, bytes: usize) -> f32 {
        let (step, message, byte) = match self {
            Self::Memory => (200.0, 100.0, 0.05),
            Self::Crowd => (3000.0, 100.0, 0.05),
            Self::Network => (10_000.0, 2000.0, 0.2),
        };
        step * cost.steps as f32
            + message * cost.messages as f32
            + (byte * cost.moved + HANDLING * cost.handled) * bytes as f32
    }

    #[inline(always)]
    fn choose(self, pattern: Pattern, ranks: usize, bytes: usize) -> Algorithm {
        let [few_steps, few_bytes] = pattern.costs(ranks);
        // The algorithms of these two combine in different orders, and CPUs must change no bit.
        let is_ordered = matches!(pattern, Pattern::Reduce | Pattern::ReduceScatter);
        let prices = if self == Self::Crowd && is_ordered { Self::Memory } else { self };
        let wins = match pattern {
            // Where no CPU is free, spreading the root's work only adds to the total.
            Pattern::Bcast if self == Self::Crowd || ranks < SCATTER_RANKS => true,
            Pattern::Gather | Pattern::Allgather | Pattern::Alltoall | Pattern::ReduceScatter
                if bytes.saturating_mul(ranks) > REPACKED =>
            {
                false
            }
            _ => prices.time(few_steps, bytes) < prices.time(few_bytes, bytes),
        };
        if wins { few_steps.algorithm } else { few_bytes.algorithm }
    }
}

impl Exchange<'_> {
    /// The same at all members. Only those of one world on one host agree on being crowded.
    #[inline]
    fn medium(&self) -> Medium {
        if self.engine.spans_hosts() && self.crosses_hosts() {
            Medium::Network
        } else if self.engine.is_one_crowd {
            Medium::Crowd
        } else {
            Medium::Memory
        }
    }

    /// Three members tell, whether hosts are filled in blocks or in turn.
    #[inline(never)]
    fn crosses_hosts(&self) -> bool {
        self.group.has_foreigners()
            || self.engine.with(|state| {
                let host = |rank: usize| state.transport.host(self.member(rank));
                host(0) != host(1 % self.size) || host(0) != host(self.size - 1)
            })
    }

    #[inline]
    pub(super) fn favours_star(&self, bytes: usize) -> bool {
        STAR_RANKS.contains(&self.size) && bytes <= STAR_BYTES && self.medium() == Medium::Crowd
    }

    #[inline]
    pub(super) fn favours_shares(&self, operand: &Buffer) -> bool {
        operand.size() >= self.size * LEAST_SHARE
            && operand.datatype().size() <= LEAST_SHARE
            && self.size <= SHARE_RANKS
            && self.favours_star(0)
    }

    #[inline(always)]
    pub(super) fn choose(&self, pattern: Pattern, bytes: usize) -> Algorithm {
        match self.engine.config.algorithm {
            Some(forced) if pattern.costs(self.size).iter().any(|it| it.algorithm == forced) => {
                forced
            }
            _ => self.medium().choose(pattern, self.size, bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Algorithm::{Direct, Doubling, Halving, Tree};
    use super::Medium::{Crowd, Memory, Network};
    use super::Pattern::{self, *};

    const PATTERNS: [Pattern; 7] =
        [Bcast, Reduce, Allreduce, Gather, Allgather, Alltoall, ReduceScatter];

    #[test]
    fn large_jobs_save_steps_on_few_bytes_and_bytes_on_many() {
        for (medium, ranks) in [(Memory, 128), (Network, 128), (Network, 16_384)] {
            let choices = |bytes| PATTERNS.map(|pattern| medium.choose(pattern, ranks, bytes));
            assert_eq!(choices(8), [Tree, Tree, Doubling, Tree, Doubling, Doubling, Tree]);
            assert_eq!(
                choices(256 << 20),
                [Halving, Halving, Halving, Direct, Direct, Direct, Direct]
            );
        }
    }

    #[test]
    fn a_network_puts_the_switch_later_and_few_or_crowded_ranks_keep_to_a_tree() {
        let allreduce = |medium: super::Medium| medium.choose(Allreduce, 2, 64 << 10);
        assert_eq!([Memory, Network].map(allreduce), [Halving, Doubling]);
        let bcast = |(medium, ranks): (super::Medium, _)| medium.choose(Bcast, ranks, 256 << 20);
        assert_eq!([(Crowd, 128), (Memory, 1), (Network, 15)].map(bcast), [Tree; 3]);
    }

    #[test]
    fn too_few_cpus_change_no_order_of_operands() {
        for (ranks, bit) in (1..70).flat_map(|ranks| (0..30).map(move |bit| (ranks, bit))) {
            for pattern in [Reduce, ReduceScatter] {
                let [free, crowded] = [Memory, Crowd].map(|it| it.choose(pattern, ranks, 1 << bit));
                assert_eq!(free, crowded, "{pattern:?} of 2^{bit} bytes among {ranks}");
            }
        }
    }

    #[test]
    fn no_copy_of_all_blocks_is_large() {
        let gather = |bytes| Network.choose(Gather, 16_384, bytes);
        assert_eq!([1024, 1025].map(gather), [Tree, Direct]);
    }
}

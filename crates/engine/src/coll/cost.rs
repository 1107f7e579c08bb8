//! What each algorithm costs its busiest rank. The simulator checks these counts.

use super::alltoall::WINDOW;

/// A way to carry out one collective. With `p` ranks and `n` bytes:
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Bcast, gather, scatter, reduce and reduce-scatter along a binomial tree: log `p` steps.
    Tree,
    /// Allreduce by recursive doubling, allgather and alltoall by Bruck's method: log `p` steps.
    Doubling,
    /// Reduce and allreduce by recursive halving, and bcast by a scatter and an allgather: each
    /// rank sends about 2`n` bytes.
    Halving,
    /// Each block goes straight to its destination, or round a ring: `p` steps and no extra copy.
    Direct,
}

impl Algorithm {
    pub const ALL: [Self; 4] = [Self::Tree, Self::Doubling, Self::Halving, Self::Direct];
}

/// The collectives that have a choice. The first three are sized by the whole message, and the
/// others by the average block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Bcast,
    Reduce,
    Allreduce,
    /// Or scatter.
    Gather,
    Allgather,
    Alltoall,
    ReduceScatter,
}

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub algorithm: Algorithm,
    /// The longest chain of messages that each wait for the one before.
    pub steps: usize,
    /// Sent and received.
    pub messages: usize,
    /// Sent and received, in multiples of the size.
    pub moved: f32,
    /// Combined or repacked, in multiples of the size.
    pub handled: f32,
}

impl Pattern {
    /// The algorithm with few steps, and the one with few bytes.
    #[inline(always)]
    pub fn costs(self, ranks: usize) -> [Cost; 2] {
        use Algorithm::{Direct, Doubling, Halving, Tree};
        let cost = |algorithm, steps, messages, moved, handled| Cost {
            algorithm,
            steps,
            messages,
            moved,
            handled,
        };
        let (rounds, others) = (ranks.next_power_of_two().ilog2() as usize, ranks - 1);
        let (log, p) = (rounds as f32, ranks as f32);
        // Reductions by halving or doubling first fold the ranks beyond a power of two into it.
        let (cube, fold) = (ranks.ilog2() as usize, usize::from(!ranks.is_power_of_two()));
        let (folded, halved) = (fold as f32, 1.0 - 1.0 / (1 << cube) as f32);
        match self {
            Self::Bcast => [
                cost(Tree, cube, rounds, log, 0.0),
                cost(Halving, others, rounds + 2 * others, 3.0 * (p - 1.0) / p, 0.0),
            ],
            Self::Reduce => [
                cost(Tree, cube, rounds, log, log),
                cost(
                    Halving,
                    rounds + 1,
                    2 * cube + fold + (1 << cube) - 1,
                    3.0 * halved + folded,
                    halved + folded,
                ),
            ],
            Self::Allreduce => [
                cost(Doubling, rounds + fold, 2 * rounds, 2.0 * log, log),
                cost(
                    Halving,
                    2 * rounds,
                    2 * (cube + rounds),
                    4.0 * halved + 2.0 * folded,
                    halved + folded,
                ),
            ],
            Self::Gather => {
                [cost(Tree, cube, rounds, p - 1.0, p), cost(Direct, 1, others, p - 1.0, 0.0)]
            }
            Self::Allgather => [
                cost(Doubling, rounds, 2 * rounds, 2.0 * (p - 1.0), p),
                cost(Direct, others, 2 * others, 2.0 * (p - 1.0), 0.0),
            ],
            Self::Alltoall => [
                cost(Doubling, rounds, 2 * rounds, log * p, (log + 2.0) * p),
                cost(Direct, ranks.div_ceil(WINDOW), 2 * others, 2.0 * (p - 1.0), 0.0),
            ],
            Self::ReduceScatter => [
                cost(Tree, cube + 1, rounds + others, log * p + p - 1.0, log * p),
                cost(Direct, others, 2 * others, 2.0 * (p - 1.0), p - 1.0),
            ],
        }
    }
}

//! What each collective must give, worked out with no messages.

use muster_engine::coll::Root;
use muster_engine::{Comm, Process};

use crate::hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Reduce,
    Allreduce,
    Allgather,
    Alltoall,
    ReduceScatter,
    Scan,
    Exscan,
}

use Kind::*;

impl Kind {
    const ALL: [Self; 11] = [
        Barrier,
        Bcast,
        Gather,
        Scatter,
        Reduce,
        Allreduce,
        Allgather,
        Alltoall,
        ReduceScatter,
        Scan,
        Exscan,
    ];

    /// An intercommunicator has no scans.
    pub fn all(inter: bool) -> &'static [Self] {
        &Self::ALL[..if inter { 9 } else { 11 }]
    }

    pub fn reduces(self) -> bool {
        matches!(self, Reduce | Allreduce | ReduceScatter | Scan | Exscan)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Sum,
    UserSum,
    /// Composes the maps `x -> ax + b` that the words stand for, which does not commute.
    Compose,
}

impl Operation {
    pub fn apply(self, left: u64, right: u64) -> u64 {
        if self != Self::Compose {
            return left.wrapping_add(right);
        }
        let parts = |word: u64| ((word >> 32) as u32 | 1, word as u32);
        let ((a, b), (c, d)) = (parts(left), parts(right));
        u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
    }
}

/// One call, as all ranks see it.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub seed: u64,
    /// The elements in a block, or the most if they vary.
    pub count: usize,
    /// The v and w forms.
    pub varying: bool,
    pub in_place: bool,
    pub operation: Operation,
    pub root: Process,
}

/// The blocks that one rank gives and must get. Either is empty where it is not significant.
#[derive(Default)]
pub struct Data {
    pub send: Vec<Vec<u64>>,
    pub recv: Vec<Vec<u64>>,
}

impl Case {
    pub fn draw(kind: Kind, seed: u64, ranks: usize, counts: &[usize]) -> Self {
        let seed = hash(&[seed, kind as u64]);
        let mut rng = fastrand::Rng::with_seed(seed);
        let last = ranks as u32 - 1;
        Self {
            kind,
            seed,
            count: counts[rng.usize(..counts.len())],
            varying: rng.u8(..3) == 0,
            in_place: rng.u8(..3) == 0,
            operation: [Operation::Sum, Operation::UserSum, Operation::Compose][rng.usize(..3)],
            root: Process([0, last, rng.u32(..=last), rng.u32(..=last)][rng.usize(..4)]),
        }
    }

    pub fn root(&self, comm: &Comm) -> Root {
        match comm.peers().rank_of(self.root) {
            Some(rank) => Root::Rank(rank),
            None if comm.group().process(comm.rank()) == self.root => Root::This,
            None => Root::Null,
        }
    }

    /// The same both ways, as an alltoall in place needs.
    fn len(&self, a: Process, b: Process) -> usize {
        let pair = [self.seed, a.min(b).0.into(), a.max(b).0.into()];
        if self.varying { hash(&pair) as usize % (self.count + 1) } else { self.count }
    }

    /// Each local rank's share of a reduce-scatter. Both groups' shares have the same sum.
    pub fn shares(&self, comm: &Comm) -> Vec<usize> {
        let each = self.count * comm.remote_group().map_or(1, |remote| remote.size());
        let mut shares = vec![each; comm.size()];
        for rank in (1..comm.size()).filter(|_| self.varying) {
            let moved = hash(&[self.seed, rank as u64]) as usize % (each + 1);
            shares[rank - 1] += moved;
            shares[rank] -= moved;
        }
        shares
    }

    pub fn data(&self, comm: &Comm, round: u64) -> Data {
        let (me, root) = (comm.group().process(comm.rank()), self.root);
        let peers = || comm.peers().processes();
        let name = hash(&[self.seed, round]);
        let word = |from: Process, to: Process, index: usize| {
            hash(&[name, u64::from(from.0) << 48 | u64::from(to.0) << 32 | index as u64])
        };
        let block = |from, to| (0..self.len(from, to)).map(|i| word(from, to, i)).collect();
        let operand = |from, len| vec![(0..len).map(|i| word(from, from, i)).collect()];
        let reduced = |ranks: usize, items: std::ops::Range<usize>| {
            let column = |i| peers().take(ranks).map(move |from| word(from, from, i));
            let fold = |i| column(i).reduce(|left, right| self.operation.apply(left, right));
            vec![items.map(|i| fold(i).unwrap()).collect()]
        };
        let (faces_root, all, count) = (comm.peers().contains(root), peers().len(), self.count);
        let mut data = Data::default();
        match self.kind {
            Barrier => {}
            Bcast if me == root => data.send = operand(root, count),
            Bcast if faces_root => data.recv = operand(root, count),
            Bcast => {}
            Gather | Scatter => {
                let own = Vec::from_iter(faces_root.then(|| block(me, root)));
                let every = peers().filter(|_| me == root).map(|peer| block(peer, root)).collect();
                (data.send, data.recv) =
                    if self.kind == Gather { (own, every) } else { (every, own) };
            }
            Allgather => {
                data.send = vec![block(me, me)];
                data.recv = peers().map(|from| block(from, from)).collect();
            }
            Alltoall => {
                data.send = peers().map(|to| block(me, to)).collect();
                data.recv = peers().map(|from| block(from, me)).collect();
            }
            Reduce => {
                data.send = if faces_root { operand(me, count) } else { Vec::new() };
                data.recv = if me == root { reduced(all, 0..count) } else { Vec::new() };
            }
            Allreduce | Scan | Exscan => {
                let ranks = match self.kind {
                    Allreduce => all,
                    kind => comm.rank() + usize::from(kind == Scan),
                };
                data.send = operand(me, count);
                data.recv = if ranks > 0 { reduced(ranks, 0..count) } else { Vec::new() };
            }
            ReduceScatter => {
                let shares = self.shares(comm);
                let first = shares[..comm.rank()].iter().sum();
                data.send = operand(me, shares.iter().sum());
                data.recv = reduced(all, first..first + shares[comm.rank()]);
            }
        }
        data
    }
}

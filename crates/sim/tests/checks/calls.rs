//! Turns the model's cases into calls on real buffers, and compares what comes out.

use std::sync::Arc;

use muster_datatype::{Basic, Datatype, Kernel, Op};
use muster_engine::coll::{Collective, Reduction, UserFunction};
use muster_engine::{Blocks, Buffer, Comm};
use muster_sim::{Memory, Rank, combine_words};

use crate::model::{Case, Data, Kind, Operation};
use crate::{any_layout, hash};

impl UserFunction for Operation {
    fn commutes(&self) -> bool {
        *self != Self::Compose
    }

    fn apply(&self, left: &Buffer, right: &Buffer) {
        combine_words(left, right, |left, right| Operation::apply(*self, left, right));
    }
}

pub fn sum(element: Basic) -> Reduction {
    Reduction::Predefined(Kernel::new(Op::Sum, Datatype::basic(element)).unwrap())
}

/// The memory of some blocks: one for each if they vary, and else one for all.
struct Side {
    parts: Vec<Memory>,
    blocks: usize,
    varying: bool,
}

impl Side {
    fn new(rank: &Rank, case: &Case, blocks: &[Vec<u64>], name: u64) -> Self {
        let memory = |index: usize, each: usize, blocks: usize| {
            // Only a reduction's ranks must agree on a type.
            let layout = match case.kind.reduces() {
                true => any_layout(case.seed, 1),
                false => {
                    any_layout(hash(&[case.seed, name, rank.process.0.into(), index as u64]), each)
                }
            };
            rank.memory(each * blocks, layout, Basic::Uint64)
        };
        let parts = match case.varying {
            true => blocks.iter().enumerate().map(|(i, block)| memory(i, block.len(), 1)).collect(),
            false => Vec::from_iter(blocks.first().map(|b| memory(0, b.len(), blocks.len()))),
        };
        Self { parts, blocks: blocks.len(), varying: case.varying }
    }

    fn one(&self) -> Option<Buffer> {
        self.parts.first().map(Memory::buffer)
    }

    fn many(&self) -> Option<Blocks> {
        let all = self.one()?;
        Some(match self.varying {
            true => Blocks::Varying(self.parts.iter().map(Memory::buffer).collect()),
            false => Blocks::Equal { each: all.count() / self.blocks, all },
        })
    }

    fn fill(&self, blocks: &[Vec<u64>]) {
        match self.varying {
            true => self.parts.iter().zip(blocks).for_each(|(part, block)| part.fill(block)),
            false => self.parts.iter().for_each(|all| all.fill(&blocks.concat())),
        }
    }

    fn values(&self) -> Vec<u64> {
        self.parts.iter().flat_map(Memory::values).collect()
    }
}

/// One rank's part in a case.
pub struct Call {
    case: Case,
    comm: Arc<Comm>,
    in_place: bool,
    data: Data,
    send: Side,
    recv: Side,
}

impl Call {
    pub fn new(rank: &Rank, comm: &Arc<Comm>, case: Case) -> Self {
        let data = case.data(comm, 0);
        let in_place = case.in_place
            && comm.remote_group().is_none()
            && match case.kind {
                Kind::Barrier | Kind::Bcast => false,
                Kind::Gather | Kind::Scatter | Kind::Reduce => rank.process == case.root,
                _ => true,
            };
        let (send, recv) = match case.kind {
            Kind::Scatter if in_place => (&data.send[..], &[][..]),
            kind if in_place && kind.reduces() => (&[][..], &data.send[..]),
            _ if in_place => (&[][..], &data.recv[..]),
            // Rank 0 has a buffer too, though it gets nothing.
            Kind::Exscan => (&data.send[..], &data.send[..]),
            _ => (&data.send[..], &data.recv[..]),
        };
        let (send, recv) = (Side::new(rank, &case, send, 0), Side::new(rank, &case, recv, 1));
        let call = Self { case, comm: Arc::clone(comm), in_place, data, send, recv };
        call.fill();
        call
    }

    /// Puts other data in the same buffers.
    pub fn reload(&mut self, round: u64) {
        self.data = self.case.data(&self.comm, round);
        self.fill();
    }

    fn fill(&self) {
        let Data { send, recv } = &self.data;
        self.send.fill(send);
        let mut start: Vec<_> = recv.iter().map(|block| vec![0; block.len()]).collect();
        match self.case.kind {
            Kind::Gather | Kind::Allgather if self.in_place => {
                start[self.comm.rank()] = send[0].clone();
            }
            Kind::Exscan if recv.is_empty() => start = send.clone(),
            _ if self.in_place => start = send.clone(),
            _ => {}
        }
        self.recv.fill(&start);
    }

    pub fn collective(&self) -> Collective {
        let Self { case, send, recv, .. } = self;
        let (root, equal) = (case.root(&self.comm), !case.varying);
        let op = match case.operation {
            Operation::Sum => sum(Basic::Uint64),
            operation => Reduction::User(Arc::new(operation)),
        };
        let out = recv.one().unwrap_or_else(Buffer::empty);
        match case.kind {
            Kind::Barrier => Collective::Barrier,
            Kind::Bcast => Collective::Bcast { buffer: send.one().unwrap_or(out), root },
            Kind::Gather => Collective::Gather { send: send.one(), recv: recv.many(), root, equal },
            Kind::Scatter => {
                Collective::Scatter { send: send.many(), recv: recv.one(), root, equal }
            }
            Kind::Allgather => {
                Collective::Allgather { send: send.one(), recv: recv.many().unwrap() }
            }
            Kind::Alltoall => {
                Collective::Alltoall { send: send.many(), recv: recv.many().unwrap() }
            }
            Kind::Reduce => Collective::Reduce { send: send.one(), recv: out, op, root },
            Kind::Allreduce => Collective::Allreduce { send: send.one(), recv: out, op },
            Kind::ReduceScatter => {
                let counts = case.shares(&self.comm);
                let recv = recv.parts[0].first(counts[self.comm.rank()]);
                Collective::ReduceScatter { send: send.one().unwrap_or(out), recv, counts, op }
            }
            Kind::Scan | Kind::Exscan => {
                let inclusive = case.kind == Kind::Scan;
                Collective::Scan { send: send.one(), recv: out, op, inclusive }
            }
        }
    }

    /// The input and the gaps must be untouched even after a failure.
    pub fn check(&self, succeeded: bool) {
        let (case, rank) = (&self.case, self.comm.rank());
        if !self.send.parts.is_empty() {
            let intact = self.send.values() == self.data.send.concat();
            assert!(intact, "rank {rank}'s input has changed in {case:?}");
        }
        let got = self.recv.values();
        if succeeded && !self.recv.parts.is_empty() {
            let right = got.starts_with(&self.data.recv.concat());
            assert!(right, "rank {rank} has a wrong result in {case:?}");
        }
    }

    pub fn retire(self) {
        self.send.parts.into_iter().chain(self.recv.parts).for_each(Memory::retire);
    }
}

/// Runs a case as a nonblocking call, and checks it.
pub async fn perform(rank: &Rank, comm: &Arc<Comm>, case: Case) -> muster_engine::Result<()> {
    let call = Call::new(rank, comm, case);
    let result = rank.engine.join(rank.engine.icollective(comm, call.collective())?).await;
    call.check(result.is_ok());
    call.retire();
    result.map(drop)
}

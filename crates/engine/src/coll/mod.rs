//! Collective operations.
//!
//! A [`Collective`] describes a call, and one `async fn` carries it out. A blocking call polls
//! that on its stack, a nonblocking call boxes it, and a persistent one starts it again.

mod allgather;
mod alltoall;
mod bcast;
mod cost;
mod exchange;
mod gather;
mod hosts;
mod inter;
mod mismatch;
mod neighbor;
mod reduce;
mod reduction;
mod scan;
mod select;
mod shortcut;
mod signature;
mod star;
pub mod topology;
mod words;

use std::sync::Arc;

pub use cost::{Algorithm, Cost, Pattern};
pub(crate) use exchange::Exchange;
pub(crate) use hosts::Levels;
pub use neighbor::{Neighbors, Offering};
pub use reduction::{Reduction, UserFunction};
pub(crate) use signature::{Call, Ledger, Signature};

use crate::p2p::Class;
use crate::{Blocks, Buffer, Comm, Engine, RequestId, Result, Status};

/// The root of a collective, as one member sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of the communicator, or of an intercommunicator's remote group.
    Rank(usize),
    /// `MPI_ROOT`: this process, on an intercommunicator.
    This,
    /// `MPI_PROC_NULL`: another process of this one's group, on an intercommunicator.
    Null,
}

/// A collective call with checked arguments.
///
/// A missing `send` (`recv` for a scatter) is `MPI_IN_PLACE`. A buffer that the standard makes
/// insignificant at this rank is ignored, and may be missing or empty.
#[derive(Clone, Debug)]
pub enum Collective {
    Barrier,
    Bcast {
        buffer: Buffer,
        root: Root,
    },
    /// `equal` says that every block has the same size, which only the root could tell otherwise.
    Gather {
        send: Option<Buffer>,
        recv: Option<Blocks>,
        root: Root,
        equal: bool,
    },
    Scatter {
        send: Option<Blocks>,
        recv: Option<Buffer>,
        root: Root,
        equal: bool,
    },
    Allgather {
        send: Option<Buffer>,
        recv: Blocks,
    },
    Alltoall {
        send: Option<Blocks>,
        recv: Blocks,
    },
    Reduce {
        send: Option<Buffer>,
        recv: Buffer,
        op: Reduction,
        root: Root,
    },
    Allreduce {
        send: Option<Buffer>,
        recv: Buffer,
        op: Reduction,
    },
    /// `send` holds the sum of `counts`, and may begin where `recv` does.
    ReduceScatter {
        send: Buffer,
        recv: Buffer,
        counts: Vec<usize>,
        op: Reduction,
    },
    /// Only on an intracommunicator.
    Scan {
        send: Option<Buffer>,
        recv: Buffer,
        op: Reduction,
        inclusive: bool,
    },
    /// Only on an intracommunicator. The blocks are those of the neighbours, and not of all ranks.
    Neighbor {
        send: Offering,
        recv: Blocks,
        neighbors: Arc<Neighbors>,
    },
}

impl Collective {
    fn calls_program(&self) -> bool {
        matches!(
            self,
            Self::Reduce { op: Reduction::User(_), .. }
                | Self::Allreduce { op: Reduction::User(_), .. }
                | Self::ReduceScatter { op: Reduction::User(_), .. }
                | Self::Scan { op: Reduction::User(_), .. }
        )
    }

    /// The two groups of an intercommunicator name the root differently, and may differ in size.
    #[inline(always)]
    fn signature(&self, comm: &Comm) -> Signature {
        let is_intra = comm.remote_group().is_none();
        let sized =
            |call, bytes: Option<usize>| Signature::of(call).with_bytes(bytes.filter(|_| is_intra));
        let rooted = |signature: Signature, root: &Root| match *root {
            Root::Rank(root) if is_intra => signature.with_root(root),
            _ => signature,
        };
        let block = |own: &Option<Buffer>, all: &Option<Blocks>, root: &Root| match all {
            Some(all) if *root == Root::Rank(comm.rank()) => all.equal_size(),
            _ => own.as_ref().map(Buffer::size),
        };
        let spread = |calls: [Call; 2], recv: &Blocks| {
            sized(calls[usize::from(recv.equal_size().is_none())], recv.equal_size())
        };
        // An empty datatype has no kernel to tell the operation by.
        let reduction = |call, operand: &Buffer, op| match operand.size() {
            0 => sized(call, Some(0)),
            bytes if is_intra => sized(call, Some(bytes)).with_op(op),
            _ => Signature::of(call),
        };
        match self {
            Self::Barrier => Signature::of(Call::Barrier),
            Self::Bcast { buffer, root } => rooted(sized(Call::Bcast, Some(buffer.size())), root),
            Self::Gather { send, recv, root, equal: true } => {
                rooted(sized(Call::Gather, block(send, recv, root)), root)
            }
            Self::Scatter { send, recv, root, equal: true } => {
                rooted(sized(Call::Scatter, block(recv, send, root)), root)
            }
            Self::Gather { root, .. } => rooted(Signature::of(Call::Gatherv), root),
            Self::Scatter { root, .. } => rooted(Signature::of(Call::Scatterv), root),
            Self::Allgather { recv, .. } => spread([Call::Allgather, Call::Allgatherv], recv),
            Self::Alltoall { recv, .. } => spread([Call::Alltoall, Call::Alltoallv], recv),
            Self::Reduce { send, recv, op, root } => {
                rooted(reduction(Call::Reduce, send.as_ref().unwrap_or(recv), op), root)
            }
            Self::Allreduce { recv, op, .. } => reduction(Call::Allreduce, recv, op),
            Self::ReduceScatter { send, op, .. } => reduction(Call::ReduceScatter, send, op),
            Self::Scan { send, recv, op, inclusive } => {
                let call = if *inclusive { Call::Scan } else { Call::Exscan };
                reduction(call, send.as_ref().unwrap_or(recv), op)
            }
            Self::Neighbor { .. } => Signature::of(Call::Neighbor),
        }
    }

    async fn run(&self, x: &mut Exchange<'_>) -> Result<()> {
        let result = match x.remote {
            None => self.within_group(x).await,
            Some(_) => Box::pin(inter::run(x, self)).await,
        };
        x.finish(result).await
    }

    async fn within_group(&self, x: &mut Exchange<'_>) -> Result<()> {
        let rank = |root: &Root| match *root {
            Root::Rank(rank) => rank,
            _ => panic!("an intracommunicator's root is a rank"),
        };
        match self {
            Self::Barrier => bcast::barrier(x).await,
            Self::Bcast { buffer, root } => bcast::bcast(x, buffer, rank(root)).await,
            Self::Gather { send, recv, root, equal } => {
                gather::gather(x, send.as_ref(), recv.as_ref(), rank(root), *equal).await
            }
            Self::Scatter { send, recv, root, equal } => {
                gather::scatter(x, send.as_ref(), recv.as_ref(), rank(root), *equal).await
            }
            Self::Allgather { send, recv } => allgather::allgather(x, send.as_ref(), recv).await,
            Self::Alltoall { send, recv } => alltoall::alltoall(x, send.as_ref(), recv).await,
            Self::Reduce { send, recv, op, root } => {
                reduce::reduce(x, send.as_ref().unwrap_or(recv), recv, op, rank(root)).await
            }
            Self::Allreduce { send, recv, op } => {
                reduce::allreduce(x, send.as_ref().unwrap_or(recv), recv, op).await
            }
            Self::ReduceScatter { send, recv, counts, op } => {
                reduce::reduce_scatter(x, send, recv, counts, op).await
            }
            Self::Scan { send, recv, op, inclusive } => {
                scan::scan(x, send.as_ref().unwrap_or(recv), recv, op, *inclusive).await
            }
            Self::Neighbor { send, recv, neighbors } => {
                neighbor::exchange(x, neighbors, send, recv).await
            }
        }
    }
}

/// A collective that can be started any number of times, one after another.
#[derive(Clone, Debug)]
pub struct Persistent(Arc<(Arc<Comm>, Collective, i32)>);

impl Persistent {
    /// Collective over `comm`, though it sends nothing.
    pub fn new(comm: &Arc<Comm>, call: Collective) -> Self {
        Self(Arc::new((Arc::clone(comm), call, comm.next_tag(Class::Persistent))))
    }
}

impl Exchange<'_> {
    #[inline(always)]
    fn carry_out(&mut self, call: &Collective) -> Result<()> {
        self.shortcut(call).unwrap_or_else(|| self.block_on(call))
    }

    #[inline(never)]
    fn block_on(&mut self, call: &Collective) -> Result<()> {
        self.engine.block_on(call.run(self))
    }
}

impl Engine {
    #[inline(always)]
    pub fn collective(&self, comm: &Comm, call: &Collective) -> Result<()> {
        Exchange::next(self, comm, call.signature(comm)).carry_out(call)
    }

    /// The barrier that is part of another call.
    pub(crate) fn barrier_of(&self, comm: &Comm, call: Call) -> Result<()> {
        Exchange::next(self, comm, Signature::of(call)).carry_out(&Collective::Barrier)
    }

    /// The barrier with which [`Self::finalize`] begins.
    pub async fn closing_barrier(&self) -> Result<()> {
        let x = &mut Exchange::next(self, self.world(), Signature::of(Call::Finalize));
        Collective::Barrier.run(x).await
    }

    /// What [`Self::collective`] blocks on, for a task that other ranks' blocking calls must match.
    pub async fn run_collective(&self, comm: &Comm, call: &Collective) -> Result<()> {
        call.run(&mut Exchange::next(self, comm, call.signature(comm))).await
    }

    pub fn icollective(self: &Arc<Self>, comm: &Arc<Comm>, call: Collective) -> Result<RequestId> {
        let (engine, on, tag) =
            (Arc::clone(self), Arc::clone(comm), comm.next_tag(Class::Nonblocking));
        let calls_program = call.calls_program();
        self.spawn_with(comm, |task| task.calls_program = calls_program, async move {
            call.run(&mut Exchange::new(
                &engine,
                &on,
                Class::Nonblocking,
                tag,
                call.signature(&on),
            ))
            .await?;
            Ok(Status::EMPTY)
        })
    }

    pub fn start_collective(self: &Arc<Self>, persistent: &Persistent) -> Result<RequestId> {
        let (engine, shared) = (Arc::clone(self), Arc::clone(&persistent.0));
        let (comm, call, _) = &*persistent.0;
        self.spawn_with(comm, |task| task.calls_program = call.calls_program(), async move {
            let (comm, call, tag) = &*shared;
            call.run(&mut Exchange::new(
                &engine,
                comm,
                Class::Persistent,
                *tag,
                call.signature(comm),
            ))
            .await?;
            Ok(Status::EMPTY)
        })
    }
}

//! Collectives that do not block.

use muster_datatype::Datatype;
use muster_engine::coll::{self, Collective, Reduction};
use muster_engine::{Blocks, Buffer};

use super::Root;
use crate::loan::describe;
use crate::process::{enter, without_unwinding};
use crate::request::{Task, Transfer};
use crate::tracking::Call;
use crate::{BufferMut, Comm, Op, Request, Result};

/// # Nonblocking collectives
///
/// Each works in place on one buffer, and matches only its nonblocking twin at other ranks. Only
/// the first two work on an intercommunicator.
///
/// ```
/// use muster_mpi::Op;
///
/// muster_mpi::run(4, |world| {
///     let request = world.iallreduce(vec![0.25; 1000], Op::SUM)?;
///     // Compute here.
///     assert_eq!(request.wait()?, [1.0; 1000]);
///     Ok(())
/// });
/// ```
impl Comm {
    /// [`Self::barrier`] that does not block.
    #[track_caller]
    pub fn ibarrier(&self) -> Result<Request<Task<()>>> {
        let _visit = self.visit(Call::Ibarrier);
        Ok(Request::new(Task::giving(()), enter()?.icollective(&self.raw, Collective::Barrier)?))
    }

    /// [`Self::bcast`] that does not block.
    #[track_caller]
    pub fn ibcast<B: BufferMut>(
        &self,
        data: B,
        root: impl Into<Root>,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Ibcast);
        let root = self.role(root)?.root;
        self.start(data, None, |buffer| Ok(Collective::Bcast { buffer, root }))
    }

    /// [`Self::gather`] that does not block. At the root `data` has all blocks, with its own in
    /// place. Elsewhere it is the rank's block.
    #[track_caller]
    pub fn igather<B: BufferMut>(&self, data: B, root: usize) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Igather);
        self.start_rooted(data, root, |send, recv, root| Collective::Gather {
            send,
            recv,
            root,
            equal: true,
        })
    }

    /// [`Self::scatter`] that does not block. `data` is as for [`Self::igather`].
    #[track_caller]
    pub fn iscatter<B: BufferMut>(&self, data: B, root: usize) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Iscatter);
        self.start_rooted(data, root, |recv, send, root| Collective::Scatter {
            send,
            recv,
            root,
            equal: true,
        })
    }

    /// [`Self::allgather`] that does not block. This rank's block is in its place in `all`.
    #[track_caller]
    pub fn iallgather<B: BufferMut>(&self, all: B) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Iallgather);
        self.check_intra("call in place")?;
        self.start(all, None, |all| {
            Ok(Collective::Allgather { send: None, recv: self.blocks::<B::Item>(all, None, None)? })
        })
    }

    /// [`Self::alltoall`] that does not block. Each block is replaced by the one from its rank.
    #[track_caller]
    pub fn ialltoall<B: BufferMut>(&self, all: B) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Ialltoall);
        self.check_intra("call in place")?;
        self.start(all, None, |all| {
            Ok(Collective::Alltoall { send: None, recv: self.blocks::<B::Item>(all, None, None)? })
        })
    }

    /// [`Self::reduce`] that does not block. At the root the results replace the operands.
    #[track_caller]
    pub fn ireduce<B: BufferMut>(
        &self,
        items: B,
        op: Op<'static, B::Item>,
        root: usize,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Ireduce);
        let role = self.role(root)?;
        self.start_reduction(items, op, |items, op| match role.is_root {
            true => Collective::Reduce { send: None, recv: items, op, root: role.root },
            false => {
                Collective::Reduce { send: Some(items), recv: Buffer::empty(), op, root: role.root }
            }
        })
    }

    /// [`Self::allreduce_in_place`] that does not block.
    #[track_caller]
    pub fn iallreduce<B: BufferMut>(
        &self,
        items: B,
        op: Op<'static, B::Item>,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Iallreduce);
        self.start_reduction(items, op, |recv, op| Collective::Allreduce { send: None, recv, op })
    }

    /// [`Self::scan`] that does not block. The results replace the operands.
    #[track_caller]
    pub fn iscan<B: BufferMut>(
        &self,
        items: B,
        op: Op<'static, B::Item>,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Iscan);
        self.start_reduction(items, op, |recv, op| Collective::Scan {
            send: None,
            recv,
            op,
            inclusive: true,
        })
    }

    fn start<B: BufferMut>(
        &self,
        mut data: B,
        item: Option<&Datatype>,
        call: impl FnOnce(Buffer) -> Result<Collective>,
    ) -> Result<Request<Transfer<B>>> {
        // SAFETY: the buffer is writable, and the request keeps it.
        let call = call(unsafe { describe(data.items(), item) })?;
        // The first steps run at once, and may already post messages.
        let engine = enter()?;
        let id = without_unwinding(|| engine.icollective(&self.raw, call))?;
        Ok(Request::new(Transfer(data), id))
    }

    /// `call` gets the block of a rank that is not the root, or the root's blocks.
    fn start_rooted<B: BufferMut>(
        &self,
        data: B,
        root: usize,
        call: fn(Option<Buffer>, Option<Blocks>, coll::Root) -> Collective,
    ) -> Result<Request<Transfer<B>>> {
        self.check_intra("call in place")?;
        let role = self.role(root)?;
        self.start(data, None, |data| match role.is_root {
            true => Ok(call(None, Some(self.blocks::<B::Item>(data, None, None)?), role.root)),
            false => Ok(call(Some(data), None, role.root)),
        })
    }

    fn start_reduction<B: BufferMut>(
        &self,
        items: B,
        op: Op<'static, B::Item>,
        call: impl FnOnce(Buffer, Reduction) -> Collective,
    ) -> Result<Request<Transfer<B>>> {
        self.check_intra("call in place")?;
        // SAFETY: the buffer gets its datatype, and it borrows nothing.
        let (op, item) = unsafe { op.into_parts() };
        self.start(items, Some(&item), |items| Ok(call(items, op)))
    }
}

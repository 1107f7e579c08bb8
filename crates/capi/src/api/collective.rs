//! Collectives. Each checks its arguments once, for its blocking, nonblocking and persistent form.

use std::sync::Arc;

use muster_datatype::displaced;
use muster_engine::coll::{Collective, Persistent, Reduction, Root};
use muster_engine::{Blocks, Buffer, Comm};

use super::blocks::{Types, equal, mixed, total, varying};
use super::prelude::*;
use crate::check;
use crate::memory::{Base, buffer};
use crate::object::{comm, datatype, info, op, request};

/// Turns a function that describes a call into the three functions that make it.
macro_rules! collectives {
    ($(
        $blocking:ident, $nonblocking:ident, $persistent:ident
        ($($name:ident: $type:ty),*) |$comm:ident| $describe:expr;
    )+) => {$(
        #[inline(always)]
        pub fn $blocking($($name: $type,)* comm: CommArg) -> Result {
            let $comm = &*comm::get(comm)?;
            Ok(engine().collective($comm, &$describe)?)
        }

        pub fn $nonblocking($($name: $type,)* comm: CommArg, request: Out<MPI_Request>) -> Result {
            let $comm = &*comm::get(comm)?;
            request.put(request::plain(engine().icollective($comm, $describe)?))
        }

        pub fn $persistent(
            $($name: $type,)* comm: CommArg, hints: Arg<MPI_Info>, request: Out<MPI_Request>,
        ) -> Result {
            let $comm = &*comm::get(comm)?;
            info::hints(hints)?;
            let call = Persistent::new($comm, $describe);
            let start = move |_: &Arc<Comm>| Ok(engine().start_collective(&call)?);
            request.put(request::persistent(Arc::clone($comm), start)?)
        }
    )+};
}

pub(super) use collectives;

type RootArg = Arg<c_int>;

collectives! {
    barrier, ibarrier, barrier_init() |comm| Collective::Barrier;

    bcast, ibcast, bcast_init(buf: Output, count: Count, datatype: TypeArg, root: RootArg)
        |comm| match check::root(root, comm)? {
            Root::Null => Collective::Bcast { buffer: Buffer::empty(), root: Root::Null },
            root => Collective::Bcast { buffer: buffer(buf, count, datatype)?, root },
        };

    gather, igather, gather_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg, root: RootArg
    ) |comm| {
        let all = || equal(recvbuf.into(), recvcount, recvtype, comm.peers().size());
        let (send, recv, root) = rooted((sendbuf.into(), sendcount, sendtype), all, root, comm)?;
        Collective::Gather { send, recv, root, equal: true }
    };

    gatherv, igatherv, gatherv_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg, recvbuf: Output,
        recvcounts: Arg<*const impl Int>, displs: Arg<*const impl Int>, recvtype: TypeArg,
        root: RootArg
    ) |comm| {
        let all = || varying(recvbuf.into(), recvcounts, displs, recvtype, comm.peers().size());
        let (send, recv, root) = rooted((sendbuf.into(), sendcount, sendtype), all, root, comm)?;
        Collective::Gather { send, recv, root, equal: false }
    };

    scatter, iscatter, scatter_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg, root: RootArg
    ) |comm| {
        let all = || equal(sendbuf.into(), sendcount, sendtype, comm.peers().size());
        let (recv, send, root) = rooted((recvbuf.into(), recvcount, recvtype), all, root, comm)?;
        Collective::Scatter { send, recv, root, equal: true }
    };

    scatterv, iscatterv, scatterv_init(
        sendbuf: Input, sendcounts: Arg<*const impl Int>, displs: Arg<*const impl Int>,
        sendtype: TypeArg, recvbuf: Output, recvcount: Count, recvtype: TypeArg, root: RootArg
    ) |comm| {
        let all = || varying(sendbuf.into(), sendcounts, displs, sendtype, comm.peers().size());
        let (recv, send, root) = rooted((recvbuf.into(), recvcount, recvtype), all, root, comm)?;
        Collective::Scatter { send, recv, root, equal: false }
    };

    allgather, iallgather, allgather_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg
    ) |comm| {
        let recv = equal(recvbuf.into(), recvcount, recvtype, comm.peers().size())?;
        let send = own((sendbuf.into(), sendcount, sendtype), &recv, comm)?;
        Collective::Allgather { send, recv }
    };

    allgatherv, iallgatherv, allgatherv_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg, recvbuf: Output,
        recvcounts: Arg<*const impl Int>, displs: Arg<*const impl Int>, recvtype: TypeArg
    ) |comm| {
        let recv = varying(recvbuf.into(), recvcounts, displs, recvtype, comm.peers().size())?;
        let send = own((sendbuf.into(), sendcount, sendtype), &recv, comm)?;
        Collective::Allgather { send, recv }
    };

    alltoall, ialltoall, alltoall_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg
    ) |comm| {
        let send = |base| equal(base, sendcount, sendtype, comm.peers().size());
        let send = unless_in_place(sendbuf.into(), comm, send)?;
        exchange(send, equal(recvbuf.into(), recvcount, recvtype, comm.peers().size())?)?
    };

    alltoallv, ialltoallv, alltoallv_init(
        sendbuf: Input, sendcounts: Arg<*const impl Int>, sdispls: Arg<*const impl Int>,
        sendtype: TypeArg,
        recvbuf: Output, recvcounts: Arg<*const impl Int>, rdispls: Arg<*const impl Int>,
        recvtype: TypeArg
    ) |comm| {
        let send = |base| varying(base, sendcounts, sdispls, sendtype, comm.peers().size());
        let send = unless_in_place(sendbuf.into(), comm, send)?;
        exchange(send, varying(recvbuf.into(), recvcounts, rdispls, recvtype, comm.peers().size())?)?
    };

    alltoallw, ialltoallw, alltoallw_init(
        sendbuf: Input, sendcounts: Arg<*const impl Int>, sdispls: Arg<*const impl Int>,
        sendtypes: Types,
        recvbuf: Output, recvcounts: Arg<*const impl Int>, rdispls: Arg<*const impl Int>,
        recvtypes: Types
    ) |comm| {
        let send = |base| mixed(base, sendcounts, sdispls, sendtypes, comm.peers().size());
        let send = unless_in_place(sendbuf.into(), comm, send)?;
        exchange(send, mixed(recvbuf.into(), recvcounts, rdispls, recvtypes, comm.peers().size())?)?
    };

    reduce, ireduce, reduce_init(
        sendbuf: Input, recvbuf: Output, count: Count, datatype: TypeArg, op: OpArg, root: RootArg
    ) |comm| to_root(sendbuf, recvbuf, count, datatype, op, check::root(root, comm)?, comm)?;

    allreduce, iallreduce, allreduce_init(
        sendbuf: Input, recvbuf: Output, count: Count, datatype: TypeArg, op: OpArg
    ) |comm| {
        let (send, recv, op) = operands(sendbuf, recvbuf, count, datatype, op, comm)?;
        Collective::Allreduce { send, recv, op }
    };

    scan, iscan, scan_init(
        sendbuf: Input, recvbuf: Output, count: Count, datatype: TypeArg, op: OpArg
    ) |comm| prefix(sendbuf, recvbuf, count, datatype, op, true, comm)?;

    exscan, iexscan, exscan_init(
        sendbuf: Input, recvbuf: Output, count: Count, datatype: TypeArg, op: OpArg
    ) |comm| prefix(sendbuf, recvbuf, count, datatype, op, false, comm)?;

    reduce_scatter, ireduce_scatter, reduce_scatter_init(
        sendbuf: Input, recvbuf: Output, recvcounts: Arg<*const impl Int>, datatype: TypeArg,
        op: OpArg
    ) |comm| {
        let counts = recvcounts.array(comm.size())?.iter();
        let counts = counts.map(|count| count.natural(MPI_ERR_COUNT));
        scattered(sendbuf, recvbuf, counts.collect::<Result<_>>()?, datatype, op, comm)?
    };

    reduce_scatter_block, ireduce_scatter_block, reduce_scatter_block_init(
        sendbuf: Input, recvbuf: Output, recvcount: Count, datatype: TypeArg, op: OpArg
    ) |comm| {
        let counts = vec![recvcount.natural(MPI_ERR_COUNT)?; comm.size()];
        scattered(sendbuf, recvbuf, counts, datatype, op, comm)?
    };
}

/// What `describe` makes of a buffer, unless it is `MPI_IN_PLACE` on an intracommunicator.
#[inline(always)]
fn unless_in_place<T>(
    base: Base,
    comm: &Comm,
    describe: impl FnOnce(Base) -> Result<T>,
) -> Result<Option<T>> {
    if base.is_in_place() && comm.remote_group().is_none() {
        Ok(None)
    } else {
        describe(base).map(Some)
    }
}

/// Refuses an input that is also the output.
#[inline]
pub(super) fn check_apart(input: Option<&Buffer>, output: &Buffer) -> Result {
    let first =
        |of: &Buffer| (of.size() > 0).then(|| displaced(of.base(), of.datatype().true_lb()));
    let shared = input.and_then(first).is_some_and(|start| Some(start) == first(output));
    ensure!(!shared, MPI_ERR_BUFFER, "the send and receive buffers are the same; see MPI_IN_PLACE");
    Ok(())
}

/// A rank's own block, beside a buffer that has a block for every rank.
fn own(
    (base, count, datatype): (Base, Count, TypeArg),
    all: &Blocks,
    comm: &Comm,
) -> Result<Option<Buffer>> {
    let block = unless_in_place(base, comm, |base| buffer(base, count, datatype))?;
    if comm.remote_group().is_none() {
        check_apart(block.as_ref(), &all.get(comm.rank()))?;
    }
    Ok(block)
}

/// The arguments of a gather or a scatter that count at this rank.
fn rooted(
    block: (Base, Count, TypeArg),
    all: impl FnOnce() -> Result<Blocks>,
    root: RootArg,
    comm: &Comm,
) -> Result<(Option<Buffer>, Option<Blocks>, Root)> {
    let root = check::root(root, comm)?;
    let (block, all) = match root {
        Root::Null => (None, None),
        Root::This => (None, Some(all()?)),
        Root::Rank(rank) if rank == comm.rank() && comm.remote_group().is_none() => {
            let all = all()?;
            (own(block, &all, comm)?, Some(all))
        }
        Root::Rank(_) => (Some(buffer(block.0, block.1, block.2)?), None),
    };
    Ok((block, all, root))
}

fn exchange(send: Option<Blocks>, recv: Blocks) -> Result<Collective> {
    check_apart(send.as_ref().map(|send| send.get(0)).as_ref(), &recv.get(0))?;
    Ok(Collective::Alltoall { send, recv })
}

#[inline(always)]
fn operands(
    sendbuf: Input,
    recvbuf: Output,
    count: Count,
    datatype: TypeArg,
    op: OpArg,
    comm: &Comm,
) -> Result<(Option<Buffer>, Buffer, Reduction)> {
    let recv = buffer(recvbuf, count, datatype)?;
    let send =
        unless_in_place(sendbuf.into(), comm, |base| base.items(0, recv.count(), recv.datatype()))?;
    check_apart(send.as_ref(), &recv)?;
    let op = op::reduction(op, datatype, recv.datatype())?;
    Ok((send, recv, op))
}

fn to_root(
    sendbuf: Input,
    recvbuf: Output,
    count: Count,
    datatype: TypeArg,
    op: OpArg,
    root: Root,
    comm: &Comm,
) -> Result<Collective> {
    let (send, recv) = match root {
        // Nothing else is significant here, and all that the call does is take its turn.
        Root::Null => return Ok(Collective::Bcast { buffer: Buffer::empty(), root }),
        Root::This => (None, buffer(recvbuf, count, datatype)?),
        Root::Rank(rank) if rank == comm.rank() && comm.remote_group().is_none() => {
            let (send, recv, op) = operands(sendbuf, recvbuf, count, datatype, op, comm)?;
            return Ok(Collective::Reduce { send, recv, op, root });
        }
        Root::Rank(_) => (Some(buffer(sendbuf, count, datatype)?), Buffer::empty()),
    };
    let op = op::reduction(op, datatype, send.as_ref().unwrap_or(&recv).datatype())?;
    Ok(Collective::Reduce { send, recv, op, root })
}

fn prefix(
    sendbuf: Input,
    recvbuf: Output,
    count: Count,
    datatype: TypeArg,
    op: OpArg,
    inclusive: bool,
    comm: &Comm,
) -> Result<Collective> {
    ensure!(comm.remote_group().is_none(), MPI_ERR_COMM, "comm must not be an intercommunicator");
    let is_apart = !Base::from(sendbuf).is_in_place() && sendbuf.get() != recvbuf.get();
    if !inclusive && comm.rank() == 0 && is_apart {
        // Rank 0 gets no result, and need give no buffer for one.
        let send = buffer(sendbuf, count, datatype)?;
        let op = op::reduction(op, datatype, send.datatype())?;
        return Ok(Collective::Scan { send: Some(send), recv: Buffer::empty(), op, inclusive });
    }
    let (send, recv, op) = operands(sendbuf, recvbuf, count, datatype, op, comm)?;
    Ok(Collective::Scan { send, recv, op, inclusive })
}

fn scattered(
    sendbuf: Input,
    recvbuf: Output,
    counts: Vec<usize>,
    datatype: TypeArg,
    op: OpArg,
    comm: &Comm,
) -> Result<Collective> {
    let (map, recvbuf) = (datatype::committed(datatype)?, Base::from(recvbuf));
    let total = total(counts.iter().copied().try_fold(0, usize::checked_add), "recvcounts")?;
    let recv = recvbuf.items(0, counts[comm.rank()], &map)?;
    let send = unless_in_place(sendbuf.into(), comm, |base| base.items(0, total, &map))?;
    check_apart(send.as_ref(), &recv)?;
    let send = send.map_or_else(|| recvbuf.items(0, total, &map), Ok)?;
    Ok(Collective::ReduceScatter { send, recv, counts, op: op::reduction(op, datatype, &map)? })
}

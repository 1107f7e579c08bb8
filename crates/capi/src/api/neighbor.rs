//! Neighbourhood collectives.

use std::sync::Arc;

use muster_engine::coll::{Collective, Offering, Persistent};
use muster_engine::{Blocks, Comm};

use super::blocks::{Types, equal, mixed, varying};
use super::collective::collectives;
use super::prelude::*;
use crate::memory::buffer;
use crate::object::{comm, info, request};

/// `send` and `recv` describe the buffers, given the numbers of destinations and of sources.
fn describe(
    comm: &Comm,
    send: impl FnOnce(usize) -> Result<Offering>,
    recv: impl FnOnce(usize) -> Result<Blocks>,
) -> Result<Collective> {
    let placement = comm::extras(comm).placement.get();
    let placement = placement.ok_or_else(|| error!(MPI_ERR_TOPOLOGY, "comm has no topology"))?;
    let neighbors = Arc::clone(&placement.neighbors);
    let (send, recv) = (send(neighbors.destinations.len())?, recv(neighbors.sources.len())?);
    Ok(Collective::Neighbor { send, recv, neighbors })
}

/// A rank with no destinations need give no buffer.
fn same(base: Input, count: Count, datatype: TypeArg, destinations: usize) -> Result<Offering> {
    match destinations {
        0 => equal(base.into(), count, datatype, 0).map(Offering::Each),
        _ => buffer(base, count, datatype).map(Offering::Same),
    }
}

collectives! {
    neighbor_allgather, ineighbor_allgather, neighbor_allgather_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg
    ) |comm| describe(
        comm,
        |peers| same(sendbuf, sendcount, sendtype, peers),
        |peers| equal(recvbuf.into(), recvcount, recvtype, peers),
    )?;

    neighbor_allgatherv, ineighbor_allgatherv, neighbor_allgatherv_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg, recvbuf: Output,
        recvcounts: Arg<*const impl Int>, displs: Arg<*const impl Int>, recvtype: TypeArg
    ) |comm| describe(
        comm,
        |peers| same(sendbuf, sendcount, sendtype, peers),
        |peers| varying(recvbuf.into(), recvcounts, displs, recvtype, peers),
    )?;

    neighbor_alltoall, ineighbor_alltoall, neighbor_alltoall_init(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg
    ) |comm| describe(
        comm,
        |peers| equal(sendbuf.into(), sendcount, sendtype, peers).map(Offering::Each),
        |peers| equal(recvbuf.into(), recvcount, recvtype, peers),
    )?;

    neighbor_alltoallv, ineighbor_alltoallv, neighbor_alltoallv_init(
        sendbuf: Input, sendcounts: Arg<*const impl Int>, sdispls: Arg<*const impl Int>,
        sendtype: TypeArg,
        recvbuf: Output, recvcounts: Arg<*const impl Int>, rdispls: Arg<*const impl Int>,
        recvtype: TypeArg
    ) |comm| describe(
        comm,
        |peers| varying(sendbuf.into(), sendcounts, sdispls, sendtype, peers).map(Offering::Each),
        |peers| varying(recvbuf.into(), recvcounts, rdispls, recvtype, peers),
    )?;

    neighbor_alltoallw, ineighbor_alltoallw, neighbor_alltoallw_init(
        sendbuf: Input, sendcounts: Arg<*const impl Int>, sdispls: Arg<*const MPI_Aint>,
        sendtypes: Types,
        recvbuf: Output, recvcounts: Arg<*const impl Int>, rdispls: Arg<*const MPI_Aint>,
        recvtypes: Types
    ) |comm| describe(
        comm,
        |peers| mixed(sendbuf.into(), sendcounts, sdispls, sendtypes, peers).map(Offering::Each),
        |peers| mixed(recvbuf.into(), recvcounts, rdispls, recvtypes, peers),
    )?;
}

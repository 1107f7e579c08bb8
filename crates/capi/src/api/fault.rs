//! Going on after processes have died (ULFM).

use std::sync::Arc;

use muster_engine::{Comm, Status};

use super::prelude::*;
use crate::object::{comm, group, request};

pub fn x_comm_revoke(comm: CommArg) -> Result {
    engine().revoke(&*comm::hold(comm)?);
    Ok(())
}

pub fn x_comm_is_revoked(comm: CommArg, flag: Out<c_int>) -> Result {
    flag.put(engine().is_revoked(&*comm::hold(comm)?).into())
}

pub fn x_comm_get_failed(comm: CommArg, failedgrp: Out<MPI_Group>) -> Result {
    let comm = comm::hold(comm)?;
    failedgrp.put(group::adopt(engine().failed(&comm), comm::session(&comm).cloned())?)
}

pub fn x_comm_ack_failed(comm: CommArg, num_to_ack: Arg<c_int>, num_acked: Out<c_int>) -> Result {
    let (comm, count) = (comm::hold(comm)?, num_to_ack.natural(MPI_ERR_ARG)?);
    num_acked.put(engine().ack_failed(&comm, count) as c_int)
}

pub fn x_comm_failure_ack(comm: CommArg) -> Result {
    engine().ack_failed(&*comm::hold(comm)?, usize::MAX);
    Ok(())
}

pub fn x_comm_failure_get_acked(comm: CommArg, failedgrp: Out<MPI_Group>) -> Result {
    let comm = comm::hold(comm)?;
    let count = engine().ack_failed(&comm, 0);
    let acknowledged = engine().failed(&comm).include(0..count as i64)?;
    failedgrp.put(group::adopt(acknowledged, comm::session(&comm).cloned())?)
}

pub fn x_comm_agree(comm: CommArg, flag: Out<c_int>) -> Result {
    let comm = comm::hold(comm)?;
    let (agreed, result) = engine().block_on(engine().agree(&comm, flag.get().get() as u32));
    flag.set(agreed as c_int);
    Ok(result?)
}

pub fn x_comm_iagree(comm: CommArg, flag: Out<c_int>, request: Out<MPI_Request>) -> Result {
    let (comm, own, flag) = (comm::hold(comm)?, flag.get().get() as u32, flag.defer());
    let held = Arc::clone(&comm);
    let agreeing = async move {
        let (agreed, result) = engine().agree(&held, own).await;
        flag.set(agreed as c_int);
        result.map(|()| Status::EMPTY)
    };
    request.put(request::plain(engine().spawn(&comm, agreeing)?))
}

pub fn x_comm_shrink(comm: CommArg, newcomm: Out<MPI_Comm>) -> Result {
    let parent = comm::hold(comm)?;
    newcomm.set(MPI_COMM_NULL);
    newcomm.put(comm::adopt(engine().block_on(engine().shrink(&parent)), &parent)?)
}

/// Unlike a duplicate, the result has no group until the end, and so gets its handle only then.
pub fn x_comm_ishrink(comm: CommArg, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>) -> Result {
    let parent = comm::hold(comm)?;
    newcomm.set(MPI_COMM_NULL);
    let (held, newcomm) = (Arc::clone(&parent), newcomm.defer());
    let shrinking = async move {
        let handle = comm::adopt(engine().shrink(&held).await, &held);
        // Only a full table of handles refuses one.
        newcomm.set(handle.map_err(|_| muster_engine::Error::NoMemory(size_of::<Comm>()))?);
        Ok(Status::EMPTY)
    };
    request.put(request::plain(engine().spawn(&parent, shrinking)?))
}

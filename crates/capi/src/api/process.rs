//! Processes of other jobs.

use muster_engine::coll::Collective;

use super::comm::{comm_free, freeable};
use super::prelude::*;
use crate::object::comm;

/// No call that spawns a process is implemented.
pub fn comm_get_parent(parent: Out<MPI_Comm>) -> Result {
    parent.put(MPI_COMM_NULL)
}

pub fn comm_disconnect(comm: Out<MPI_Comm>) -> Result {
    freeable(comm.get())?;
    let held = comm::hold(comm.get())?;
    engine()
        .collective(&held, &Collective::Barrier)
        .map_err(|cause| Error::from(cause).on(&held))?;
    drop(held);
    comm_free(comm)
}

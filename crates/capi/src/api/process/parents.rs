//! The communicator to a spawned process's parents.

use std::sync::{Arc, OnceLock};

use crate::api::prelude::*;
use crate::object::comm::{self, COMMS};
use crate::runtime;

/// Its handle and its context.
static PARENTS: OnceLock<(MPI_Comm, u64)> = OnceLock::new();

/// Once the predefined communicators have their handlers.
pub fn adopt_parents() -> Result {
    let Some(parents) = runtime::get().parents.take() else { return Ok(()) };
    let handle = comm::adopt(Some(Arc::clone(&parents)), engine().world())?;
    comm::set_name(&parents, b"MPI_COMM_PARENT".to_vec());
    PARENTS.get_or_init(|| (handle, parents.context()));
    Ok(())
}

pub fn comm_get_parent(parent: Out<MPI_Comm>) -> Result {
    // Once it is freed, its handle may come to mean another communicator.
    let is_alive = |&&(handle, context): &&(MPI_Comm, u64)| {
        COMMS.find(handle).is_some_and(|comm| comm.context() == context)
    };
    parent.put(PARENTS.get().filter(is_alive).map_or(MPI_COMM_NULL, |(handle, _)| *handle))
}

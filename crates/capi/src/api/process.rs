//! Processes of other jobs.

mod keys;
mod meeting;
mod name;
mod parents;
mod port;
mod spawn;

pub use name::{lookup_name, publish_name, unpublish_name};
pub use parents::{Parents, comm_get_parent};
pub use port::{close_port, comm_accept, comm_connect, comm_join, open_port};
pub use spawn::{comm_spawn, comm_spawn_multiple};

use super::comm::{comm_free, freeable};
use super::prelude::*;
use crate::object::comm;

/// It frees even when it reports a death or a revocation, since survivors may wait for that.
pub fn comm_disconnect(comm: Out<MPI_Comm>) -> Result {
    freeable(comm.get())?;
    let held = comm::hold(comm.get())?;
    let quiet = engine().quiesce(&held).map_err(|cause| Error::from(cause).on(&held));
    drop(held);
    quiet.and(comm_free(comm))
}

/// For `MPI_Finalize`, which may wait for the very processes that wait at a port.
pub fn withdraw_ports_and_names() {
    name::unpublish_all();
    port::close_all();
}

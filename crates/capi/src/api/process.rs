//! Processes of other jobs.

mod name;
mod parents;
mod port;
mod spawn;

pub use name::{lookup_name, publish_name, unpublish_name};
pub use parents::{adopt_parents, comm_get_parent};
pub use port::{close_port, comm_accept, comm_connect, comm_join, open_port};
pub use spawn::{comm_spawn, comm_spawn_multiple};

use muster_runtime::Class;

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

fn code_of(class: Class) -> c_int {
    match class {
        Class::Other => MPI_ERR_OTHER,
        Class::Arg => MPI_ERR_ARG,
        Class::Info => MPI_ERR_INFO,
        Class::InfoValue => MPI_ERR_INFO_VALUE,
        Class::Port => MPI_ERR_PORT,
        Class::Spawn => MPI_ERR_SPAWN,
    }
}

impl From<muster_runtime::Error> for Error {
    #[cold]
    fn from(cause: muster_runtime::Error) -> Self {
        match cause {
            muster_runtime::Error::Engine(cause) => cause.into(),
            _ => error!(code_of(cause.class()), "{cause}"),
        }
    }
}

/// What a root has met, on its way to the other ranks.
impl From<Error> for muster_runtime::Error {
    fn from(error: Error) -> Self {
        let class = Class::ALL.into_iter().find(|&class| code_of(class) == error.0.class);
        Self::Failed { class: class.unwrap_or(Class::Other), message: error.0.message }
    }
}

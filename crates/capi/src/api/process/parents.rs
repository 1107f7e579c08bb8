//! A spawn, as the children see it.

use std::sync::{Arc, OnceLock};

use muster_bootstrap::abroad::Terms;
use muster_bootstrap::spawn::unpack;
use muster_bootstrap::{InitialErrhandler, Membership};
use muster_engine::{Comm, Engine};
use parking_lot::Mutex;

use super::meeting::{at_root, meet, share, vigil};
use crate::api::prelude::*;
use crate::object::comm::{self, COMMS};
use crate::object::info::Info;
use crate::runtime;

/// Empty in a process that was not spawned.
#[derive(Default)]
pub struct Parents {
    /// Until it has its handle.
    comm: Mutex<Option<Arc<Comm>>>,
    /// The handle and the context.
    adopted: OnceLock<(MPI_Comm, u64)>,
    /// What the spawn adds to `MPI_INFO_ENV`.
    pub keys: Info,
}

impl Parents {
    /// Part of `MPI_Init`, with no runtime yet. It applies the spawn's keys to `membership`.
    pub fn meet(engine: &Engine, terms: &Terms, membership: &mut Membership) -> Result<Self> {
        let Some(port) = &membership.parent else { return Ok(Self::default()) };
        let (world, explain) =
            (engine.world(), |cause| error!(MPI_ERR_SPAWN, "cannot reach the parents: {cause}"));
        let vigil = &mut vigil(engine, world);
        let line = at_root(engine, world, 0, || port.call(terms, vigil).map_err(explain))?;
        let comm = meet(engine, world, 0, line.as_ref(), vigil)?;
        // They come once the root has committed, so the program never runs before that.
        let programs = at_root(engine, world, 0, || {
            let line = line.as_ref().expect("rank 0 has the line");
            let len = line.swap(&[], 1, vigil).map_err(explain)?[0];
            let mut programs = vec![0; len as usize];
            line.trade(&[], &mut programs, vigil).map(|()| programs).map_err(explain)
        })?;
        let programs = share(engine, world, 0, &programs.unwrap_or_default())?;
        let mut fields = unpack(unpack(&programs).nth(membership.appnum).unwrap_or_default());
        let pairs = std::iter::from_fn(|| Some((fields.next()?.to_vec(), fields.next()?.to_vec())));
        let mut keys = Info(pairs.collect());
        let text = |key| keys.get(key).and_then(|value| str::from_utf8(value).ok());
        let handler = text("mpi_initial_errhandler").and_then(InitialErrhandler::from_name);
        membership.initial_errhandler = handler.unwrap_or_default();
        membership.appnum =
            text("appnum").and_then(|it| it.parse().ok()).unwrap_or(membership.appnum);
        keys.set("mpi_initial_errhandler", membership.initial_errhandler.name());
        Ok(Self { comm: Some(comm).into(), adopted: OnceLock::new(), keys })
    }

    /// Once the predefined communicators have their handlers.
    pub fn adopt(&self) -> Result {
        let Some(parents) = self.comm.lock().take() else { return Ok(()) };
        let handle = comm::adopt(Some(Arc::clone(&parents)), engine().world())?;
        *comm::extras(&parents).name.lock() = b"MPI_COMM_PARENT".to_vec();
        self.adopted.get_or_init(|| (handle, parents.context()));
        Ok(())
    }
}

pub fn comm_get_parent(parent: Out<MPI_Comm>) -> Result {
    // Once it is freed, its handle may come to mean another communicator.
    let is_alive = |&&(handle, context): &&(MPI_Comm, u64)| {
        COMMS.find(handle).is_some_and(|comm| comm.context() == context)
    };
    let adopted = runtime::get().parents.adopted.get();
    parent.put(adopted.filter(is_alive).map_or(MPI_COMM_NULL, |(handle, _)| *handle))
}

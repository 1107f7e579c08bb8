//! A spawn, as the children see it.

use std::sync::Arc;

use muster_bootstrap::abroad::Terms;
use muster_bootstrap::spawn::unpack;
use muster_bootstrap::{InitialErrhandler, Membership};
use muster_engine::{Comm, Engine};
use parking_lot::Mutex;

use crate::error::failed;
use crate::meeting::{at_root, meet, share, vigil};
use crate::{Info, Result};

/// Empty in a process that was not spawned.
#[derive(Default)]
pub struct Parents {
    comm: Mutex<Option<Arc<Comm>>>,
    /// What the spawn adds to `MPI_INFO_ENV`.
    pub keys: Info,
}

impl Parents {
    /// It applies the spawn's keys to `membership`.
    pub(crate) fn meet(
        engine: &Engine,
        terms: &Terms,
        membership: &mut Membership,
    ) -> Result<Self> {
        let Some(port) = &membership.parent else { return Ok(Self::default()) };
        let (world, explain) =
            (engine.world(), |cause| failed!(Spawn, "cannot reach the parents: {cause}"));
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
        Ok(Self { comm: Some(comm).into(), keys })
    }

    /// The intercommunicator to them, which only the first caller gets.
    pub fn take(&self) -> Option<Arc<Comm>> {
        self.comm.lock().take()
    }
}

//! Requests. Most handles are an engine's id and nothing more.

use std::sync::Arc;

use muster_engine::partitioned::{PartitionedRecv, PartitionedSend};
use muster_engine::{Comm, Outcome, RequestId};
use parking_lot::Mutex;

use super::file::Operation;
use super::status::StatusOut;
use crate::abi::*;
use crate::arg::{Arg, Out};
use crate::callback::RequestFunctions;
use crate::error::{Error, Result, ensure, error};
use crate::runtime::engine;
use crate::table::{Bits, Kind, Table};

static SPECIAL: Table<Special> = Table::new(Kind {
    number: 11,
    noun: "a request",
    class: MPI_ERR_REQUEST,
    null: MPI_REQUEST_NULL,
});

const PLAIN: u32 = u32::MAX << RequestId::BITS;

/// A request that is more than one of the engine's.
pub enum Special {
    Persistent {
        start: Box<dyn Fn() -> Result<RequestId> + Send + Sync>,
        active: Mutex<Option<RequestId>>,
        partitioned: Option<(Arc<Comm>, Partitioned)>,
    },
    Generalized {
        id: RequestId,
        functions: RequestFunctions,
        stage: Mutex<Stage>,
    },
    File {
        id: RequestId,
        operation: Arc<Operation>,
    },
}

#[derive(Clone)]
pub enum Partitioned {
    Send(Arc<PartitionedSend>),
    Recv(Arc<PartitionedRecv>),
}

/// A generalized request ends when it is both complete and let go of, in either order.
#[derive(Default)]
pub struct Stage {
    complete: bool,
    freed: bool,
}

#[inline(always)]
pub fn plain(id: RequestId) -> MPI_Request {
    MPI_Request::from_bits(PLAIN | id.bits())
}

#[inline(always)]
pub fn as_plain(handle: MPI_Request) -> Option<RequestId> {
    (handle.bits() & PLAIN == PLAIN).then_some(RequestId::from_bits(handle.bits()))
}

pub fn persistent(
    comm: Arc<Comm>,
    start: impl Fn(&Arc<Comm>) -> Result<RequestId> + Send + Sync + 'static,
) -> Result<MPI_Request> {
    let start = Box::new(move || start(&comm).map_err(|error| error.on(&comm)));
    SPECIAL.insert(Special::Persistent { start, active: Mutex::default(), partitioned: None })
}

pub fn partitioned(comm: Arc<Comm>, side: Partitioned) -> Result<MPI_Request> {
    let partitioned = Some((Arc::clone(&comm), side.clone()));
    let start = Box::new(move || {
        let started = match &side {
            Partitioned::Send(send) => send.start(),
            Partitioned::Recv(receive) => receive.start(),
        };
        started.map_err(|cause| Error::from(cause).on(&comm))
    });
    SPECIAL.insert(Special::Persistent { start, active: Mutex::default(), partitioned })
}

pub fn generalized(functions: RequestFunctions) -> Result<MPI_Request> {
    let id = engine().start_external()?;
    SPECIAL.insert(Special::Generalized { id, functions, stage: Mutex::default() })
}

pub fn on_file(id: RequestId, operation: Arc<Operation>) -> Result<MPI_Request> {
    SPECIAL.insert(Special::File { id, operation })
}

/// Whether this is only the news of a death, for a wildcard receive that stays posted.
#[inline(always)]
pub fn is_interruption(outcome: &Outcome) -> bool {
    let error = outcome.failure.as_ref().map(|failure| &failure.error);
    matches!(error, Some(muster_engine::Error::ProcFailedPending(_)))
}

/// A request argument, decoded.
pub struct Request {
    handle: Arg<MPI_Request>,
    /// The operation in progress. Missing if the request is null or inactive.
    id: Option<RequestId>,
    special: Option<Arc<Special>>,
}

impl Request {
    #[inline(always)]
    pub fn get(handle: Arg<MPI_Request>) -> Result<Self> {
        match as_plain(handle.get()) {
            None if handle.get() != MPI_REQUEST_NULL => Self::special(handle),
            id => Ok(Self { handle, id, special: None }),
        }
    }

    fn special(handle: Arg<MPI_Request>) -> Result<Self> {
        let special = Arc::clone(&*SPECIAL.get(handle)?);
        let id = match &*special {
            Special::Persistent { active, .. } => *active.lock(),
            Special::Generalized { stage, .. } if stage.lock().freed => {
                return Err(SPECIAL.refuse(handle));
            }
            Special::Generalized { id, .. } | Special::File { id, .. } => Some(*id),
        };
        Ok(Self { handle, id, special: Some(special) })
    }

    pub fn not_null(handle: Arg<MPI_Request>) -> Result<Self> {
        if handle.get() == MPI_REQUEST_NULL {
            Err(SPECIAL.refuse(handle))
        } else {
            Self::get(handle)
        }
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.id.is_some()
    }

    pub fn partitioned(&self) -> Option<&(Arc<Comm>, Partitioned)> {
        match self.special.as_deref()? {
            Special::Persistent { partitioned, .. } => partitioned.as_ref(),
            _ => None,
        }
    }

    /// Asks the engine about the operation in progress, if there is one.
    #[inline(always)]
    pub fn ask<R>(
        &self,
        ask: impl FnOnce(RequestId) -> muster_engine::Result<R>,
    ) -> Result<Option<R>> {
        self.id.map(ask).transpose().map_err(|cause| Error::from(cause).about(self.handle.name()))
    }

    /// The outcome, if the request is active and has ended.
    #[inline]
    pub fn peek(&self) -> Result<Option<Outcome>> {
        Ok(self.ask(|id| engine().peek(id))?.flatten())
    }

    /// Fills in the status of a request that has ended.
    #[inline(always)]
    pub fn report(&self, outcome: Outcome, status: StatusOut) -> Result {
        match self.special.as_deref() {
            None | Some(Special::Persistent { .. }) => status.report(outcome),
            Some(Special::File { operation, .. }) => operation.report(status),
            Some(Special::Generalized { functions, .. }) => {
                let mut filled = outcome.status.into();
                let result = functions.query(&mut filled);
                status.set(filled);
                result
            }
        }
    }

    /// Finishes with a request whose outcome has been taken from the engine, unless it stays.
    #[inline(always)]
    pub fn conclude(&self, slot: Out<MPI_Request>, outcome: Outcome, status: StatusOut) -> Result {
        if is_interruption(&outcome) {
            return status.report(outcome);
        }
        let result = self.report(outcome, status);
        match self.special.as_deref() {
            None => slot.set(MPI_REQUEST_NULL),
            Some(Special::Persistent { active, .. }) => *active.lock() = None,
            Some(Special::File { .. }) => {
                slot.set(MPI_REQUEST_NULL);
                SPECIAL.release(self.handle.get());
            }
            Some(Special::Generalized { functions, .. }) => {
                slot.set(MPI_REQUEST_NULL);
                return result.and(self.discard(functions));
            }
        }
        result
    }

    fn discard(&self, functions: &RequestFunctions) -> Result {
        SPECIAL.release(self.handle.get());
        functions.free()
    }

    pub fn start(&self) -> Result {
        let name = self.handle.name();
        let Some(Special::Persistent { start, active, .. }) = self.special.as_deref() else {
            return Err(error!(MPI_ERR_REQUEST, "{name} is not a persistent request"));
        };
        ensure!(self.id.is_none(), MPI_ERR_REQUEST, "{name} is active already");
        let id = start()?;
        *active.lock() = Some(id);
        Ok(())
    }

    pub fn cancel(&self) -> Result {
        if let Some(Special::Generalized { functions, stage, .. }) = self.special.as_deref() {
            let complete = stage.lock().complete;
            return functions.cancel(complete);
        }
        self.ask(|id| engine().cancel(id)).map(drop)
    }

    pub fn free(&self, slot: Out<MPI_Request>) -> Result {
        match self.special.as_deref() {
            Some(Special::Generalized { .. }) => {
                // It is gone even if its callback fails.
                slot.set(MPI_REQUEST_NULL);
                return self.advance(|stage| &mut stage.freed);
            }
            Some(Special::File { id, operation }) => {
                operation.file.keep_orphan(*id, Arc::clone(operation));
            }
            _ => drop(self.ask(|id| engine().release(id))?),
        }
        SPECIAL.release(self.handle.get());
        slot.put(MPI_REQUEST_NULL)
    }

    /// `MPI_Grequest_complete`, the one call that may follow `MPI_Request_free`.
    pub fn complete(handle: Arg<MPI_Request>) -> Result {
        let special = SPECIAL.find(handle.get()).map(|special| Arc::clone(&special));
        Self { handle, id: None, special }.advance(|stage| &mut stage.complete)
    }

    fn advance(&self, flag: fn(&mut Stage) -> &mut bool) -> Result {
        let name = self.handle.name();
        let Some(Special::Generalized { id, functions, stage }) = self.special.as_deref() else {
            return Err(error!(MPI_ERR_REQUEST, "{name} is not a generalized request"));
        };
        let mut stage = stage.lock();
        let repeated = std::mem::replace(flag(&mut stage), true);
        ensure!(!repeated, MPI_ERR_REQUEST, "this call has been made on {name} already");
        if stage.complete {
            engine().complete_external(*id)?;
        }
        if !(stage.complete && stage.freed) {
            return Ok(());
        }
        drop(stage);
        engine().release(*id)?;
        self.discard(functions)
    }
}

//! Communicators: the engine's, with what the C API hangs on them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use muster_engine::coll::Neighbors;
use muster_engine::coll::topology::Topology;
use muster_engine::{Comm, Engine};
use parking_lot::Mutex;

use super::attribute::Attributes;
use super::buffer::Attachment;
use super::errhandler::Handler;
use super::info::Info;
use super::session::{Ancestor, Session};
use crate::abi::*;
use crate::arg::Arg;
use crate::error::{Result, ensure};
use crate::runtime::engine;
use crate::table::{Kind, Ref, Table};

pub static COMMS: Table<Comm> = Table::new(Kind {
    number: 1,
    noun: "a communicator",
    class: MPI_ERR_COMM,
    null: MPI_COMM_NULL,
});

/// Whether the program has given `MPI_COMM_SELF` an error handler.
static SELF_HAS_HANDLER: AtomicBool = AtomicBool::new(false);

/// These last as long as the engine's communicator, so a request can still fail after the free.
pub struct Extras {
    pub handle: MPI_Comm,
    handler: Mutex<Handler>,
    pub name: Mutex<Vec<u8>>,
    pub hints: Mutex<Info>,
    pub attributes: Attributes,
    /// Duplicates share it.
    pub placement: OnceLock<Arc<Placement>>,
    pub buffer: Attachment,
    session: Ancestor,
}

/// A virtual topology, and this process's neighbours in it.
pub struct Placement {
    pub topology: Topology,
    pub neighbors: Arc<Neighbors>,
}

impl Extras {
    pub fn handler(&self) -> Handler {
        self.handler.lock().clone()
    }
}

pub fn set_handler(comm: &Comm, handler: Handler) {
    SELF_HAS_HANDLER.fetch_or(extras(comm).handle == MPI_COMM_SELF, Ordering::Relaxed);
    comm.set_fatal(handler.is_fatal());
    *extras(comm).handler.lock() = handler;
}

pub fn set_name(comm: &Comm, name: Vec<u8>) {
    comm.set_name(&name);
    *extras(comm).name.lock() = name;
}

fn attach(comm: &Comm, handle: MPI_Comm, handler: Handler, name: &str, session: Ancestor) {
    comm.set_fatal(handler.is_fatal());
    let (handler, name) = (handler.into(), Mutex::new(name.into()));
    let extras = Extras {
        handle,
        handler,
        name,
        hints: Mutex::default(),
        attributes: Attributes::default(),
        placement: OnceLock::new(),
        buffer: Attachment::new(),
        session,
    };
    comm.attachment.get_or_init(|| Box::new(extras));
}

pub fn extras(comm: &Comm) -> &Extras {
    comm.attachment.get().and_then(|any| any.downcast_ref()).expect("a communicator was adopted")
}

/// It takes a communicator of the library's own too.
pub fn session(comm: &Comm) -> Option<&Arc<Session>> {
    comm.attachment.get()?.downcast_ref::<Extras>()?.session.as_ref()
}

pub fn adopt_predefined(engine: &Engine, handler: MPI_Errhandler) {
    attach(engine.world(), MPI_COMM_WORLD, Handler::predefined(handler), "MPI_COMM_WORLD", None);
    attach(engine.own(), MPI_COMM_SELF, Handler::predefined(handler), "MPI_COMM_SELF", None);
}

/// Gives a new communicator a handle, and its parent's error handler and session.
pub fn adopt(comm: Option<Arc<Comm>>, parent: &Comm) -> Result<MPI_Comm> {
    let Some(comm) = comm else { return Ok(MPI_COMM_NULL) };
    adopt_with(comm, extras(parent).handler(), session(parent).cloned())
}

pub fn adopt_with(comm: Arc<Comm>, handler: Handler, session: Ancestor) -> Result<MPI_Comm> {
    let adopted = COMMS.insert_with(|handle| {
        attach(&comm, handle, handler, "", session);
        Arc::clone(&comm)
    });
    adopted.inspect_err(|_| engine().free(comm))
}

/// Frees the handle of a communicator whose attributes are gone.
pub fn release(handle: MPI_Comm) {
    if let Some(comm) = COMMS.release(handle) {
        engine().free(comm);
    }
}

#[inline(always)]
fn lookup(handle: MPI_Comm) -> Option<Ref<Comm>> {
    match handle {
        MPI_COMM_WORLD => Some(Ref::of(engine().world())),
        MPI_COMM_SELF => Some(Ref::of(engine().own())),
        _ => COMMS.find(handle),
    }
}

pub fn find(handle: MPI_Comm) -> Option<Arc<Comm>> {
    lookup(handle).map(|comm| Arc::clone(&comm))
}

/// For calls that send nothing. Bindings make them on the result of an unfinished `MPI_Comm_idup`.
#[inline(always)]
pub fn local(handle: Arg<MPI_Comm>) -> Result<Ref<Comm>> {
    lookup(handle.get()).ok_or_else(|| COMMS.refuse(handle))
}

#[inline(always)]
pub fn get(handle: Arg<MPI_Comm>) -> Result<Ref<Comm>> {
    let (comm, name) = (local(handle)?, handle.name());
    ensure!(comm.is_ready(), MPI_ERR_COMM, "the MPI_Comm_idup that makes {name} has not completed");
    Ok(comm)
}

/// As [`get`], with no reason.
#[inline(always)]
pub fn ready(handle: MPI_Comm) -> Option<Ref<Comm>> {
    lookup(handle).filter(|comm| comm.is_ready())
}

/// For calls that run the program's callbacks, or block with no request to keep it alive.
pub fn hold(handle: Arg<MPI_Comm>) -> Result<Arc<Comm>> {
    Ok(Arc::clone(&*get(handle)?))
}

pub fn intra(handle: Arg<MPI_Comm>) -> Result<Arc<Comm>> {
    let (comm, name) = (hold(handle)?, handle.name());
    ensure!(comm.remote_group().is_none(), MPI_ERR_COMM, "{name} must not be an intercommunicator");
    Ok(comm)
}

pub fn inter(handle: Arg<MPI_Comm>) -> Result<Arc<Comm>> {
    let (comm, name) = (hold(handle)?, handle.name());
    ensure!(comm.remote_group().is_some(), MPI_ERR_COMM, "{name} must be an intercommunicator");
    Ok(comm)
}

/// Whose handler hears of an error that concerns no communicator. Since MPI-4.0 that is
/// `MPI_COMM_SELF`; older programs set only that of `MPI_COMM_WORLD`, and keep working.
pub fn for_stray_errors() -> Arc<Comm> {
    Arc::clone(if SELF_HAS_HANDLER.load(Ordering::Relaxed) {
        engine().own()
    } else {
        engine().world()
    })
}

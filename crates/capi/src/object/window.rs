//! Windows: the engine's, with what the C API hangs on them.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use muster_engine::Comm;
use muster_engine::rma::{self, Flavor, Means, Window};
use parking_lot::Mutex;

use super::attribute::Attributes;
use super::errhandler::Handler;
use super::info::Info;
use super::session::Ancestor;
use crate::abi::*;
use crate::arg::Arg;
use crate::callback::Opaque;
use crate::error::{Error, Result, error};
use crate::runtime::engine;
use crate::table::{Kind, Ref, Table};

pub static WINDOWS: Table<Window> =
    Table::new(Kind { number: 8, noun: "a window", class: MPI_ERR_WIN, null: MPI_WIN_NULL });

/// These hang on the window's communicator, so that its requests find their error handler.
pub struct Extras {
    pub handle: MPI_Win,
    pub handler: Mutex<Handler>,
    pub name: Mutex<Vec<u8>>,
    pub hints: Mutex<Info>,
    pub attributes: Attributes,
    pub session: Ancestor,
    /// The predefined attributes.
    base: Opaque,
    size: MPI_Aint,
    disp_unit: c_int,
    flavor: c_int,
}

impl Extras {
    /// Those of the window whose communicator this is.
    pub fn of(comm: &Comm) -> Option<&Self> {
        comm.attachment.get()?.downcast_ref()
    }

    pub fn predefined(&self, key: c_int) -> Option<Opaque> {
        fn address<T>(value: &T) -> *mut c_void {
            std::ptr::from_ref(value).cast_mut().cast()
        }
        Some(Opaque(match key {
            MPI_WIN_BASE => self.base.0,
            MPI_WIN_SIZE => address(&self.size),
            MPI_WIN_DISP_UNIT => address(&self.disp_unit),
            MPI_WIN_CREATE_FLAVOR => address(&self.flavor),
            MPI_WIN_MODEL => address(&MPI_WIN_UNIFIED),
            _ => return None,
        }))
    }
}

pub fn extras(window: &Window) -> &Extras {
    Extras::of(window.comm()).expect("a window was adopted")
}

pub fn adopt(window: Window, session: Ancestor) -> Result<MPI_Win> {
    let (base, size, disp_unit) = window.part(window.comm().rank());
    let flavor = match window.flavor() {
        Flavor::Create => MPI_WIN_FLAVOR_CREATE,
        Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
        Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    window.comm().set_fatal(true);
    WINDOWS.insert_with(|handle| {
        let extras = Extras {
            handle,
            handler: Handler::predefined(MPI_ERRORS_ARE_FATAL).into(),
            name: Mutex::default(),
            hints: Mutex::default(),
            attributes: Attributes::default(),
            session,
            base: Opaque(base.cast()),
            size: size as MPI_Aint,
            disp_unit: disp_unit.try_into().unwrap_or(MPI_UNDEFINED),
            flavor,
        };
        window.comm().attachment.get_or_init(|| Box::new(extras));
        window.into()
    })
}

#[inline(always)]
pub fn get(handle: Arg<MPI_Win>) -> Result<Ref<Window>> {
    WINDOWS.get(handle)
}

#[inline(always)]
pub fn find(handle: MPI_Win) -> Option<Ref<Window>> {
    WINDOWS.find(handle)
}

/// For calls that run the program's callbacks. It keeps the extras alive.
pub fn comm_of(handle: Arg<MPI_Win>) -> Result<Arc<Comm>> {
    Ok(Arc::clone(get(handle)?.comm()))
}

/// `MPI_Win_create`, once `base` is known to be `size` bytes that the program lends.
pub fn create(
    comm: &Comm,
    memory: &muster_engine::Buffer,
    disp_unit: usize,
    means: Means,
) -> rma::Result<Window> {
    // SAFETY: the standard makes the program keep the memory until the window is freed.
    unsafe { Window::create(engine(), comm, (memory.base(), memory.size(), disp_unit), means) }
}

pub fn attach(window: &Window, memory: &muster_engine::Buffer) -> rma::Result<()> {
    // SAFETY: the standard makes the program keep the memory until it is detached.
    unsafe { window.attach(memory.base(), memory.size()) }
}

impl From<rma::Error> for Error {
    #[cold]
    fn from(cause: rma::Error) -> Self {
        use rma::Error::*;
        let class = match cause {
            Engine(cause) => return cause.into(),
            Sync(_) | NoEpoch(_) => MPI_ERR_RMA_SYNC,
            Range { .. } | Detached(_) => MPI_ERR_RMA_RANGE,
            Truncated { .. } => MPI_ERR_TRUNCATE,
            Fraction { .. } => MPI_ERR_TYPE,
            Outsider(_) => MPI_ERR_GROUP,
            NotDynamic => MPI_ERR_RMA_FLAVOR,
            Overlap(_) => MPI_ERR_RMA_ATTACH,
            NoMemory { .. } | TargetOutOfMemory(_) => MPI_ERR_NO_MEM,
            NotShared(_) => MPI_ERR_RMA_SHARED,
            Abandoned => MPIX_ERR_PROC_FAILED,
        };
        error!(class, "{cause}")
    }
}

//! The process's one engine, for as long as a [model](crate::model) needs it.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use muster_bootstrap::InitialErrhandler;
use muster_engine::Engine;
use muster_runtime::{Runtime, Threads};

use crate::abi::*;
use crate::error::{Error, Result, error};
use crate::object::comm;
use crate::{api, code};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[repr(u8)]
pub enum Phase {
    Fresh,
    Starting,
    Running,
    Finalized,
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::Fresh as u8);
static RUNTIME: OnceLock<Runtime> = OnceLock::new();
static THREAD_LEVEL: AtomicI32 = AtomicI32::new(MPI_THREAD_SINGLE);
/// Whether the engine keeps its mutex on. The first to have a say decides.
static IS_LOCKING: OnceLock<bool> = OnceLock::new();

/// Lets a tool's threads use the engine beside the program's, unless it is too late for that.
pub fn admit_tool_threads() -> bool {
    *IS_LOCKING.get_or_init(|| true)
}

pub fn has_reached(phase: Phase) -> bool {
    PHASE.load(Ordering::Acquire) >= phase as u8
}

#[inline(always)]
pub fn check_running() -> Result {
    #[cold]
    fn not_running() -> Error {
        let when =
            if has_reached(Phase::Finalized) { "after MPI_Finalize" } else { "before MPI_Init" };
        error!(MPI_ERR_OTHER, "called {when}")
    }
    if PHASE.load(Ordering::Acquire) == Phase::Running as u8 { Ok(()) } else { Err(not_running()) }
}

/// For calls that need `MPI_Init`, which `entry` has checked.
#[inline(always)]
pub fn get() -> &'static Runtime {
    RUNTIME.get().expect("MPI is initialized")
}

pub fn try_get() -> Option<&'static Runtime> {
    RUNTIME.get()
}

#[inline(always)]
pub fn engine() -> &'static Arc<Engine> {
    &get().engine
}

/// That with which the runtime was started.
pub fn thread_level() -> c_int {
    THREAD_LEVEL.load(Ordering::Relaxed)
}

pub fn start(thread_level: c_int) -> Result {
    let (fresh, starting) = (Phase::Fresh as u8, Phase::Starting as u8);
    if PHASE.compare_exchange(fresh, starting, Ordering::AcqRel, Ordering::Acquire).is_err() {
        return Err(error!(MPI_ERR_OTHER, "MPI can be initialized only once"));
    }
    let runtime = connect(thread_level).map_err(|cause| error!(MPI_ERR_OTHER, "{cause}"))?;
    THREAD_LEVEL.store(thread_level, Ordering::Relaxed);
    let runtime = RUNTIME.get_or_init(|| runtime);
    // The hook belongs to this library's own copy of the standard library.
    std::panic::set_hook(Box::new(|panic| abort(MPI_ERR_INTERN, &format!("Muster {panic}"))));
    comm::adopt_predefined(
        &runtime.engine,
        match runtime.membership.initial_errhandler {
            InitialErrhandler::Fatal => MPI_ERRORS_ARE_FATAL,
            InitialErrhandler::Abort => MPI_ERRORS_ABORT,
            InitialErrhandler::Return => MPI_ERRORS_RETURN,
        },
    );
    api::adopt_parents()?;
    runtime.monitor.iter().for_each(crate::tracking::start);
    PHASE.store(Phase::Running as u8, Ordering::Release);
    Ok(())
}

fn connect(thread_level: c_int) -> std::result::Result<Runtime, Box<dyn std::error::Error>> {
    let settings = crate::settings::read()?;
    let is_locking = *IS_LOCKING.get_or_init(|| thread_level == MPI_THREAD_MULTIPLE);
    let threads = if is_locking { Threads::Multiple } else { Threads::Serialized };
    // SAFETY: that is what the program and its tools have promised by their thread levels.
    Ok(unsafe { Runtime::start(settings, threads) }?)
}

pub fn finish() {
    api::withdraw_ports_and_names();
    get().finish();
    PHASE.store(Phase::Finalized as u8, Ordering::Release);
}

/// Ends the job, or only this process if it has not joined one.
pub fn abort(status: c_int, message: &str) -> ! {
    if let Some(runtime) = RUNTIME.get() {
        runtime.membership.abort(status, message);
    }
    muster_bootstrap::say(message);
    std::process::exit(muster_bootstrap::abort_status(status).into())
}

/// Handles an error outside `MPI_Init` and `MPI_Finalize`. The launcher names the initial error
/// handler only once the process has joined.
pub fn fail_outside(code: c_int, message: &str) -> c_int {
    match RUNTIME.get().map(|runtime| runtime.membership.initial_errhandler) {
        Some(InitialErrhandler::Return) => code,
        _ => abort(code::class(code), message),
    }
}

//! The process's one engine, for as long as a [model](crate::model) needs it.

use std::ffi::c_int;
use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use muster_bootstrap::abroad::Terms;
use muster_bootstrap::{InitialErrhandler, Membership, Settings};
use muster_engine::{Background, Config, Engine, Process};
use parking_lot::Mutex;

use crate::abi::*;
use crate::api::{self, Parents};
use crate::code;
use crate::error::{Error, Result, error};
use crate::object::comm;

/// From this size on, one copy by the kernel beats two through shared memory.
const DIRECT_THRESHOLD: usize = 16 << 10;
const LAST_ANSWERS_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[repr(u8)]
pub enum Phase {
    Fresh,
    Starting,
    Running,
    Finalized,
}

pub struct Runtime {
    pub engine: Arc<Engine>,
    pub membership: Membership,
    pub settings: Settings,
    pub thread_level: c_int,
    pub terms: Terms,
    pub parents: Parents,
    background: Mutex<Option<Background>>,
    background_delay: Duration,
}

impl Runtime {
    /// Starts the background thread, unless it runs or is not wanted. A process with no peer has
    /// no use for it.
    pub fn expect_peers(&self) -> Result {
        let mut background = self.background.lock();
        if background.is_none() && !self.background_delay.is_zero() {
            let explain = |cause| {
                let advice = "MUSTER_BACKGROUND_DELAY=0 needs none";
                error!(MPI_ERR_OTHER, "cannot start a thread: {cause} ({advice})")
            };
            *background =
                Some(Background::start(&self.engine, self.background_delay).map_err(explain)?);
        }
        Ok(())
    }
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::Fresh as u8);
static RUNTIME: OnceLock<Runtime> = OnceLock::new();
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

pub fn start(thread_level: c_int) -> Result {
    let (fresh, starting) = (Phase::Fresh as u8, Phase::Starting as u8);
    if PHASE.compare_exchange(fresh, starting, Ordering::AcqRel, Ordering::Acquire).is_err() {
        return Err(error!(MPI_ERR_OTHER, "MPI can be initialized only once"));
    }
    let runtime = connect(thread_level).map_err(|cause| error!(MPI_ERR_OTHER, "{cause}"))?;
    if runtime.membership.size > 1 || runtime.membership.parent.is_some() {
        runtime.expect_peers()?;
    }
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
    runtime.parents.adopt()?;
    PHASE.store(Phase::Running as u8, Ordering::Release);
    Ok(())
}

fn connect(thread_level: c_int) -> std::result::Result<Runtime, Box<dyn std::error::Error>> {
    let settings = crate::settings::read()?;
    let mut membership = muster_bootstrap::join()?;
    let (process, world_size) = (Process(membership.rank as u32), membership.size);
    let transport = muster_bootstrap::connect(&settings, &mut membership).inspect_err(|cause| {
        if membership.is_foreign() {
            membership.abort(MPI_ERR_OTHER, &format!("MPI_Init failed: {cause}"));
        }
    })?;
    let config = Config {
        process,
        world_size,
        world_id: membership.world_id,
        eager_limit: settings.eager_limit,
        unexpected_limit: settings.unexpected_limit,
        direct_threshold: DIRECT_THRESHOLD,
        spin_time: settings.spin_time,
        crowded: membership.local_size > membership.usable_cpus,
        algorithm: None,
    };
    let mut engine = Engine::new(transport, config);
    if !IS_LOCKING.get_or_init(|| thread_level == MPI_THREAD_MULTIPLE) {
        // SAFETY: that is what the program and its tools have promised by their thread levels.
        unsafe { engine.assume_serialized() };
    }
    let engine = Arc::new(engine);
    let terms = muster_bootstrap::terms(&settings, &membership);
    engine.allow_other_worlds(terms.clone());
    let parents =
        Parents::meet(&engine, &terms, &mut membership).map_err(|error| error.0.message)?;
    // Ranks that share a CPU also share its wake-ups.
    let background_delay =
        settings.background_delay * membership.local_size.div_ceil(membership.usable_cpus) as u32;
    let background = None.into();
    Ok(Runtime {
        engine,
        membership,
        settings,
        thread_level,
        terms,
        parents,
        background,
        background_delay,
    })
}

pub fn finish() {
    let Runtime { engine, membership, background, .. } = get();
    api::withdraw_ports_and_names();
    let mut background = background.lock().take();
    if membership.is_foreign() {
        // While this rank waits for the launcher's last fence, a slower peer may need an answer.
        background = background.or_else(|| Background::start(engine, LAST_ANSWERS_DELAY).ok());
    } else {
        background = None;
    }
    engine.finalize();
    membership.finalize();
    drop(background);
    PHASE.store(Phase::Finalized as u8, Ordering::Release);
}

/// Ends the job, or only this process if it has not joined one.
pub fn abort(status: c_int, message: &str) -> ! {
    if let Some(runtime) = RUNTIME.get() {
        runtime.membership.abort(status, message);
    }
    _ = std::io::stderr().write_all(format!("muster: {message}\n").as_bytes());
    std::process::exit(muster_bootstrap::abort_status(status).into())
}

/// Handles an error before `MPI_Init` or after `MPI_Finalize`, as the initial error handler does.
pub fn fail_outside(code: c_int, message: &str) -> c_int {
    match RUNTIME.get().map(|runtime| runtime.membership.initial_errhandler) {
        Some(InitialErrhandler::Return) => code,
        _ => abort(code::class(code), message),
    }
}

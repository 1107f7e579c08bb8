//! The World Model and the Sessions Model, which share the one runtime.
//!
//! Whichever comes first starts it. It ends once `MPI_Finalize` has been called and no session is
//! open. A program that uses only sessions may open another at any time, so there it ends at exit.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use crate::abi::*;
use crate::error::{Result, ensure, error};
use crate::object::info;
use crate::runtime::{self, Phase};

/// What `MPI_Init` has settled.
pub struct World {
    pub thread_level: c_int,
    pub main_thread: ThreadId,
    is_finalized: AtomicBool,
}

pub const THREAD_LEVELS: [(c_int, &str); 4] = [
    (MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

static WORLD: OnceLock<World> = OnceLock::new();
/// The open sessions. The runtime starts and ends under this lock.
static SESSIONS: Mutex<usize> = Mutex::new(0);
/// The program is in `exit`, with status 0. A handler of its own may yet close the last session.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn thread_level_name(level: c_int) -> &'static str {
    THREAD_LEVELS.iter().find(|it| it.0 == level).expect("the level was checked").1
}

pub fn world() -> Option<&'static World> {
    WORLD.get()
}

/// That of the world, or else of the sessions.
pub fn thread_level() -> c_int {
    world().map_or_else(runtime::thread_level, |world| world.thread_level)
}

pub fn is_finalized() -> bool {
    world().is_some_and(|world| world.is_finalized.load(Ordering::Acquire))
}

pub fn start_world(thread_level: c_int) -> Result {
    let _turn = SESSIONS.lock();
    ensure!(world().is_none(), MPI_ERR_OTHER, "MPI can be initialized only once");
    if !runtime::has_reached(Phase::Running) {
        runtime::start(thread_level)?;
    }
    let main_thread = thread::current().id();
    WORLD.get_or_init(|| World { thread_level, main_thread, is_finalized: false.into() });
    *info::ENV.lock() = info::initialized_environment();
    Ok(())
}

/// The world, which must be initialized and not finalized.
pub fn open_world() -> Result<&'static World> {
    ensure!(!is_finalized(), MPI_ERR_OTHER, "called after MPI_Finalize");
    world().ok_or_else(|| error!(MPI_ERR_OTHER, "called before MPI_Init"))
}

pub fn end_world(world: &World) {
    let sessions = SESSIONS.lock();
    if *sessions == 0 {
        runtime::finish();
    }
    world.is_finalized.store(true, Ordering::Release);
}

/// Returns the highest thread level that the session can have.
pub fn start_session() -> Result<c_int> {
    let mut sessions = SESSIONS.lock();
    ensure!(
        !runtime::has_reached(Phase::Finalized),
        MPI_ERR_OTHER,
        "MPI_Finalize has left the job; keep a session open across it to open more later"
    );
    if !runtime::has_reached(Phase::Running) {
        // A later session may ask for any level.
        runtime::start(MPI_THREAD_MULTIPLE)?;
        *info::ENV.lock() = info::initialized_environment();
        let pid = std::ptr::without_provenance_mut(std::process::id() as usize);
        // SAFETY: the library is never unloaded, and the argument is only a number.
        unsafe { on_exit(leave_at_exit, pid) };
    }
    *sessions += 1;
    Ok(runtime::thread_level())
}

pub fn end_session() {
    let mut sessions = SESSIONS.lock();
    *sessions -= 1;
    if *sessions == 0 && (is_finalized() || IS_EXITING.load(Ordering::Acquire)) {
        runtime::finish();
    }
}

/// Any other exit is a failure, which the launcher reports. A forked child is not the rank.
extern "C" fn leave_at_exit(status: c_int, pid: *mut c_void) {
    let is_orderly = status == 0 && pid.addr() == std::process::id() as usize;
    if is_orderly && world().is_none() {
        IS_EXITING.store(true, Ordering::Release);
        if SESSIONS.try_lock().is_some_and(|open| *open == 0) {
            runtime::finish();
        }
    }
}

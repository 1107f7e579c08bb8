//! This process's one runtime, and the way into its engine.

use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use muster_bootstrap::Settings;
use muster_engine::Engine;
use muster_runtime::{Runtime, Threads};

use crate::{Error, Result};

/// The exit status of a Rust program that panics.
pub(crate) const PANICKED: u8 = 101;

static IS_STARTED: AtomicBool = AtomicBool::new(false);
static IS_FINISHED: AtomicBool = AtomicBool::new(false);
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

thread_local! {
    /// Set once this thread may use the engine.
    static ADMITTED: Cell<Option<&'static Arc<Engine>>> = const { Cell::new(None) };
}

/// Joins the job. From here on a panic ends it.
pub(crate) fn start() -> Result<(), Box<dyn std::error::Error>> {
    if IS_STARTED.swap(true, Ordering::AcqRel) {
        return Err("a process can join a job only once".into());
    }
    // SAFETY: every thread but this one gets the engine from `admit`, which announces it.
    let runtime = unsafe { Runtime::start(Settings::from_env()?, Threads::Announced) }?;
    let runtime = RUNTIME.get_or_init(|| runtime);
    ADMITTED.set(Some(&runtime.engine));
    runtime.monitor.iter().for_each(crate::tracking::start);
    let previous = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        previous(panic);
        if !is_finished() {
            let place = panic.location().map_or(String::new(), |place| format!(" at {place}"));
            let message = panic.payload_as_str().unwrap_or("no message");
            end_job(PANICKED, &format!("panicked{place}: {message}"));
        }
    }));
    Ok(())
}

pub(crate) fn finish() {
    runtime().finish();
    IS_FINISHED.store(true, Ordering::Release);
}

#[inline(always)]
pub(crate) fn is_finished() -> bool {
    IS_FINISHED.load(Ordering::Relaxed)
}

/// For a thread that holds some object of the job's, and so comes after the start.
pub(crate) fn runtime() -> &'static Runtime {
    engine();
    RUNTIME.wait()
}

/// As [`runtime`]. Operations that have begun must be seen to their end even after [`finish`].
#[inline(always)]
pub(crate) fn engine() -> &'static Arc<Engine> {
    ADMITTED.get().unwrap_or_else(admit)
}

#[cold]
fn admit() -> &'static Arc<Engine> {
    let engine = &RUNTIME.get().expect("objects of a job exist only once it has started").engine;
    engine.admit_threads();
    ADMITTED.set(Some(engine));
    engine
}

/// The engine, for a new operation.
#[inline(always)]
pub(crate) fn enter() -> Result<&'static Arc<Engine>> {
    if is_finished() { Err(Error::Finalized) } else { Ok(engine()) }
}

pub(crate) fn end_job(status: u8, message: &str) -> ! {
    if let Some(runtime) = RUNTIME.get().filter(|_| !is_finished()) {
        runtime.membership.abort(status.into(), message);
    }
    muster_bootstrap::say(message);
    std::process::exit(status.into())
}

/// Ends the whole job with this exit status, even a fault-tolerant one. The launcher prints the
/// message with this rank's number.
pub fn abort(status: u8, message: impl std::fmt::Display) -> ! {
    _ = std::io::stdout().flush();
    end_job(status, &message.to_string())
}

/// Whether this process is in a job that goes on when a rank dies.
pub fn is_fault_tolerant() -> bool {
    RUNTIME.get().is_some_and(|runtime| runtime.membership.fault_tolerant)
}

/// How many processes the job's hosts are meant to run, [spawned](crate::Comm::spawn) ones
/// included. `None` outside a job.
pub fn universe_size() -> Option<usize> {
    RUNTIME.get().map(|runtime| runtime.membership.universe_size)
}

/// Ends the job if `work` unwinds, as it can once the program has replaced the panic hook. That
/// would give memory back to the program while operations still use it.
#[inline(always)]
pub(crate) fn without_unwinding<R>(work: impl FnOnce() -> R) -> R {
    struct Tripwire;
    impl Drop for Tripwire {
        fn drop(&mut self) {
            end_job(PANICKED, "panicked inside an MPI call");
        }
    }
    let tripwire = Tripwire;
    let result = work();
    std::mem::forget(tripwire);
    result
}

/// As [`without_unwinding`], for the program's own code, whose message is worth having.
pub(crate) fn ending_job_on_panic<R>(work: impl FnOnce() -> R) -> R {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        end_job(PANICKED, &format!("panicked: {}", text.unwrap_or("no message")))
    })
}

//! The thread that makes progress while the program computes.
//!
//! It wakes on a timer, and goes back to sleep if the program has made progress since the last
//! time. If not, it sleeps on the doorbell instead and serves peers until the program is back.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use muster_transport::without_signals;
use rustix::time::{ClockId, clock_gettime};

use crate::Engine;
use crate::idle::Idle;

/// A running background thread. Dropping it ends the thread.
pub struct Background {
    engine: Arc<Engine>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Takes over once the program has been away for between one and two times `delay`, which is
    /// not zero. An engine has at most one.
    pub fn start(engine: &Arc<Engine>, delay: Duration) -> io::Result<Self> {
        assert!(!engine.has_background.swap(true, Ordering::AcqRel), "there is one already");
        let (engine, stop) = (Arc::clone(engine), Arc::new(AtomicBool::new(false)));
        let (served, stopped) = (Arc::clone(&engine), Arc::clone(&stop));
        let thread = spawn_without_signals(PROGRESS_THREAD, move || run(&served, delay, &stopped))
            .inspect_err(|_| engine.has_background.store(false, Ordering::Release))?;
        Ok(Self { engine, stop, thread: Some(thread) })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        self.stop.store(true, Ordering::SeqCst);
        self.engine.patience.rouse();
        thread.thread().unpark();
        // A panic there has been reported.
        _ = thread.join();
    }
}

const PROGRESS_THREAD: &str = "muster-progress";
pub const WATCH_THREAD: &str = "muster-watch";
pub const DISK_THREAD: &str = "muster-io";
/// The names of the threads that never call MPI for the program.
pub const OWN_THREADS: [&str; 3] = [PROGRESS_THREAD, WATCH_THREAD, DISK_THREAD];

/// Starts a thread that never takes a signal that is meant for the program.
pub fn spawn_without_signals(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    without_signals(|| thread::Builder::new().name(name.into()).spawn(work))
}

/// A host's ranks all tick at the same moments. Ranks that wait for each other then lose the time
/// once, and not once for each of them.
fn until_next_tick(period: Duration) -> Duration {
    let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    period - Duration::from_nanos((now.as_nanos() % period.as_nanos()) as u64)
}

fn run(engine: &Engine, delay: Duration, stop: &AtomicBool) {
    let (patience, is_stopped) = (&engine.patience, || stop.load(Ordering::SeqCst));
    while !is_stopped() {
        patience.forget_attendance();
        thread::park_timeout(until_next_tick(delay));
        let is_needed = || !patience.is_attended() && !is_stopped();
        let Some(_sharing) = is_needed().then(|| engine.share()).flatten() else { continue };
        let mut idle = Idle::armed(patience);
        while is_needed() {
            if engine.progress_in_background() {
                idle = Idle::armed(patience);
            } else {
                idle.doze(patience);
            }
        }
    }
}

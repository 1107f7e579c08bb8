//! A rank's side of deadlock reports, `muster status`, traces and profiles.
//!
//! One thread sleeps on a socket to the node daemon. It looks at the engine a few times a second,
//! and answers questions. Only for those does it read `/proc`, unwind stacks or ask Python.

mod beacon;
mod line;
mod lookout;
mod process;
mod python;
mod recorder;
mod stack;
mod trace_file;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

pub use beacon::Beacon;
use line::Line;
use lookout::Lookout;
use muster_bootstrap::{Oversight, Settings};
use muster_engine::{Engine, spawn_without_signals};
use muster_watch::News;
use parking_lot::Mutex;
pub use recorder::Recorder;

pub struct Monitor {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    engine: Arc<Engine>,
    line: Arc<Line>,
    beacon: OnceLock<&'static Beacon>,
    recorder: Option<Arc<Recorder>>,
    /// The program may have several threads in MPI at once.
    is_multiple: bool,
    /// Threads of the program that never call MPI.
    bystanders: AtomicUsize,
}

impl Monitor {
    pub fn start(
        engine: &Arc<Engine>,
        oversight: Oversight,
        settings: &Settings,
        (world, is_multiple): (u64, bool),
    ) -> io::Result<Self> {
        let Oversight { socket, trace, profile } = oversight;
        let line = Arc::new(Line::new(socket)?);
        let recorder = (profile || trace.is_some())
            .then(|| Recorder::new(&line, trace, profile.then_some(world)).map(Arc::new))
            .transpose()?;
        recorder.iter().for_each(|recorder| engine.set_observer(recorder.clone()));
        let (engine, beacon, bystanders) = (Arc::clone(engine), OnceLock::new(), 0.into());
        let shared = Arc::new(Shared { engine, line, beacon, recorder, is_multiple, bystanders });
        let lookout = Lookout::new(Arc::clone(&shared), settings);
        let thread = if settings.background_delay.is_zero() {
            shared.line.stop_listening();
            None
        } else {
            Some(spawn_without_signals(muster_engine::WATCH_THREAD, || lookout.run())?)
        };
        shared.line.tell(&News::Ready);
        Ok(Self { shared, thread: thread.into() })
    }

    /// Has it learn from `beacon` which call the program is in.
    pub fn follow(&self, beacon: &'static Beacon) {
        self.shared.beacon.get_or_init(|| beacon);
    }

    /// Notes that some thread of the program lasts as long as it does, and never calls MPI.
    pub fn overlook_thread(&self) {
        self.shared.bystanders.fetch_add(1, Relaxed);
    }

    /// Present if calls are to be traced or timed.
    pub fn recorder(&self) -> Option<&Recorder> {
        self.shared.recorder.as_deref()
    }

    /// Ends the thread, and the calling thread's call as far as the recorder is concerned.
    pub fn finish(&self) {
        self.shared.line.stop_listening();
        if let Some(thread) = self.thread.lock().take() {
            // A panic there has been reported.
            _ = thread.join();
        }
        if let Some(recorder) = self.recorder() {
            recorder.leave();
            recorder.send_tally();
        }
    }
}

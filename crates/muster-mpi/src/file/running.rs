//! Counts nonblocking accesses, whose requests the program may drop, so that a close and the end
//! of the job can wait for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use muster_engine::{Engine, RequestId};
use parking_lot::Mutex;

static OF_ALL_FILES: AtomicUsize = AtomicUsize::new(0);

/// How many a file has, and the gate at which its close waits.
#[derive(Clone, Default)]
pub(super) struct Accesses(Arc<Mutex<(usize, Option<RequestId>)>>);

/// An access counts until this is dropped.
pub(super) struct Running(Accesses, &'static Engine);

impl Accesses {
    pub fn begin(&self, engine: &'static Engine) -> Running {
        OF_ALL_FILES.fetch_add(1, Ordering::Relaxed);
        self.0.lock().0 += 1;
        Running(self.clone(), engine)
    }

    /// For a file that begins no more.
    pub async fn end(&self, engine: &Engine) -> muster_engine::Result<()> {
        let gate = match &mut *self.0.lock() {
            (0, _) => return Ok(()),
            (_, gate) => *gate.insert(engine.start_gate()?),
        };
        engine.join(gate).await.map(drop)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        OF_ALL_FILES.fetch_sub(1, Ordering::Release);
        let (count, gate) = &mut *self.0.0.lock();
        *count -= 1;
        if let Some(gate) = gate.take_if(|_| *count == 0) {
            self.1.complete_external(gate).expect("a close waits for it");
        }
    }
}

pub(super) fn have_all_ended() -> bool {
    OF_ALL_FILES.load(Ordering::Acquire) == 0
}

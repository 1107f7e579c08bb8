//! Completions from threads that may not lock the engine, such as those that wait for a disk.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::{Engine, RequestId};

#[derive(Default)]
pub(crate) struct Completions {
    any: AtomicBool,
    ids: Mutex<Vec<RequestId>>,
}

impl Engine {
    /// As [`Self::complete_external`], from any thread at any thread level. It takes effect with
    /// the next progress.
    pub fn complete_from_outside(&self, id: RequestId) {
        self.completions.ids.lock().push(id);
        self.completions.any.store(true, Ordering::SeqCst);
        self.patience.rouse();
    }

    /// False if there were none.
    #[inline(always)]
    pub(crate) fn take_completions(&self) -> bool {
        self.completions.any.load(Ordering::Relaxed) && self.apply_completions()
    }

    #[cold]
    fn apply_completions(&self) -> bool {
        self.completions.any.swap(false, Ordering::SeqCst);
        let ids = std::mem::take(&mut *self.completions.ids.lock());
        ids.iter().for_each(|&id| self.complete_external(id).expect("its owner waits for it"));
        !ids.is_empty()
    }
}

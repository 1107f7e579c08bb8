//! Copies of array sections that requests use, which the calls that start and complete those fill
//! and write back.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr::without_provenance_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::abi::*;
use crate::argument::Ref;
use crate::c;
use crate::descriptor::Packed;

struct Pending {
    copies: Vec<Packed>,
    /// An operation may have written the copies since they last went back.
    is_due: bool,
}

impl Pending {
    fn write_back(&mut self) {
        if std::mem::take(&mut self.is_due) {
            self.copies.iter().for_each(Packed::write_back);
        }
    }
}

fn is_active(request: MPI_Request) -> bool {
    let (mut is_complete, ignored) = (0, without_provenance_mut(MPI_STATUS_IGNORE));
    // SAFETY: the library checks the handle, and the pointer is to a local.
    unsafe { c::PMPI_Request_get_status(request, &raw mut is_complete, ignored) };
    is_complete == 0
}

static PENDING: Mutex<BTreeMap<MPI_Request, Pending>> = Mutex::new(BTreeMap::new());
/// Most programs never have any.
static HAS_HAD_ANY: AtomicBool = AtomicBool::new(false);

pub fn keep(request: MPI_Request, copies: Vec<Packed>) {
    HAS_HAD_ANY.store(true, Relaxed);
    PENDING.lock().insert(request, Pending { copies, is_due: true });
}

#[derive(Clone, Copy)]
pub enum Step {
    Start,
    Complete(Completed),
    Free,
}

/// The arguments in which a call says which requests are complete. Those that it lacks are null.
#[derive(Clone, Copy)]
pub struct Completed {
    pub flag: Ref,
    /// Of `indices`, if there may be several.
    pub count: Ref,
    pub indices: Ref,
}

impl Completed {
    fn includes(self, place: usize) -> bool {
        let int = |argument: Ref, at| {
            // SAFETY: the call's promise, made to `Watch::new`. The indices count from 1 by now.
            (!argument.is_null()).then(|| unsafe { *argument.cast::<c_int>().add(at) })
        };
        let count = int(self.count, 0).map_or(1, |count| count.max(0) as usize);
        let is_named = |at| int(self.indices, at).is_none_or(|index| index as usize == place + 1);
        int(self.flag, 0) != Some(0) && (0..count).any(is_named)
    }
}

/// The requests of one call. Their copies are out of the map meanwhile, since another thread may be
/// given a handle as soon as the call has freed it.
pub struct Watch {
    requests: *mut MPI_Request,
    step: Step,
    /// With each its place and its handle.
    taken: Vec<(usize, MPI_Request, Pending)>,
}

impl Watch {
    #[inline]
    pub unsafe fn new(requests: Ref, count: c_int, step: Step) -> Self {
        let mut watch = Self { requests: requests.cast(), step, taken: Vec::new() };
        if HAS_HAD_ANY.load(Relaxed) {
            watch.take(count.max(0) as usize);
        }
        watch
    }

    #[inline]
    pub fn get(&self) -> *mut MPI_Request {
        self.requests
    }

    fn handle(&self, place: usize) -> MPI_Request {
        // SAFETY: the call's promise, made to `new`.
        unsafe { *self.requests.add(place) }
    }

    #[cold]
    fn take(&mut self, count: usize) {
        let mut all = PENDING.lock();
        let take = |place| Some((place, self.handle(place), all.remove(&self.handle(place))?));
        self.taken = (0..count).filter_map(take).collect();
        drop(all);
        match self.step {
            Step::Start => {
                for (.., pending) in &mut self.taken {
                    pending.copies.iter_mut().for_each(Packed::read);
                    pending.is_due = true;
                }
            }
            Step::Complete(_) => {}
            Step::Free => {
                for (_, handle, mut pending) in self.taken.drain(..) {
                    // Nothing will tell when the library is done with the copies.
                    match pending.is_due && is_active(handle) {
                        true => std::mem::forget(pending),
                        false => pending.write_back(),
                    }
                }
            }
        }
    }

    #[cold]
    fn give_back(&mut self) {
        for (place, handle, mut pending) in std::mem::take(&mut self.taken) {
            let lives_on = self.handle(place) == handle;
            if !lives_on || matches!(self.step, Step::Complete(it) if it.includes(place)) {
                pending.write_back();
            }
            if lives_on {
                PENDING.lock().insert(handle, pending);
            }
        }
    }
}

impl Drop for Watch {
    #[inline]
    fn drop(&mut self) {
        if !self.taken.is_empty() {
            self.give_back();
        }
    }
}

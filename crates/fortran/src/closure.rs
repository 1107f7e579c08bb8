//! A program's procedures with their extra state, as the state that C hands to our own callbacks.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::argument::Ref;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Closure {
    procedures: [usize; 3],
    pub state: isize,
}

/// C does not say when a key's last attribute is gone, so equal closures are shared and stay.
static KEPT: Mutex<BTreeSet<&'static Closure>> = Mutex::new(BTreeSet::new());

impl Closure {
    pub fn new<const N: usize>(given: [Ref; N], state: isize) -> Self {
        let procedure = |place| given.get(place).map_or(0, |it: &Ref| it.expose_provenance());
        Self { procedures: std::array::from_fn(procedure), state }
    }

    pub fn intern<const N: usize>(given: [Ref; N], state: isize) -> Ref {
        let (closure, mut kept) = (Self::new(given, state), KEPT.lock());
        let closure = kept.get(&closure).copied().unwrap_or_else(|| Box::leak(Box::new(closure)));
        kept.insert(closure);
        std::ptr::from_ref(closure).cast_mut().cast()
    }

    /// # Safety
    /// `F` is the type of a pointer to that procedure.
    pub unsafe fn procedure<F>(&self, place: usize) -> F {
        // SAFETY: the caller's promise.
        unsafe {
            std::mem::transmute_copy(&std::ptr::with_exposed_provenance::<()>(
                self.procedures[place],
            ))
        }
    }
}

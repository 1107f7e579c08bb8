//! The primitives of a ring: the standard library's, or loom's when it is model-checked.

#[cfg(loom)]
pub(super) use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
};
#[cfg(not(loom))]
pub(super) use std::{
    cell::UnsafeCell,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
};

/// Plain memory whose readers and writers say which they are, so that loom can check them.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Cell<T>(UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> Cell<T> {
    pub fn for_read(&self) -> *const T {
        self.0.get()
    }

    pub fn for_write(&self) -> *mut T {
        self.0.get()
    }
}

#[cfg(loom)]
impl<T> Cell<T> {
    pub fn for_read(&self) -> *const T {
        self.0.with(|pointer| pointer)
    }

    pub fn for_write(&self) -> *mut T {
        self.0.with_mut(|pointer| pointer)
    }
}

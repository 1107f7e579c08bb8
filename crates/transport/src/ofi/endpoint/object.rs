//! Objects of libfabric's that close themselves.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};

use crate::ofi::library::OfiError;
use crate::ofi::provider::Provider;
use crate::ofi::sys::*;

/// An object that is closed when dropped. `T` starts with a [`Fid`].
pub(super) struct Object<T>(NonNull<T>);

impl<T> Object<T> {
    pub(super) fn open(
        provider: &Provider,
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self, OfiError> {
        let mut object = null_mut();
        let code = open(&mut object);
        NonNull::new(object)
            .filter(|_| code == 0)
            .map(Self)
            .ok_or_else(|| provider.error(call, code))
    }

    pub(super) fn get(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub(super) fn fid(&self) -> *mut Fid {
        self.get().cast()
    }

    pub(super) fn bind<U>(&self, other: &Object<U>, flags: u64) -> c_int {
        // SAFETY: both are open.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) }
    }

    pub(super) fn enable(&self) -> c_int {
        // SAFETY: it is open, and this command takes no argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), FI_ENABLE, null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// Registered memory. It must be dropped before its [`super::Endpoint`].
pub struct Region {
    pub(super) mr: Object<Mr>,
    /// What a peer calls its first byte.
    pub address: u64,
}

// SAFETY: a domain may be used by any one thread at a time, and this moves with its endpoint.
unsafe impl Send for Region {}

impl Region {
    pub fn key(&self) -> u64 {
        // SAFETY: it is open.
        unsafe { (*self.mr.get()).key }
    }

    pub(super) fn descriptor(&self) -> *mut c_void {
        // SAFETY: it is open.
        unsafe { (*self.mr.get()).mem_desc }
    }
}

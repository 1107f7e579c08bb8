//! An endpoint's packet buffers.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

use super::{Endpoint, PACKET};
use crate::ofi::library::OfiError;
use crate::ofi::sys::*;

/// Slots are made so many at a time.
const BLOCK: usize = 32;

#[repr(C, align(64))]
pub(super) struct Storage {
    /// The provider's, under `FI_CONTEXT` and `FI_CONTEXT2`.
    context: [usize; 8],
    index: usize,
    descriptor: *mut c_void,
    bytes: [u8; PACKET],
}

/// A buffer and the context of an operation. Whoever holds this may use it; while an operation is
/// outstanding nobody does, and its [`super::Completion`] gives it back.
pub struct Slot(pub(super) NonNull<Storage>);

// SAFETY: the storage belongs to no thread.
unsafe impl Send for Slot {}

impl Slot {
    /// Slots are numbered from zero.
    pub fn index(&self) -> usize {
        // SAFETY: the endpoint keeps the storage.
        unsafe { (*self.0.as_ptr()).index }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: as above, and no operation uses it now.
        unsafe { &mut (*self.0.as_ptr()).bytes }
    }

    pub(super) fn parts(&self) -> (*mut u8, *mut c_void, Context) {
        let storage = self.0.as_ptr();
        // SAFETY: the endpoint keeps the storage.
        unsafe { ((&raw mut (*storage).bytes).cast(), (*storage).descriptor, storage.cast()) }
    }
}

pub(super) struct Block(NonNull<[MaybeUninit<Storage>]>);

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the endpoint that used it is closed.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl Endpoint {
    pub(in crate::ofi) fn acquire(&mut self) -> Result<Slot, OfiError> {
        if self.free.is_empty() {
            self.grow()?;
        }
        Ok(self.free.pop().expect("it has grown"))
    }

    pub(in crate::ofi) fn release(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    #[cold]
    fn grow(&mut self) -> Result<(), OfiError> {
        let block = Block(Box::leak(Box::new_zeroed_slice(BLOCK)).into());
        let (start, mut descriptor) = (block.0.cast::<Storage>(), null_mut());
        if self.needs_local_regions() {
            let access = FI_SEND | FI_RECV | if self.provider.has_rma { FI_WRITE } else { 0 };
            // SAFETY: blocks are dropped after regions.
            let region = unsafe {
                self.register(start.as_ptr().cast(), BLOCK * size_of::<Storage>(), access)
            }?;
            descriptor = region.descriptor();
            self.regions.push(region);
        }
        for offset in 0..BLOCK {
            // SAFETY: it lies in the block, and zeros are a valid `Storage`.
            let storage = unsafe { start.add(offset).as_mut() };
            (storage.index, storage.descriptor) = (self.blocks.len() * BLOCK + offset, descriptor);
            self.free.push(Slot(storage.into()));
        }
        self.blocks.push(block);
        Ok(())
    }
}

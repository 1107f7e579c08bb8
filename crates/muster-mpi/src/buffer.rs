//! Memory that a nonblocking operation may keep.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{NonNull, slice_from_raw_parts_mut};
use std::sync::Arc;

use muster_engine::RequestId;
use sealed::Abandoned;

use crate::Plain;
use crate::request::detach;
use crate::scope::Ledger;

/// What a nonblocking operation can read: a `Vec<T>` or an `Arc<[T]>`, which it owns until it
/// ends, or a slice that a [`Scope`](crate::Scope) has lent.
///
/// A plain reference will not do, since `mem::forget` on the request would end the borrow:
///
/// ```compile_fail,E0277
/// muster_mpi::run(2, |world| Ok(std::mem::forget(world.isend(&[1, 2, 3][..], 0, 0)?)));
/// ```
pub trait Buffer: sealed::Stable<Self::Item> {
    /// What it holds.
    type Item: Plain;
}

/// A [`Buffer`] that an operation can write: a `Vec<T>`, up to its length, or a [`LentMut`].
pub trait BufferMut: Buffer + sealed::Writable {}

pub(crate) mod sealed {
    use super::{Ledger, RequestId};

    /// A request that nobody else will wait for. A bound lets any crate call a sealed method, and
    /// with a bare id it could end another's request, whose buffer would then be given back early:
    ///
    /// ```compile_fail,E0308
    /// fn steal(buffer: impl muster_mpi::Buffer) {
    ///     buffer.outlast(muster_engine::RequestId::from_bits(0));
    /// }
    /// ```
    pub struct Abandoned(pub(crate) RequestId);

    /// # Safety
    /// The items stay where they are when the value moves, and nothing else writes them while it
    /// exists. If it is forgotten, that holds for ever, or until its ledger is settled.
    pub unsafe trait Stable<T> {
        fn items(&mut self) -> *mut [T];

        fn ledger(&self) -> Option<&Ledger> {
            None
        }

        /// Gives it up, but keeps the items as they are until the request has ended.
        fn outlast(self, request: Abandoned);
    }

    /// # Safety
    /// Nothing else reads the items either, and they may be written.
    pub unsafe trait Writable {}
}

// SAFETY: a vector's items are on the heap, and only its owner can reach them.
unsafe impl<T: Plain> sealed::Stable<T> for Vec<T> {
    #[inline]
    fn items(&mut self) -> *mut [T] {
        slice_from_raw_parts_mut(self.as_mut_ptr(), self.len())
    }

    fn outlast(self, request: Abandoned) {
        detach(request.0, self);
    }
}

// SAFETY: as above.
unsafe impl<T: Plain> sealed::Writable for Vec<T> {}

impl<T: Plain> Buffer for Vec<T> {
    type Item = T;
}

impl<T: Plain> BufferMut for Vec<T> {}

// SAFETY: while this clone exists no other can change or free the items.
unsafe impl<T: Plain> sealed::Stable<T> for Arc<[T]> {
    #[inline]
    fn items(&mut self) -> *mut [T] {
        Arc::as_ptr(self).cast_mut()
    }

    fn outlast(self, request: Abandoned) {
        detach(request.0, self);
    }
}

impl<T: Plain> Buffer for Arc<[T]> {
    type Item = T;
}

/// A slice that operations may read until its scope ends. From [`Scope::lend`](crate::Scope::lend).
#[derive(Clone, Copy)]
pub struct Lent<'scope, T> {
    items: &'scope [T],
    ledger: &'scope Ledger,
}

impl<'scope, T> Lent<'scope, T> {
    #[inline]
    pub(crate) fn new(items: &'scope [T], ledger: &'scope Ledger) -> Self {
        Self { items, ledger }
    }
}

impl<T> Deref for Lent<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.items
    }
}

// SAFETY: the slice is borrowed for all of `'scope`, which ends after the ledger is settled.
unsafe impl<T: Plain> sealed::Stable<T> for Lent<'_, T> {
    #[inline]
    fn items(&mut self) -> *mut [T] {
        std::ptr::from_ref(self.items).cast_mut()
    }

    #[inline]
    fn ledger(&self) -> Option<&Ledger> {
        Some(self.ledger)
    }

    #[inline]
    fn outlast(self, _: Abandoned) {}
}

impl<T: Plain> Buffer for Lent<'_, T> {
    type Item = T;
}

/// A slice that one operation at a time may write until its scope ends. From
/// [`Scope::lend_mut`](crate::Scope::lend_mut). A finished request gives it back, to be read or
/// used again.
pub struct LentMut<'scope, T> {
    /// Not a reference: moving one would claim that nothing else points there.
    items: NonNull<[T]>,
    ledger: &'scope Ledger,
    borrow: PhantomData<&'scope mut [T]>,
}

impl<'scope, T> LentMut<'scope, T> {
    #[inline]
    pub(crate) fn new(items: &'scope mut [T], ledger: &'scope Ledger) -> Self {
        Self { items: items.into(), ledger, borrow: PhantomData }
    }
}

impl<T> Deref for LentMut<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: it was made from a unique borrow, and a request hides it while it is in use.
        unsafe { self.items.as_ref() }
    }
}

impl<T> DerefMut for LentMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.items.as_mut() }
    }
}

// SAFETY: as for `Lent`.
unsafe impl<T: Plain> sealed::Stable<T> for LentMut<'_, T> {
    #[inline]
    fn items(&mut self) -> *mut [T] {
        self.items.as_ptr()
    }

    #[inline]
    fn ledger(&self) -> Option<&Ledger> {
        Some(self.ledger)
    }

    #[inline]
    fn outlast(self, _: Abandoned) {}
}

// SAFETY: the borrow is unique, and this is the only way to it until the scope has ended.
unsafe impl<T: Plain> sealed::Writable for LentMut<'_, T> {}

impl<T: Plain> Buffer for LentMut<'_, T> {
    type Item = T;
}

impl<T: Plain> BufferMut for LentMut<'_, T> {}

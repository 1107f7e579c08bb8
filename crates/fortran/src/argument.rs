//! Numbers and handles. Those that C gives in another form are converted when their helper drops.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::abi::*;
use crate::{c, sentinel};

/// Fortran passes everything by reference.
pub type Ref = *mut c_void;

#[inline]
pub unsafe fn read<T>(argument: Ref) -> T {
    // SAFETY: the call's promise.
    unsafe { argument.cast::<T>().read() }
}

/// An argument that the call writes. It is null if it is optional and absent.
#[derive(Clone, Copy)]
pub struct Place<T>(*mut T);

impl<T: Copy> Place<T> {
    #[inline]
    pub unsafe fn new(argument: Ref) -> Self {
        Self(argument.cast())
    }

    /// Only for an argument that is not optional.
    #[inline]
    pub fn get(self) -> T {
        // SAFETY: the call's promise, made to `new`.
        unsafe { self.0.read() }
    }

    #[inline]
    pub fn set(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the call's promise, made to `new`.
            unsafe { self.0.write(value) }
        }
    }
}

#[inline]
pub unsafe fn report(ierror: Ref, code: c_int) {
    // SAFETY: the call's promise.
    unsafe { Place::new(ierror) }.set(code);
}

/// A file's handle, which is wider in C.
pub struct FileOut(Place<MPI_Fint>, MPI_File);

impl FileOut {
    pub unsafe fn new(argument: Ref) -> Self {
        // SAFETY: the call's promise. Any integer converts.
        unsafe { Self(Place::new(argument), c::PMPI_File_f2c(read(argument))) }
    }

    pub fn get(&mut self) -> *mut MPI_File {
        &raw mut self.1
    }
}

impl Drop for FileOut {
    fn drop(&mut self) {
        // SAFETY: any handle converts.
        self.0.set(unsafe { c::PMPI_File_c2f(self.1) });
    }
}

/// An index of a request, which counts from 1.
pub struct Index(Place<c_int>, c_int);

impl Index {
    pub unsafe fn new(argument: Ref) -> Self {
        // SAFETY: the call's promise.
        Self(unsafe { Place::new(argument) }, MPI_UNDEFINED)
    }

    pub fn get(&mut self) -> *mut c_int {
        &raw mut self.1
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.0.set(self.1 + c_int::from(self.1 != MPI_UNDEFINED));
    }
}

/// As [`Index`], for as many as the call will have put in `count`.
pub struct Indices {
    first: *mut c_int,
    count: Place<c_int>,
}

impl Indices {
    pub unsafe fn new(argument: Ref, count: Ref) -> Self {
        // SAFETY: the call's promise.
        let count = unsafe { Place::new(count) };
        // A call that is refused leaves it alone.
        count.set(0);
        Self { first: argument.cast(), count }
    }

    pub fn get(&self) -> *mut c_int {
        self.first
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        for place in 0..self.count.get().max(0) as usize {
            // SAFETY: the call has just written so many.
            unsafe { *self.first.add(place) += 1 };
        }
    }
}

/// An address or extent in a default integer. Its high bits are lost, and differences stay right.
pub struct Narrow(Place<c_int>, MPI_Aint);

impl Narrow {
    pub unsafe fn new(argument: Ref) -> Self {
        // SAFETY: the call's promise.
        Self(unsafe { Place::new(argument) }, 0)
    }

    pub fn get(&mut self) -> *mut MPI_Aint {
        &raw mut self.1
    }
}

impl Drop for Narrow {
    fn drop(&mut self) {
        self.0.set(self.1 as c_int);
    }
}

pub unsafe fn widen(array: Ref, count: c_int) -> Vec<MPI_Aint> {
    // SAFETY: the call's promise.
    let item = |place| unsafe { *array.cast::<c_int>().add(place) } as MPI_Aint;
    (0..count.max(0) as usize).map(item).collect()
}

/// The address of a detached buffer. Only `mpi_f08` is told it: elsewhere the argument is the buffer.
pub struct Detached(Place<Ref>, Ref);

impl Detached {
    pub unsafe fn new(argument: Ref) -> Self {
        // SAFETY: the call's promise.
        Self(unsafe { Place::new(argument) }, null_mut())
    }

    pub fn get(&mut self) -> *mut Ref {
        &raw mut self.1
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        self.0.set(if self.1.addr() == MPI_BUFFER_AUTOMATIC {
            sentinel::automatic()
        } else {
            self.1
        });
    }
}

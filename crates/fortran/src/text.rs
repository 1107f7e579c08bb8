//! Strings, which in Fortran have a length and are padded with blanks.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;

use crate::abi::*;
use crate::argument::{Place, Ref, read};
use crate::{c, sentinel};

unsafe fn bytes<'a>(text: Ref, length: usize) -> &'a mut [u8] {
    if length == 0 {
        &mut []
    } else {
        // SAFETY: the call's promise. An empty string may have any address.
        unsafe { std::slice::from_raw_parts_mut(text.cast(), length) }
    }
}

/// Without the blanks at its end. A null ends it too, as programs that also call C expect.
pub unsafe fn name(text: Ref, length: usize) -> CString {
    // SAFETY: the call's promise.
    let bytes = (0..length).map(|place| unsafe { *text.cast::<u8>().add(place) });
    let mut bytes = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
    bytes.truncate(bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1));
    CString::new(bytes).expect("it has no null")
}

/// Without the blanks at either end.
pub unsafe fn trimmed(text: Ref, length: usize) -> CString {
    // SAFETY: the call's promise.
    let name = unsafe { name(text, length) };
    let blanks = name.as_bytes().iter().take_while(|&&byte| byte == b' ').count();
    name.as_c_str()[blanks..].into()
}

/// A string that the call may write. One that is too long for the program's variable is cut.
pub struct TextOut<'a> {
    target: &'a mut [u8],
    /// It has no null until the call has written it.
    written: Vec<u8>,
}

impl TextOut<'_> {
    pub unsafe fn new(text: Ref, length: usize) -> Self {
        // No string of the library's is longer.
        let written = vec![b' '; MPI_MAX_LIBRARY_VERSION_STRING as usize];
        // SAFETY: the call's promise.
        Self { target: unsafe { bytes(text, length) }, written }
    }

    pub fn get(&mut self) -> *mut c_char {
        self.written.as_mut_ptr().cast()
    }
}

impl Drop for TextOut<'_> {
    fn drop(&mut self) {
        if let Ok(text) = CStr::from_bytes_until_nul(&self.written) {
            let padded = text.to_bytes().iter().chain(std::iter::repeat(&b' '));
            self.target.iter_mut().zip(padded).for_each(|(target, byte)| *target = *byte);
        }
    }
}

/// The room for a string, and then its length. Only C counts a null in them.
pub struct Length(Place<c_int>, c_int);

impl Length {
    pub unsafe fn new(argument: Ref) -> Self {
        // SAFETY: the call's promise.
        let place = unsafe { Place::<c_int>::new(argument) };
        Self(place, place.get().saturating_add((place.get() > 0).into()))
    }

    pub fn get(&mut self) -> *mut c_int {
        &raw mut self.1
    }
}

impl Drop for Length {
    fn drop(&mut self) {
        self.0.set(self.1 - c_int::from(self.1 > 0));
    }
}

/// The other ranks may pass anything for what only the root's call reads.
pub unsafe fn at_root<T: Default>(root: Ref, comm: Ref, convert: impl FnOnce() -> T) -> T {
    let mut rank = MPI_UNDEFINED;
    // SAFETY: the call's promise.
    let is_root = unsafe {
        c::PMPI_Comm_rank(read(comm), &raw mut rank) == MPI_SUCCESS && rank == read(root)
    };
    if is_root { convert() } else { T::default() }
}

/// Strings, and C's list of them, which ends with a null pointer.
#[derive(Default)]
pub struct Words(Vec<CString>, Vec<*mut c_char>);

impl Words {
    /// Every `step`th string from `first` on.
    unsafe fn read(first: Ref, length: usize, step: usize) -> impl Iterator<Item = CString> {
        // SAFETY: the call's promise, and the callers stop at the array's end.
        (0..).map(move |place| unsafe { trimmed(first.byte_add(place * step * length), length) })
    }

    /// A blank string ends them.
    unsafe fn until_blank(first: Ref, length: usize, step: usize) -> Self {
        // SAFETY: the call's promise.
        Self(
            unsafe { Self::read(first, length, step) }.take_while(|it| !it.is_empty()).collect(),
            Vec::new(),
        )
    }

    pub unsafe fn arguments(array: Ref, length: usize) -> Self {
        if sentinel::is_no_argv(array) {
            Self::default()
        } else {
            // SAFETY: the call's promise.
            unsafe { Self::until_blank(array, length, 1) }
        }
    }

    pub unsafe fn commands(array: Ref, length: usize, count: c_int) -> Self {
        // SAFETY: the call's promise.
        Self(
            unsafe { Self::read(array, length, 1) }.take(count.max(0) as usize).collect(),
            Vec::new(),
        )
    }

    pub fn get(&mut self) -> *mut *mut c_char {
        self.1 = self.0.iter().map(|word| word.as_ptr().cast_mut()).chain([null_mut()]).collect();
        self.1.as_mut_ptr()
    }
}

/// The arguments of several commands: a row for each, in an array that is stored by columns.
#[derive(Default)]
pub struct Table(Vec<Words>, Vec<*mut *mut c_char>);

impl Table {
    pub unsafe fn new(array: Ref, length: usize, count: c_int) -> Self {
        let count = if sentinel::is_no_argv(array) { 0 } else { count.max(0) as usize };
        // SAFETY: the call's promise.
        let row =
            |place| unsafe { Words::until_blank(array.byte_add(place * length), length, count) };
        Self((0..count).map(row).collect(), Vec::new())
    }

    pub fn get(&mut self) -> *const *mut *mut c_char {
        self.1 = self.0.iter_mut().map(Words::get).collect();
        if self.1.is_empty() {
            std::ptr::without_provenance(MPI_ARGVS_NULL)
        } else {
            self.1.as_ptr()
        }
    }
}

//! Arguments from C, with their names for error messages.
//!
//! An exported function vouches for each pointer once, by wrapping it: it is null, or points at as
//! much as the standard says. `api` then needs no `unsafe`, provided that the lengths it asks for
//! are the standard's.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Display};

use crate::abi::*;
use crate::error::{Result, ensure, error};

/// `int`, `MPI_Aint` or `MPI_Count`, so that one function serves a call and its `_c` form.
pub trait Int: Copy {
    fn widen(self) -> i64;
    fn narrow(value: i64) -> Option<Self>;
}

macro_rules! int {
    ($($type:ty),+) => {$(
        impl Int for $type {
            #[inline]
            fn widen(self) -> i64 {
                self as i64
            }

            #[inline]
            fn narrow(value: i64) -> Option<Self> {
                value.try_into().ok()
            }
        }
    )+};
}

int!(i32, isize, i64);

/// A parameter's place in the list of names, below one more than the index if this is one element
/// of it. One word, so that an [`Arg`] stays in registers.
#[derive(Clone, Copy)]
pub struct Name(u64);

impl Name {
    #[inline(always)]
    fn element(self, index: usize) -> Self {
        Self(self.0 | (index as u64 + 1) << u16::BITS)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(crate::exports::PARAMETERS[usize::from(self.0 as u16)])?;
        (self.0 >> u16::BITS).checked_sub(1).map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

#[derive(Clone, Copy)]
pub struct Arg<T> {
    value: T,
    name: Name,
}

impl<T: Copy> Arg<T> {
    /// # Safety
    /// If `value` is a pointer, it is null or what the standard demands of this parameter.
    #[inline(always)]
    pub unsafe fn new(value: T, name: u16) -> Self {
        Self { value, name: Name(name.into()) }
    }

    #[inline(always)]
    pub fn get(self) -> T {
        self.value
    }

    #[inline(always)]
    pub fn name(self) -> Name {
        self.name
    }
}

impl<T: Int> Arg<T> {
    #[inline(always)]
    pub fn widen(self) -> Arg<i64> {
        Arg { value: self.value.widen(), name: self.name }
    }

    /// The value, which must not be negative.
    #[inline(always)]
    pub fn natural(self, class: c_int) -> Result<usize> {
        let (value, name) = (self.value.widen(), self.name);
        ensure!(value >= 0, class, "{name} is {value}, but must not be negative");
        Ok(value as usize)
    }
}

#[inline(always)]
fn not_null<T>(pointer: *const T, name: Name) -> Result {
    ensure!(!pointer.is_null(), MPI_ERR_ARG, "{name} is a null pointer");
    Ok(())
}

impl<T: Copy> Arg<*const T> {
    /// The array, which may be null if it is empty.
    #[inline]
    pub fn array(self, len: usize) -> Result<Array<T>> {
        Arg { value: self.value.cast_mut(), name: self.name }.array(len).map(|array| array.0)
    }
}

impl<T: Copy> Arg<*mut T> {
    #[inline]
    pub fn array(self, len: usize) -> Result<ArrayMut<T>> {
        if len > 0 {
            not_null(self.value, self.name)?;
        }
        Ok(ArrayMut(Array { start: self.value, len, name: self.name }))
    }
}

impl<T> Arg<*mut T> {
    #[inline(always)]
    pub fn cast_const(self) -> Arg<*const T> {
        Arg { value: self.value.cast_const(), name: self.name }
    }
}

/// For a parameter that is a status in any language's form, which all have one layout.
#[cfg(abi = "mpich")]
impl<T> Arg<*const T> {
    pub fn into_status(self) -> Arg<*const MPI_Status> {
        Arg { value: self.value.cast(), name: self.name }
    }
}

#[cfg(abi = "mpich")]
impl<T> Arg<*mut T> {
    pub fn into_status(self) -> Arg<*mut MPI_Status> {
        Arg { value: self.value.cast(), name: self.name }
    }
}

/// For a buffer whose type the standard gives elsewhere than in the signature.
impl Arg<*const c_void> {
    pub fn cast<T>(self) -> Arg<*const T> {
        Arg { value: self.value.cast(), name: self.name }
    }
}

impl Arg<*mut c_void> {
    pub fn cast<T>(self) -> Arg<*mut T> {
        Arg { value: self.value.cast(), name: self.name }
    }
}

impl Arg<*const c_char> {
    pub fn bytes(self) -> Result<Vec<u8>> {
        not_null(self.value, self.name)?;
        // SAFETY: it was vouched for as a string.
        Ok(unsafe { CStr::from_ptr(self.value) }.to_bytes().to_vec())
    }
}

impl Arg<*mut c_char> {
    /// Writes as much of `text` as fits `capacity` with its terminator, and returns that length.
    pub fn write_text(self, text: &[u8], capacity: c_int) -> Result<c_int> {
        let len = text.len().min(capacity as usize - 1);
        let out = self.array(len + 1)?;
        text[..len]
            .iter()
            .chain(&[0])
            .enumerate()
            .for_each(|(i, &byte)| out.set(i, byte as c_char));
        Ok(len as c_int)
    }
}

/// An input array. Elements are copied out, since C lets it alias an output.
#[derive(Clone, Copy)]
pub struct Array<T> {
    start: *mut T,
    len: usize,
    name: Name,
}

impl<T: Copy> Array<T> {
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(self, index: usize) -> Arg<T> {
        assert!(index < self.len);
        // SAFETY: the array was vouched for, and the index is inside it.
        let value = unsafe { self.start.add(index).read_unaligned() };
        Arg { value, name: self.name.element(index) }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Arg<T>> + Clone {
        (0..self.len).map(move |index| self.get(index))
    }
}

impl<T: Int> Array<T> {
    pub fn widen(self) -> Vec<i64> {
        self.iter().map(|element| element.get().widen()).collect()
    }
}

/// An output array.
#[derive(Clone, Copy)]
pub struct ArrayMut<T>(pub Array<T>);

impl<T: Copy> ArrayMut<T> {
    #[inline]
    pub fn at(self, index: usize) -> Out<T> {
        assert!(index < self.0.len);
        Out { pointer: self.0.start.wrapping_add(index), name: self.0.name.element(index) }
    }

    #[inline]
    pub fn set(self, index: usize, value: T) {
        self.at(index).set(value);
    }
}

/// A pointer to one value that a call may read and write. Never null.
#[derive(Clone, Copy)]
pub struct Out<T> {
    pointer: *mut T,
    name: Name,
}

impl<T: Copy> Out<T> {
    /// # Safety
    /// `pointer` is null or points at a `T` until the call, or the operation that it starts, ends.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut T, name: u16) -> Result<Self> {
        let name = Name(name.into());
        not_null(pointer, name).map(|()| Self { pointer, name })
    }

    #[inline(always)]
    pub fn get(self) -> Arg<T> {
        // SAFETY: it was vouched for.
        Arg { value: unsafe { self.pointer.read_unaligned() }, name: self.name }
    }

    /// Only for a parameter that the standard says is written when the request completes.
    pub fn defer(self) -> Deferred<T> {
        Deferred(self)
    }

    /// Returns success, so that it can end a function.
    #[inline(always)]
    pub fn put(self, value: T) -> Result {
        self.set(value);
        Ok(())
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: it was vouched for.
        unsafe { self.pointer.write_unaligned(value) }
    }
}

/// An output of a nonblocking call, which whichever thread ends the operation writes.
pub struct Deferred<T>(Out<T>);

// SAFETY: the standard makes the program leave the value alone until the request is complete.
unsafe impl<T: Send> Send for Deferred<T> {}

impl<T: Copy> Deferred<T> {
    pub fn set(self, value: T) {
        self.0.set(value);
    }
}

impl<T: Int> Out<T> {
    /// Stores `MPI_UNDEFINED` for a value that is missing or does not fit.
    #[inline]
    pub fn put_or_undefined(self, value: Option<i64>) -> Result {
        self.put_checked(
            value.filter(|&value| T::narrow(value).is_some()).unwrap_or(MPI_UNDEFINED.into()),
        )
    }

    #[inline]
    pub fn put_checked(self, value: i64) -> Result {
        let name = self.name;
        let narrow = T::narrow(value);
        self.put(narrow.ok_or_else(|| {
            error!(MPI_ERR_VALUE_TOO_LARGE, "{value} does not fit {name}; use the _c form")
        })?)
    }
}

//! Attributes. What Fortran sets, C sees as a pointer to an integer; what C sets, Fortran sees as
//! an address.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::ptr::null_mut;

use parking_lot::Mutex;

use crate::abi::*;
use crate::argument::{Place, Ref, read};
use crate::closure::Closure;

/// The key and the address of each integer that Fortran has set. It is freed by [`delete`], and so
/// never if C made the key.
static CELLS: Mutex<BTreeSet<(c_int, usize)>> = Mutex::new(BTreeSet::new());

// A cell serves as an `int` too, and a file's handle as an integer in an error handler.
const _: () = assert!(cfg!(target_endian = "little"));

/// An address-sized integer, or a default one in the calls of MPI-1.
pub trait Width: Copy {
    fn cut(value: isize) -> Self;
    fn extend(self) -> isize;
}

impl Width for isize {
    fn cut(value: isize) -> Self {
        value
    }

    fn extend(self) -> isize {
        self
    }
}

impl Width for c_int {
    fn cut(value: isize) -> Self {
        value as Self
    }

    fn extend(self) -> isize {
        self as isize
    }
}

fn is_predefined(key: c_int) -> bool {
    PREDEFINED_KEYS.iter().any(|&(predefined, _)| predefined == key)
}

pub fn key_in_c(key: c_int) -> c_int {
    if is_predefined(key.wrapping_sub(1)) { key - 1 } else { key }
}

pub fn store(key: c_int, value: isize) -> Ref {
    let cell = Box::into_raw(Box::new(value));
    CELLS.lock().insert((key, cell.addr()));
    cell.cast()
}

fn is_cell(key: c_int, attribute: Ref) -> bool {
    CELLS.lock().contains(&(key, attribute.addr()))
}

/// # Safety
/// The C library has `attribute` under `key`.
unsafe fn in_fortran(key: c_int, attribute: Ref) -> isize {
    // SAFETY: a predefined attribute points to what the standard says, and a cell to its integer.
    unsafe {
        match key {
            MPI_WIN_BASE => attribute.expose_provenance() as isize,
            MPI_WIN_SIZE => read(attribute),
            _ if is_predefined(key) => read::<c_int>(attribute) as isize,
            _ if is_cell(key, attribute) => read(attribute),
            _ => attribute.expose_provenance() as isize,
        }
    }
}

/// The value that a call gives if it sets its flag.
pub struct Found<W: Width> {
    key: c_int,
    target: Place<W>,
    flag: Place<c_int>,
    attribute: Ref,
}

impl<W: Width> Found<W> {
    pub unsafe fn new(key: c_int, target: Ref, flag: Ref) -> Self {
        // SAFETY: the call's promise.
        let (target, flag) = unsafe { (Place::new(target), Place::new(flag)) };
        flag.set(0);
        Self { key: key_in_c(key), target, flag, attribute: null_mut() }
    }

    pub fn get(&mut self) -> *mut Ref {
        &raw mut self.attribute
    }
}

impl<W: Width> Drop for Found<W> {
    fn drop(&mut self) {
        if self.flag.get() != 0 {
            // SAFETY: the call has just found it.
            self.target.set(W::cut(unsafe { in_fortran(self.key, self.attribute) }));
        }
    }
}

type Int<'a> = &'a mut c_int;

pub unsafe extern "C-unwind" fn copy<W: Width>(
    mut owner: c_int,
    key: c_int,
    closure: Ref,
    attribute: Ref,
    copy: *mut Ref,
    flag: *mut c_int,
) -> c_int {
    type Copy<W> = unsafe extern "C-unwind" fn(Int, Int, &mut W, &mut W, &mut W, Int, Int);
    let (mut new, mut is_kept, mut code) = (W::cut(0), 0, MPI_SUCCESS);
    // SAFETY: the key's state is a closure of its copy and delete procedures, and the library
    // passes the rest as the standard says.
    unsafe {
        let closure = read::<Closure>(closure);
        let [mut state, mut old] = [closure.state, in_fortran(key, attribute)].map(W::cut);
        closure.procedure::<Copy<W>>(0)(
            &mut owner,
            &mut { key },
            &mut state,
            &mut old,
            &mut new,
            &mut is_kept,
            &mut code,
        );
        *flag = (is_kept != 0 && code == MPI_SUCCESS).into();
        if *flag != 0 {
            // The copy of an address is an address.
            let address = std::ptr::with_exposed_provenance_mut(new.extend() as usize);
            *copy = if is_cell(key, attribute) { store(key, new.extend()) } else { address };
        }
    }
    code
}

pub unsafe extern "C-unwind" fn delete<W: Width>(
    mut owner: c_int,
    key: c_int,
    attribute: Ref,
    closure: Ref,
) -> c_int {
    type Delete<W> = unsafe extern "C-unwind" fn(Int, Int, &mut W, &mut W, Int);
    let mut code = MPI_SUCCESS;
    // SAFETY: as in `copy`. A cell is a box, which the library forgets if this succeeds.
    unsafe {
        let closure = read::<Closure>(closure);
        let [mut state, mut old] = [closure.state, in_fortran(key, attribute)].map(W::cut);
        closure.procedure::<Delete<W>>(1)(
            &mut owner,
            &mut { key },
            &mut old,
            &mut state,
            &mut code,
        );
        if code == MPI_SUCCESS && CELLS.lock().remove(&(key, attribute.addr())) {
            drop(Box::from_raw(attribute.cast::<isize>()));
        }
    }
    code
}

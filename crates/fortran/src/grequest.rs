//! The callbacks of generalized requests.

use std::ffi::c_int;

use crate::abi::*;
use crate::argument::{Ref, read};
use crate::closure::Closure;

/// The callbacks get the program's own variable, as under MPICH and Open MPI, and may change it.
pub fn state(procedures: [Ref; 3], variable: Ref) -> Ref {
    let closure = Closure::new(procedures, variable.expose_provenance() as isize);
    Box::into_raw(Box::new(closure)).cast()
}

pub unsafe extern "C-unwind" fn query(closure: Ref, status: *mut MPI_Status) -> c_int {
    type Query = unsafe extern "C-unwind" fn(isize, *mut MPI_Status, &mut c_int);
    let mut code = MPI_SUCCESS;
    // SAFETY: the library passes what `state` made, whose procedures are in the standard's order.
    unsafe {
        let closure = read::<Closure>(closure);
        closure.procedure::<Query>(0)(closure.state, status, &mut code);
    }
    code
}

pub unsafe extern "C-unwind" fn free(closure: Ref) -> c_int {
    type Free = unsafe extern "C-unwind" fn(isize, &mut c_int);
    let mut code = MPI_SUCCESS;
    // SAFETY: as in `query`, and this is the request's last callback.
    unsafe {
        let closure = Box::from_raw(closure.cast::<Closure>());
        closure.procedure::<Free>(1)(closure.state, &mut code);
    }
    code
}

pub unsafe extern "C-unwind" fn cancel(closure: Ref, mut complete: c_int) -> c_int {
    type Cancel = unsafe extern "C-unwind" fn(isize, &mut c_int, &mut c_int);
    let mut code = MPI_SUCCESS;
    // SAFETY: as in `query`.
    unsafe {
        let closure = read::<Closure>(closure);
        closure.procedure::<Cancel>(2)(closure.state, &mut complete, &mut code);
    }
    code
}

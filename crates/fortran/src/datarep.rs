//! The callbacks of data representations.

use std::ffi::c_int;

use crate::abi::*;
use crate::argument::{Ref, read};
use crate::closure::Closure;

type Conversion<N> =
    unsafe extern "C-unwind" fn(Ref, MPI_Datatype, N, Ref, MPI_Offset, Ref) -> c_int;

/// C's function for the closure's procedure at `PLACE`, which is `given`.
pub fn conversion<N, const PLACE: usize>(given: Ref) -> Option<Conversion<N>> {
    let nulls = [
        c"mpi_conversion_fn_null_",
        c"mpi_conversion_fn_null__",
        c"mpi_conversion_fn_null_c_",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
    ];
    // SAFETY: each is a C string. The loader knows the address that a program has for a function.
    let is_null =
        nulls.iter().any(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } == given);
    (!is_null).then_some(convert::<N, PLACE>)
}

unsafe extern "C-unwind" fn convert<N, const PLACE: usize>(
    userbuf: Ref,
    mut datatype: MPI_Datatype,
    mut count: N,
    filebuf: Ref,
    mut position: MPI_Offset,
    closure: Ref,
) -> c_int {
    type Convert<N> = unsafe extern "C-unwind" fn(
        Ref,
        &mut c_int,
        &mut N,
        Ref,
        &mut MPI_Offset,
        &mut isize,
        &mut c_int,
    );
    let mut code = MPI_SUCCESS;
    // SAFETY: the state is a closure of the procedures to read, to write and for extents.
    unsafe {
        let mut closure = read::<Closure>(closure);
        closure.procedure::<Convert<N>>(PLACE)(
            userbuf,
            &mut datatype,
            &mut count,
            filebuf,
            &mut position,
            &mut closure.state,
            &mut code,
        );
    }
    code
}

pub unsafe extern "C-unwind" fn extent(
    mut datatype: MPI_Datatype,
    extent: *mut MPI_Aint,
    closure: Ref,
) -> c_int {
    type Extent = unsafe extern "C-unwind" fn(&mut c_int, *mut MPI_Aint, &mut isize, &mut c_int);
    let mut code = MPI_SUCCESS;
    // SAFETY: as in `convert`.
    unsafe {
        let mut closure = read::<Closure>(closure);
        closure.procedure::<Extent>(2)(&mut datatype, extent, &mut closure.state, &mut code);
    }
    code
}

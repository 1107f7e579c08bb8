//! Handles and statuses as Fortran and other languages hold them.

use super::prelude::*;

/// Every handle but a file's is an `int` already.
pub fn same(handle: c_int) -> c_int {
    handle
}

macro_rules! same {
    ($($name:ident)+) => { pub use self::{$(same as $name),+}; };
}

same! {
    comm_c2f comm_f2c comm_toint comm_fromint
    errhandler_c2f errhandler_f2c errhandler_toint errhandler_fromint
    group_c2f group_f2c group_toint group_fromint
    info_c2f info_f2c info_toint info_fromint
    message_c2f message_f2c message_toint message_fromint
    op_c2f op_f2c op_toint op_fromint
    request_c2f request_f2c request_toint request_fromint
    session_c2f session_f2c session_toint session_fromint
    type_c2f type_f2c type_toint type_fromint
    win_c2f win_f2c win_toint win_fromint
}

pub fn file_c2f(file: MPI_File) -> c_int {
    file as c_int
}

pub use crate::object::file::{widen as file_f2c, widen as file_fromint};
pub use file_c2f as file_toint;

/// The three forms of a status have the same integers in the same order.
fn copy_status<F, T>(from: Arg<*const F>, to: Arg<*mut T>) -> Result {
    let ignored = [
        &MPI_F_STATUS_IGNORE,
        &MPI_F_STATUSES_IGNORE,
        &MPI_F08_STATUS_IGNORE,
        &MPI_F08_STATUSES_IGNORE,
    ];
    for (address, name) in [(from.get().addr(), from.name()), (to.get().addr(), to.name())] {
        let is_ignored =
            address == MPI_STATUS_IGNORE || ignored.iter().any(|it| it.address() == address);
        ensure!(!is_ignored, MPI_ERR_ARG, "{name} is a status that is to be ignored");
    }
    to.into_status().array(1)?.at(0).put(from.into_status().array(1)?.get(0).get())
}

macro_rules! status_conversions {
    ($($name:ident: $from:ty => $to:ty;)+) => {$(
        pub fn $name(from: Arg<*const $from>, to: Arg<*mut $to>) -> Result {
            copy_status(from, to)
        }
    )+};
}

status_conversions! {
    status_c2f: MPI_Status => MPI_Fint;
    status_f2c: MPI_Fint => MPI_Status;
    status_c2f08: MPI_Status => MPI_F08_status;
    status_f082c: MPI_F08_status => MPI_Status;
    status_f2f08: MPI_Fint => MPI_F08_status;
    status_f082f: MPI_F08_status => MPI_Fint;
}

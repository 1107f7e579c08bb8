//! Handles and statuses as Fortran holds them. The standard ABI has no such calls.

use super::prelude::*;

super::convert::conversions! {
    comm_c2f comm_f2c;
    errhandler_c2f errhandler_f2c;
    file_c2f file_f2c;
    group_c2f group_f2c;
    info_c2f info_f2c;
    message_c2f message_f2c;
    op_c2f op_f2c;
    request_c2f request_f2c;
    session_c2f session_f2c;
    type_c2f type_f2c;
    win_c2f win_f2c;
}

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

//! Error handlers.

use std::ffi::c_int;

use crate::abi::*;
use crate::arg::Arg;
use crate::error::Result;
use crate::table::{Held, Kind, Table};
use crate::{callback, code, runtime};

pub static ERRHANDLERS: Table<MPI_Comm_errhandler_function> = Table::new(Kind {
    number: 5,
    noun: "an error handler",
    class: MPI_ERR_ERRHANDLER,
    null: MPI_ERRHANDLER_NULL,
});

/// An error handler that is in use.
#[derive(Clone)]
pub struct Handler(Held<MPI_Comm_errhandler_function>);

impl Handler {
    pub fn predefined(handle: MPI_Errhandler) -> Self {
        Self(ERRHANDLERS.hold(handle))
    }

    pub fn get(handle: Arg<MPI_Errhandler>) -> Result<Self> {
        if !matches!(handle.get(), MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN) {
            ERRHANDLERS.check_owned(handle)?;
        }
        Ok(Self(ERRHANDLERS.hold(handle.get())))
    }

    /// A handle that the program must free.
    pub fn hand_out(&self) -> MPI_Errhandler {
        self.0.hand_out()
    }

    pub fn invoke(&self, comm: MPI_Comm, code: c_int, message: &str) {
        match self.0.object() {
            Some(function) => callback::errhandler(**function, comm, code),
            None if self.0.handle() == MPI_ERRORS_RETURN => {}
            None => runtime::abort(code::class(code).max(1), message),
        }
    }
}

//! Error handlers.

use std::ffi::c_int;

use crate::abi::*;
use crate::arg::Arg;
use crate::error::{Result, ensure};
use crate::table::{Held, Kind, Table};
use crate::{callback, code, runtime};

pub static ERRHANDLERS: Table<Function> = Table::new(Kind {
    number: 5,
    noun: "an error handler",
    class: MPI_ERR_ERRHANDLER,
    null: MPI_ERRHANDLER_NULL,
});

/// A program's error handler, which serves one kind of object.
#[derive(Clone, Copy)]
pub enum Function {
    Comm(MPI_Comm_errhandler_function),
    File(MPI_File_errhandler_function),
    Win(MPI_Win_errhandler_function),
    Session(MPI_Session_errhandler_function),
}

/// The object that an error is raised on.
#[derive(Clone, Copy)]
pub enum Subject {
    Comm(MPI_Comm),
    File(MPI_File),
    Win(MPI_Win),
    Session(MPI_Session),
}

/// An error handler that is in use.
#[derive(Clone)]
pub struct Handler(Held<Function>);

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

    /// As [`Self::get`], for one that is to be set on `subject`.
    pub fn get_for(subject: Subject, handle: Arg<MPI_Errhandler>) -> Result<Self> {
        let (handler, name) = (Self::get(handle)?, handle.name());
        let suits = matches!(
            (handler.0.object().map(|function| **function), subject),
            (None, _)
                | (Some(Function::Comm(_)), Subject::Comm(_))
                | (Some(Function::File(_)), Subject::File(_))
                | (Some(Function::Win(_)), Subject::Win(_))
                | (Some(Function::Session(_)), Subject::Session(_))
        );
        ensure!(suits, MPI_ERR_ARG, "{name} was made for another kind of object");
        Ok(handler)
    }

    pub fn is_fatal(&self) -> bool {
        matches!(self.0.handle(), MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT)
    }

    /// A handle that the program must free.
    pub fn hand_out(&self) -> MPI_Errhandler {
        self.0.hand_out()
    }

    /// Returns the code for the call to return, which a program's handler may change.
    pub fn invoke(&self, subject: Subject, code: c_int, message: &str) -> c_int {
        match self.0.object() {
            Some(function) => match (**function, subject) {
                (Function::Comm(function), Subject::Comm(comm)) => {
                    callback::errhandler(function, comm, code)
                }
                (Function::File(function), Subject::File(file)) => {
                    callback::errhandler(function, file, code)
                }
                (Function::Win(function), Subject::Win(win)) => {
                    callback::errhandler(function, win, code)
                }
                (Function::Session(function), Subject::Session(session)) => {
                    callback::errhandler(function, session, code)
                }
                _ => unreachable!("a handler is set only on its kind of object"),
            },
            None if self.0.handle() == MPI_ERRORS_RETURN => code,
            None => runtime::abort(code::class(code).max(1), message),
        }
    }
}

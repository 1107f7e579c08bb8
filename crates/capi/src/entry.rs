//! What every exported function does around its body.

use std::ffi::c_int;

use crate::abi::*;
use crate::arg::Arg;
use crate::error::{Detail, Error, Result};
use crate::exports::CALLS;
use crate::object::errhandler::{Handler, Subject};
use crate::object::session::SESSIONS;
use crate::object::{comm, file, window};
use crate::{code, runtime, tracking};

/// The object whose error handler hears of a call's failure.
#[derive(Clone, Copy)]
pub enum Origin {
    Comm(MPI_Comm),
    Win(MPI_Win),
    File(MPI_File),
    Session(MPI_Session),
    /// The call is given the error handler of the object that it makes.
    NewComm(Arg<MPI_Errhandler>),
    NewSession(Arg<MPI_Errhandler>),
    /// The tool interface, which only returns its errors.
    Tool,
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Init,
    Nothing,
}

/// `number` is the call's place in [`CALLS`]. `origin` is a function, so that only the cold paths
/// pay for the value.
#[inline(always)]
pub fn call(
    number: u32,
    origin: impl Fn() -> Origin,
    needs: Needs,
    body: impl FnOnce() -> Result,
) -> c_int {
    if needs == Needs::Init {
        if let Err(error) = runtime::check_running() {
            return fail(number, origin(), error);
        }
        tracking::enter(number, &origin);
    }
    let result = body();
    if needs == Needs::Init {
        tracking::leave(number);
    }
    match result {
        Ok(()) => MPI_SUCCESS,
        Err(error) => fail(number, origin(), error),
    }
}

/// An error's code, and the line that tells a person of it.
pub fn describe(call: &str, error: &Error) -> (c_int, String) {
    let detail = &error.0;
    let class =
        code::name(detail.class).map_or_else(|| format!("class {}", detail.class), Into::into);
    let message = format!("{call}: {} ({class})", detail.message);
    (detail.code.unwrap_or_else(|| code::record(detail.class, message.clone())), message)
}

/// Calls the error handler, last and with no lock held: it may throw or never return.
#[cold]
#[inline(never)]
fn fail(number: u32, origin: Origin, error: Error) -> c_int {
    if let Origin::Tool = origin {
        return if error.0.class == MPI_ERR_ARG { MPI_T_ERR_INVALID } else { error.0.class };
    }
    let (code, message) = describe(CALLS[number as usize], &error);
    match hearer(origin, error) {
        Some((subject, handler)) => handler.invoke(subject, code, &message),
        None => runtime::fail_outside(code, &message),
    }
}

/// `None` if MPI is not running, and the call has no handler of its own.
fn hearer(origin: Origin, error: Error) -> Option<(Subject, Handler)> {
    let given = |subject, handle| Some((subject, Handler::get_for(subject, handle).ok()?));
    let of_file = |(handle, handler)| (Subject::File(handle), handler);
    let (direct, comm) = match origin {
        Origin::NewComm(handle) => (given(Subject::Comm(MPI_COMM_NULL), handle), None),
        Origin::NewSession(handle) => (given(Subject::Session(MPI_SESSION_NULL), handle), None),
        _ if runtime::check_running().is_err() => return None,
        Origin::Session(handle) => {
            let handler = SESSIONS.find(handle).map(|session| session.handler.lock().clone());
            (handler.map(|handler| (Subject::Session(handle), handler)), None)
        }
        Origin::File(handle) => (Some(of_file(file::hearer(handle))), None),
        Origin::Comm(handle) => (None, comm::find(handle)),
        Origin::Win(handle) => (None, window::WINDOWS.find(handle).map(|it| it.comm().clone())),
        Origin::Tool | Origin::None => (None, None),
    };
    let Detail { file, comm: own, .. } = *error.0;
    file.map(of_file).or(direct).or_else(|| {
        runtime::check_running().ok()?;
        let on = own.or(comm).unwrap_or_else(comm::for_stray_errors);
        Some(match window::Extras::of(&on) {
            Some(extras) => (Subject::Win(extras.handle), extras.handler.lock().clone()),
            None => (Subject::Comm(comm::extras(&on).handle), comm::extras(&on).handler()),
        })
    })
}

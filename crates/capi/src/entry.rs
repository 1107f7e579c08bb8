//! What every exported function does around its body.

use std::ffi::c_int;

use crate::abi::*;
use crate::error::{Error, Result, error};
use crate::object::errhandler::Subject;
use crate::object::{comm, file, window};
use crate::{code, runtime};

/// The object whose error handler hears of a call's failure.
#[derive(Clone, Copy)]
#[expect(dead_code, reason = "no session can be made yet")]
pub enum Origin {
    Comm(MPI_Comm),
    Win(MPI_Win),
    File(MPI_File),
    Session(MPI_Session),
    /// The tool interface, which only returns its errors.
    Tool,
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Init,
    Nothing,
}

#[inline(always)]
pub fn call(
    name: &'static str,
    origin: Origin,
    needs: Needs,
    body: impl FnOnce() -> Result,
) -> c_int {
    let ready = if needs == Needs::Init { runtime::check_running() } else { Ok(()) };
    match ready.and_then(|()| body()) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => fail(name, origin, error),
    }
}

/// The body of a function that is exported but not yet done.
pub fn pending() -> Result {
    let class = MPI_ERR_UNSUPPORTED_OPERATION;
    Err(error!(class, "this release of Muster does not implement it").with_code(class))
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
fn fail(call: &str, origin: Origin, error: Error) -> c_int {
    let (code, message) = describe(call, &error);
    let (file, comm) = match origin {
        Origin::Tool => return code,
        _ if runtime::check_running().is_err() => return runtime::fail_outside(code, &message),
        Origin::File(handle) => (Some(file::hearer(handle)), None),
        Origin::Comm(handle) => (None, comm::find(handle)),
        Origin::Win(handle) => (None, window::WINDOWS.find(handle).map(|it| it.comm().clone())),
        _ => (None, None),
    };
    if let Some((handle, handler)) = error.0.file.or(file) {
        handler.invoke(Subject::File(handle), code, &message)
    } else {
        let on = error.0.comm.or(comm).unwrap_or_else(comm::for_stray_errors);
        let (handler, subject) = match window::Extras::of(&on) {
            Some(extras) => (extras.handler.lock().clone(), Subject::Win(extras.handle)),
            None => (comm::extras(&on).handler(), Subject::Comm(comm::extras(&on).handle)),
        };
        handler.invoke(subject, code, &message)
    }
}

//! Waiting for a request, testing it, and the rest of its life.

use muster_engine::Outcome;

use super::prelude::*;
use crate::callback::{Opaque, RequestFunctions};
use crate::object::request::{self, Request, is_interruption};
use crate::object::status::StatusOut;

pub(super) type Handles = Arg<*mut MPI_Request>;

#[inline(always)]
pub fn wait(slot: Out<MPI_Request>, status: StatusArg) -> Result {
    wait_for(slot, StatusOut::new(status)?)?
}

/// The outer error is about the handle, and the inner one is the operation's own.
#[inline(always)]
pub(super) fn wait_for(slot: Out<MPI_Request>, status: StatusOut) -> Result<Result> {
    if wait_for_success(slot, status) { Ok(Ok(())) } else { wait_for_other(slot, status) }
}

/// The common case. Any other request is left as it is.
#[inline(always)]
pub(super) fn wait_for_success(slot: Out<MPI_Request>, status: StatusOut) -> bool {
    if let Some(id) = request::as_plain(slot.get().get())
        && let Some(found) = engine().wait_for_success(id)
    {
        slot.set(MPI_REQUEST_NULL);
        status.set(found);
        return true;
    }
    false
}

#[inline(never)]
fn wait_for_other(slot: Out<MPI_Request>, status: StatusOut) -> Result<Result> {
    let request = Request::get(slot.get())?;
    Ok(finish(&request, slot, request.ask(|id| engine().wait(id))?, status))
}

/// Concludes a request, which has no outcome if it was null or inactive.
#[inline(always)]
fn finish(
    request: &Request,
    slot: Out<MPI_Request>,
    outcome: Option<Outcome>,
    status: StatusOut,
) -> Result {
    match outcome {
        Some(outcome) => request.conclude(slot, outcome, status),
        None => {
            status.set_empty();
            Ok(())
        }
    }
}

pub fn test(slot: Out<MPI_Request>, flag: Out<c_int>, status: StatusArg) -> Result {
    let (request, status) = (Request::get(slot.get())?, StatusOut::new(status)?);
    match request.ask(|id| engine().test(id))? {
        Some(None) => flag.put(0),
        outcome => {
            let outcome = outcome.flatten();
            flag.set((!outcome.as_ref().is_some_and(is_interruption)).into());
            finish(&request, slot, outcome, status)
        }
    }
}

pub fn request_get_status(handle: Arg<MPI_Request>, flag: Out<c_int>, status: StatusArg) -> Result {
    let (request, status) = (Request::get(handle)?, StatusOut::new(status)?);
    if !request.is_active() {
        status.set_empty();
        return flag.put(1);
    }
    let outcome = engine().test_until(|| request.peek().transpose()).transpose()?;
    flag.set(outcome.as_ref().is_some_and(|outcome| !is_interruption(outcome)).into());
    outcome.map_or(Ok(()), |outcome| request.report(outcome, status))
}

pub fn start(slot: Out<MPI_Request>) -> Result {
    Request::not_null(slot.get())?.start()
}

pub fn startall(count: Arg<c_int>, handles: Handles) -> Result {
    let slots = handles.array(count.natural(MPI_ERR_COUNT)?)?;
    (0..slots.0.len()).try_for_each(|index| start(slots.at(index)))
}

pub fn cancel(slot: Out<MPI_Request>) -> Result {
    Request::not_null(slot.get())?.cancel()
}

pub fn request_free(slot: Out<MPI_Request>) -> Result {
    Request::not_null(slot.get())?.free(slot)
}

pub fn grequest_start(
    query_fn: Arg<MPI_Grequest_query_function>,
    free_fn: Arg<MPI_Grequest_free_function>,
    cancel_fn: Arg<MPI_Grequest_cancel_function>,
    extra_state: Output,
    request: Out<MPI_Request>,
) -> Result {
    let (query, free, cancel) = (query_fn.get(), free_fn.get(), cancel_fn.get());
    let functions = RequestFunctions { query, free, cancel, state: Opaque(extra_state.get()) };
    request.put(request::generalized(functions)?)
}

pub fn grequest_complete(request: Arg<MPI_Request>) -> Result {
    Request::complete(request)
}

//! Probes and matched receives.

use std::sync::Arc;

use muster_engine::{Buffer, Message, Outcome, RequestId, Status};

use super::p2p::{Rank, Tag, wanted};
use super::prelude::*;
use crate::memory::{Base, buffer};
use crate::object::request;
use crate::object::status::StatusOut;

pub fn probe(source: Rank, tag: Tag, comm: CommArg, status: StatusArg) -> Result {
    let ((comm, source, tag), status) = (wanted(source, tag, comm)?, StatusOut::new(status)?);
    status.set(engine().probe(&Arc::clone(&comm), source, tag)?);
    Ok(())
}

pub fn iprobe(
    source: Rank,
    tag: Tag,
    comm: CommArg,
    flag: Out<c_int>,
    status: StatusArg,
) -> Result {
    let ((comm, source, tag), status) = (wanted(source, tag, comm)?, StatusOut::new(status)?);
    let found = engine().iprobe(&comm, source, tag)?.inspect(|&found| status.set(found));
    flag.put(found.is_some().into())
}

#[inline(always)]
fn hand_out(
    (claimed, found): (Message, Status),
    message: Out<MPI_Message>,
    status: StatusOut,
) -> Result {
    status.set(found);
    message.put(claimed.0.map_or(MPI_MESSAGE_NO_PROC, request::plain))
}

#[inline(always)]
pub fn mprobe(
    source: Rank,
    tag: Tag,
    comm: CommArg,
    message: Out<MPI_Message>,
    status: StatusArg,
) -> Result {
    let ((comm, source, tag), status) = (wanted(source, tag, comm)?, StatusOut::new(status)?);
    hand_out(engine().mprobe(&Arc::clone(&comm), source, tag)?, message, status)
}

pub fn improbe(
    source: Rank,
    tag: Tag,
    comm: CommArg,
    flag: Out<c_int>,
    message: Out<MPI_Message>,
    status: StatusArg,
) -> Result {
    let ((comm, source, tag), status) = (wanted(source, tag, comm)?, StatusOut::new(status)?);
    let found = engine().improbe(&comm, source, tag)?;
    flag.set(found.is_some().into());
    found.map_or_else(|| message.put(MPI_MESSAGE_NULL), |found| hand_out(found, message, status))
}

/// Starts to receive a message into what `describe` makes of the other arguments.
#[inline(always)]
fn start<T>(
    slot: Out<MPI_Message>,
    describe: impl FnOnce() -> Result<(Buffer, T)>,
) -> Result<(RequestId, T)> {
    let (handle, name) = (slot.get().get(), slot.get().name());
    let message = Message(request::as_plain(handle));
    let is_message = message.0.is_some() || handle == MPI_MESSAGE_NO_PROC;
    ensure!(is_message, MPI_ERR_REQUEST, "{name} ({handle:#x}) is null or no message");
    let (buffer, rest) = describe().map_err(|error| match engine().comm_of(message) {
        Some(comm) => error.on(&comm),
        None => error,
    })?;
    let id = engine().imrecv(message, &buffer)?;
    slot.set(MPI_MESSAGE_NULL);
    Ok((id, rest))
}

#[inline(always)]
pub fn mrecv(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    message: Out<MPI_Message>,
    status: StatusArg,
) -> Result {
    if let Some(buffer) = Base::from(buf).plain_bytes(count.get(), datatype.get())
        && let Ok(status) = StatusOut::new(status)
        && let Some(found) =
            engine().try_mrecv(Message(request::as_plain(message.get().get())), &buffer)
    {
        message.set(MPI_MESSAGE_NULL);
        status.set(found);
        return Ok(());
    }
    mrecv_any(buf, count, datatype, message, status)
}

#[inline(never)]
fn mrecv_any(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    message: Out<MPI_Message>,
    status: StatusArg,
) -> Result {
    let (id, status) =
        start(message, || Ok((buffer(buf, count, datatype)?, StatusOut::new(status)?)))?;
    match engine().wait_for_success(id) {
        Some(found) => status.report(Outcome::success(found)),
        None => status.report(engine().wait(id)?),
    }
}

pub fn imrecv(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    message: Out<MPI_Message>,
    request: Out<MPI_Request>,
) -> Result {
    let (id, ()) = start(message, || Ok((buffer(buf, count, datatype)?, ())))?;
    request.put(request::plain(id))
}

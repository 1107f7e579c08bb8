//! Attaching, flushing and detaching the buffers of buffered sends.

use super::prelude::*;
use super::session::SessionArg;
use crate::object::buffer::OF_PROCESS;
use crate::object::comm::{self, extras};
use crate::object::session;

pub fn buffer_attach(buffer: Output, size: Count) -> Result {
    OF_PROCESS.attach(buffer, size)
}

pub fn buffer_detach(buffer_addr: Out<*mut c_void>, size: Out<impl Int>) -> Result {
    OF_PROCESS.detach(buffer_addr, size)
}

pub fn buffer_flush() -> Result {
    OF_PROCESS.flush()
}

pub fn buffer_iflush(request: Out<MPI_Request>) -> Result {
    OF_PROCESS.iflush(request)
}

pub fn comm_attach_buffer(comm: CommArg, buffer: Output, size: Count) -> Result {
    extras(&*comm::local(comm)?).buffer.attach(buffer, size)
}

pub fn comm_detach_buffer(
    comm: CommArg,
    buffer_addr: Out<*mut c_void>,
    size: Out<impl Int>,
) -> Result {
    extras(&*comm::hold(comm)?).buffer.detach(buffer_addr, size)
}

pub fn comm_flush_buffer(comm: CommArg) -> Result {
    extras(&*comm::hold(comm)?).buffer.flush()
}

pub fn comm_iflush_buffer(comm: CommArg, request: Out<MPI_Request>) -> Result {
    extras(&*comm::hold(comm)?).buffer.iflush(request)
}

pub fn session_attach_buffer(session: SessionArg, buffer: Output, size: Count) -> Result {
    session::get(session)?.buffer.attach(buffer, size)
}

pub fn session_detach_buffer(
    session: SessionArg,
    buffer_addr: Out<*mut c_void>,
    size: Out<impl Int>,
) -> Result {
    session::get(session)?.buffer.detach(buffer_addr, size)
}

pub fn session_flush_buffer(session: SessionArg) -> Result {
    session::get(session)?.buffer.flush()
}

pub fn session_iflush_buffer(session: SessionArg, request: Out<MPI_Request>) -> Result {
    session::get(session)?.buffer.iflush(request)
}

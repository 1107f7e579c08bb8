//! Sends and receives.

use std::sync::Arc;

use muster_engine::{Buffer, Comm, Mode, RequestId, SendRecv, Source};

use super::prelude::*;
use crate::check;
use crate::memory::{Base, buffer};
use crate::object::status::StatusOut;
use crate::object::{buffer, comm, request};
use crate::table::Ref;

pub(super) type Rank = Arg<c_int>;
pub(super) type Tag = Arg<c_int>;
type RequestOut = Out<MPI_Request>;

/// A send's checked arguments.
struct Outgoing {
    buffer: Buffer,
    dest: Option<u32>,
    tag: i32,
}

impl Outgoing {
    #[inline(always)]
    fn new(
        buf: Input,
        count: Count,
        datatype: TypeArg,
        dest: Rank,
        tag: Tag,
        comm: &Comm,
    ) -> Result<Self> {
        Ok(Self {
            dest: check::dest(dest, comm)?,
            tag: check::tag(tag)?,
            buffer: buffer(buf, count, datatype)?,
        })
    }

    /// With no mode it is a buffered send.
    #[inline(always)]
    fn send(&self, comm: &Arc<Comm>, mode: Option<Mode>) -> Result {
        let Self { ref buffer, dest, tag } = *self;
        match mode {
            Some(mode) => Ok(engine().send(comm, dest, tag, buffer, mode)?),
            None => Ok(engine().bsend(&buffer::pool_for(comm), comm, dest, tag, buffer)?),
        }
    }

    #[inline(always)]
    fn start(&self, comm: &Arc<Comm>, mode: Option<Mode>) -> Result<RequestId> {
        match mode {
            Some(mode) => Ok(engine().isend(comm, self.dest, self.tag, &self.buffer, mode)?),
            None => self.send(comm, None).map(|()| RequestId::SENT),
        }
    }
}

/// The blocking, nonblocking and persistent form of each send mode.
macro_rules! sends {
    ($($send:ident, $isend:ident, $init:ident: $mode:expr;)+) => {$(
        #[inline(never)]
        pub fn $send(
            buf: Input, count: Count, datatype: TypeArg, dest: Rank, tag: Tag, comm: CommArg,
        ) -> Result {
            let comm = comm::get(comm)?;
            Outgoing::new(buf, count, datatype, dest, tag, &comm)?.send(&comm, $mode)
        }

        #[inline(never)]
        pub fn $isend(
            buf: Input, count: Count, datatype: TypeArg, dest: Rank, tag: Tag, comm: CommArg,
            request: RequestOut,
        ) -> Result {
            let comm = comm::get(comm)?;
            let id = Outgoing::new(buf, count, datatype, dest, tag, &comm)?.start(&comm, $mode)?;
            request.put(request::plain(id))
        }

        pub fn $init(
            buf: Input, count: Count, datatype: TypeArg, dest: Rank, tag: Tag, comm: CommArg,
            request: RequestOut,
        ) -> Result {
            let comm = comm::hold(comm)?;
            let outgoing = Outgoing::new(buf, count, datatype, dest, tag, &comm)?;
            request.put(request::persistent(comm, move |comm| outgoing.start(comm, $mode))?)
        }
    )+};
}

sends! {
    send_any, isend_any, send_init: Some(Mode::Standard);
    ssend, issend, ssend_init: Some(Mode::Synchronous);
    bsend, ibsend, bsend_init: None;
}

#[inline(always)]
fn try_send(
    buf: Input,
    count: Count,
    datatype: TypeArg,
    dest: Rank,
    tag: Tag,
    comm: CommArg,
) -> Option<()> {
    let buffer = Base::from(buf).plain_bytes(count.get(), datatype.get())?;
    engine().try_send(&*comm::ready(comm.get())?, dest.get(), tag.get(), &buffer)
}

#[inline(always)]
pub fn send(
    buf: Input,
    count: Count,
    datatype: TypeArg,
    dest: Rank,
    tag: Tag,
    comm: CommArg,
) -> Result {
    match try_send(buf, count, datatype, dest, tag, comm) {
        Some(()) => Ok(()),
        None => send_any(buf, count, datatype, dest, tag, comm),
    }
}

#[inline(always)]
pub fn isend(
    buf: Input,
    count: Count,
    datatype: TypeArg,
    dest: Rank,
    tag: Tag,
    comm: CommArg,
    request: RequestOut,
) -> Result {
    match try_send(buf, count, datatype, dest, tag, comm) {
        Some(()) => request.put(request::plain(RequestId::SENT)),
        None => isend_any(buf, count, datatype, dest, tag, comm, request),
    }
}

// A ready send gains nothing from its promise, and need not fail if the promise is broken.
pub use {isend as irsend, send as rsend, send_init as rsend_init};

/// The communicator and what a receive or a probe accepts on it.
#[inline(always)]
pub(super) fn wanted(
    source: Rank,
    tag: Tag,
    comm: CommArg,
) -> Result<(Ref<Comm>, Source, Option<i32>)> {
    let comm = comm::get(comm)?;
    let source = check::source(source, &comm)?;
    Ok((comm, source, check::tag_or_any(tag)?))
}

#[inline(always)]
pub fn recv(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    source: Rank,
    tag: Tag,
    comm: CommArg,
    status: StatusArg,
) -> Result {
    if let Some(buffer) = Base::from(buf).plain_bytes(count.get(), datatype.get())
        && let Some(comm) = comm::ready(comm.get())
        && let Ok(status) = StatusOut::new(status)
        && let Some(found) = engine().try_recv(&comm, source.get(), tag.get(), &buffer)
    {
        status.set(found);
        return Ok(());
    }
    recv_any(buf, count, datatype, source, tag, comm, status)
}

#[inline(never)]
fn recv_any(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    source: Rank,
    tag: Tag,
    comm: CommArg,
    status: StatusArg,
) -> Result {
    let (comm, source, tag) = wanted(source, tag, comm)?;
    let (buffer, status) = (buffer(buf, count, datatype)?, StatusOut::new(status)?);
    status.report(engine().recv(&comm, source, tag, &buffer))
}

#[inline(always)]
pub fn irecv(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    source: Rank,
    tag: Tag,
    comm: CommArg,
    request: RequestOut,
) -> Result {
    if let Some(buffer) = Base::from(buf).plain_bytes(count.get(), datatype.get())
        && let Some(comm) = comm::ready(comm.get())
        && let Some(id) = engine().try_irecv(&comm, source.get(), tag.get(), &buffer)
    {
        return request.put(request::plain(id));
    }
    irecv_any(buf, count, datatype, source, tag, comm, request)
}

#[inline(never)]
fn irecv_any(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    source: Rank,
    tag: Tag,
    comm: CommArg,
    request: RequestOut,
) -> Result {
    let (comm, source, tag) = wanted(source, tag, comm)?;
    request.put(request::plain(engine().irecv(
        &comm,
        source,
        tag,
        &buffer(buf, count, datatype)?,
    )?))
}

pub fn recv_init(
    buf: Output,
    count: Count,
    datatype: TypeArg,
    source: Rank,
    tag: Tag,
    comm: CommArg,
    request: RequestOut,
) -> Result {
    let ((comm, source, tag), buffer) = (wanted(source, tag, comm)?, buffer(buf, count, datatype)?);
    let start = move |comm: &Arc<Comm>| Ok(engine().irecv(comm, source, tag, &buffer)?);
    request.put(request::persistent(Arc::clone(&comm), start)?)
}

/// Checks the arguments that all send-receives have. With no `send`, the buffer is replaced.
#[inline(always)]
fn both_halves(
    send: Option<Buffer>,
    recv: Buffer,
    [dest, sendtag, source, recvtag]: [Arg<c_int>; 4],
    comm: CommArg,
) -> Result<(Ref<Comm>, SendRecv)> {
    let (comm, source, recv_tag) = wanted(source, recvtag, comm)?;
    let (dest, send_tag) = (check::dest(dest, &comm)?, check::tag(sendtag)?);
    Ok((comm, SendRecv { send, dest, send_tag, recv, source, recv_tag }))
}

/// Turns a description of a send-receive into its blocking and its nonblocking form.
macro_rules! sendrecvs {
    ($($blocking:ident, $nonblocking:ident($($name:ident: $type:ty),+) $describe:block)+) => {$(
        pub fn $blocking($($name: $type,)+ status: StatusArg) -> Result {
            let ((comm, call), status) = ($describe, StatusOut::new(status)?);
            status.report(engine().sendrecv(&comm, &call)?)
        }

        pub fn $nonblocking($($name: $type,)+ request: RequestOut) -> Result {
            let (comm, call) = $describe;
            request.put(request::plain(engine().isendrecv(&comm, call)?))
        }
    )+};
}

sendrecvs! {
    sendrecv, isendrecv(
        sendbuf: Input, sendcount: Count, sendtype: TypeArg, dest: Rank, sendtag: Tag,
        recvbuf: Output, recvcount: Count, recvtype: TypeArg, source: Rank, recvtag: Tag,
        comm: CommArg
    ) {
        let send = buffer(sendbuf, sendcount, sendtype)?;
        let recv = buffer(recvbuf, recvcount, recvtype)?;
        both_halves(Some(send), recv, [dest, sendtag, source, recvtag], comm)?
    }

    sendrecv_replace, isendrecv_replace(
        buf: Output, count: Count, datatype: TypeArg, dest: Rank, sendtag: Tag, source: Rank,
        recvtag: Tag, comm: CommArg
    ) {
        both_halves(None, buffer(buf, count, datatype)?, [dest, sendtag, source, recvtag], comm)?
    }
}

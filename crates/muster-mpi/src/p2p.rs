//! Messages from one rank to another.

use muster_engine::{Mode, RequestId, SendRecv};

use crate::data::count;
use crate::error::ensure;
use crate::group::check_rank;
use crate::loan::{blocking, describe};
use crate::process::enter;
use crate::request::{Receive, Transfer};
use crate::tracking::Call;
use crate::{Buffer, BufferMut, Comm, Plain, Request, Result};

/// In place of a source or a tag, accepts all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// The senders that a receive accepts. Give a rank, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(Option<usize>);

/// The tags that a receive accepts. Give one from 0 to `i32::MAX`, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(Option<i32>);

macro_rules! one_or_any {
    ($($name:ident $type:ty),+) => {$(
        impl From<$type> for $name {
            #[inline]
            fn from(one: $type) -> Self {
                Self(Some(one))
            }
        }

        impl From<Any> for $name {
            #[inline]
            fn from(_: Any) -> Self {
                Self(None)
            }
        }
    )+};
}

one_or_any!(Source usize, Tag i32);

/// What a receive has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The message's tag.
    pub tag: i32,
    /// The items that it has filled, from the start of the buffer.
    pub count: usize,
}

impl Status {
    #[inline(always)]
    pub(crate) fn new<T>(status: muster_engine::Status) -> Result<Self> {
        let crate::Envelope { source, tag, bytes } = crate::Envelope::new(status);
        Ok(Self { source, tag, count: count::<T>(bytes)? })
    }
}

#[inline(always)]
pub(crate) fn check_tag(tag: i32) -> Result<i32> {
    ensure!(tag >= 0, Argument, "the tag {tag} is negative");
    Ok(tag)
}

/// # Point-to-point
///
/// Messages from one rank to another that match the same receive arrive in order.
impl Comm {
    #[inline(always)]
    fn dest(&self, rank: usize) -> Result<Option<u32>> {
        Ok(Some(check_rank(rank, self.peers())? as u32))
    }

    #[inline(always)]
    pub(crate) fn pattern(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(muster_engine::Source, Option<i32>)> {
        let source = match source.into().0 {
            Some(rank) => muster_engine::Source::Rank(check_rank(rank, self.peers())? as u32),
            None => muster_engine::Source::Any,
        };
        Ok((source, tag.into().0.map(check_tag).transpose()?))
    }

    /// Sends a message. A large one waits for its receive, so two ranks that send to each other at
    /// once need [`Self::sendrecv`] or [`Self::isend`].
    ///
    /// ```
    /// muster_mpi::run(2, |world| {
    ///     if world.rank() == 0 {
    ///         world.send(&[1.0, 2.0, 3.0], 1, 7)?;
    ///     } else {
    ///         let mut room = [0.0; 10];
    ///         let status = world.recv(&mut room, 0, 7)?;
    ///         assert_eq!(room[..status.count], [1.0, 2.0, 3.0]);
    ///     }
    ///     Ok(())
    /// });
    /// ```
    #[inline]
    #[track_caller]
    pub fn send<T: Plain>(&self, data: &[T], dest: usize, tag: i32) -> Result {
        let _visit = self.visit(Call::Send);
        self.try_send(data, dest, tag)
            .map_or_else(|| self.send_as(Mode::Standard, data, dest, tag), Ok)
    }

    /// As [`Self::send`], but always waits for the receive to begin.
    #[track_caller]
    pub fn ssend<T: Plain>(&self, data: &[T], dest: usize, tag: i32) -> Result {
        let _visit = self.visit(Call::Ssend);
        self.send_as(Mode::Synchronous, data, dest, tag)
    }

    /// `None` if it has done nothing.
    #[inline(always)]
    fn try_send<T: Plain>(&self, data: *const [T], dest: usize, tag: i32) -> Option<()> {
        // SAFETY: both callers hold the items, which are only read, and not after this returns.
        let buffer = unsafe { describe(data.cast_mut(), None) };
        enter().ok()?.try_send(&self.raw, dest.try_into().ok()?, tag, &buffer)
    }

    #[inline(never)]
    fn send_as<T: Plain>(&self, mode: Mode, data: &[T], dest: usize, tag: i32) -> Result {
        let (dest, tag) = (self.dest(dest)?, check_tag(tag)?);
        // SAFETY: a blocking send only reads, and has ended when it returns.
        unsafe {
            blocking(
                #[inline(always)]
                |engine, loan| Ok(engine.send(&self.raw, dest, tag, &loan.input(data), mode)?),
            )
        }
    }

    /// Receives a message into the start of `room`. A longer one is [`Error::Truncated`](crate::Error).
    #[inline]
    #[track_caller]
    pub fn recv<T: Plain>(
        &self,
        room: &mut [T],
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let _visit = self.visit(Call::Recv);
        let (source, tag) = self.pattern(source, tag)?;
        // SAFETY: a blocking receive has ended when it returns.
        unsafe {
            blocking(
                #[inline(always)]
                |engine, loan| {
                    let outcome = engine.recv(&self.raw, source, tag, &loan.output(room));
                    Status::new::<T>(outcome.into_result()?)
                },
            )
        }
    }

    /// Receives a message of exactly one item.
    #[inline]
    #[track_caller]
    pub fn recv_one<T: Plain>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let mut room = [T::new_zeroed()];
        let status = self.recv(&mut room, source, tag)?;
        let Status { source, tag, count } = status;
        ensure!(count == 1, WrongType, "the message from rank {source} with tag {tag} is empty");
        Ok((room[0], status))
    }

    /// Receives a message of any length.
    #[track_caller]
    pub fn recv_vec<T: Plain>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        self.mprobe(source, tag)?.recv_vec()
    }

    /// Sends and receives at once, with one tag. A side with no rank is left out, as at the edge
    /// of a grid, and with no source there is no status.
    ///
    /// ```
    /// muster_mpi::run(3, |world| {
    ///     let (rank, mut from_left) = (world.rank(), [usize::MAX]);
    ///     let right = Some(rank + 1).filter(|&right| right < world.size());
    ///     world.sendrecv(&[rank], right, &mut from_left, rank.checked_sub(1), 0)?;
    ///     assert_eq!(from_left, [rank.wrapping_sub(1)]);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn sendrecv<T: Plain, U: Plain>(
        &self,
        data: &[T],
        dest: impl Into<Option<usize>>,
        room: &mut [U],
        source: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Option<Status>> {
        let _visit = self.visit(Call::Sendrecv);
        let checked = |rank: Option<usize>| rank.map_or(Ok(None), |rank| self.dest(rank));
        let (dest, from, tag) = (checked(dest.into())?, checked(source.into())?, check_tag(tag)?);
        let source = from.map_or(muster_engine::Source::Null, muster_engine::Source::Rank);
        // SAFETY: it waits for both halves, and writes only `recv`.
        let status = unsafe {
            blocking(|engine, loan| {
                let (send, recv) = (Some(loan.input(data)), loan.output(room));
                let call =
                    SendRecv { send, dest, send_tag: tag, recv, source, recv_tag: Some(tag) };
                Ok(engine.sendrecv(&self.raw, &call)?.into_result()?)
            })
        }?;
        from.map(|_| Status::new::<U>(status)).transpose()
    }

    /// [`Self::send`] that does not block.
    #[inline]
    #[track_caller]
    pub fn isend<B: Buffer>(
        &self,
        mut data: B,
        dest: usize,
        tag: i32,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Isend);
        match self.try_send(data.items(), dest, tag) {
            Some(()) => Ok(Request::new(Transfer(data), RequestId::SENT)),
            None => self.isend_as(Mode::Standard, data, dest, tag),
        }
    }

    /// [`Self::ssend`] that does not block.
    #[track_caller]
    pub fn issend<B: Buffer>(
        &self,
        data: B,
        dest: usize,
        tag: i32,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Issend);
        self.isend_as(Mode::Synchronous, data, dest, tag)
    }

    #[inline(never)]
    fn isend_as<B: Buffer>(
        &self,
        mode: Mode,
        mut data: B,
        dest: usize,
        tag: i32,
    ) -> Result<Request<Transfer<B>>> {
        let (engine, dest, tag) = (enter()?, self.dest(dest)?, check_tag(tag)?);
        // SAFETY: a send only reads, and its request keeps the buffer.
        let buffer = unsafe { describe(data.items(), None) };
        let id = engine.isend(&self.raw, dest, tag, &buffer, mode)?;
        Ok(Request::new(Transfer(data), id))
    }

    /// [`Self::recv`] that does not block.
    #[inline]
    #[track_caller]
    pub fn irecv<B: BufferMut>(
        &self,
        mut room: B,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<Receive<B>>> {
        let _visit = self.visit(Call::Irecv);
        let (engine, (source, tag)) = (enter()?, self.pattern(source, tag)?);
        // SAFETY: the buffer is writable, and the request keeps it.
        let buffer = unsafe { describe(room.items(), None) };
        let id = match (source, tag) {
            (muster_engine::Source::Rank(rank), Some(tag)) => {
                engine.try_irecv(&self.raw, rank as i32, tag, &buffer)
            }
            _ => None,
        };
        let id = match id {
            Some(id) => id,
            None => engine.irecv(&self.raw, source, tag, &buffer)?,
        };
        Ok(Request::new(Receive(room), id))
    }
}

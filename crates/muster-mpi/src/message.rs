//! Looking at messages before receiving them.

use muster_engine::RequestId;

use crate::data::{count, zeroed};
use crate::loan::{blocking, describe};
use crate::process::enter;
use crate::request::Receive;
use crate::tracking::Call;
use crate::{BufferMut, Comm, Plain, Request, Result, Source, Status, Tag};

/// What a probe tells of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The sender's rank.
    pub source: usize,
    /// The message's tag.
    pub tag: i32,
    /// Its length.
    pub bytes: usize,
}

impl Envelope {
    #[inline(always)]
    pub(crate) fn new(status: muster_engine::Status) -> Self {
        match (status.source, status.tag) {
            (muster_engine::Source::Rank(rank), Some(tag)) => {
                Self { source: rank as usize, tag, bytes: status.bytes }
            }
            _ => unreachable!("a message has a sender and a tag"),
        }
    }
}

/// A message that [`Comm::mprobe`] has claimed, so that no other receive or thread can get it.
/// Dropping it throws the message away.
#[derive(Debug)]
pub struct Message {
    /// Until it has been given a buffer.
    claim: Option<muster_engine::Message>,
    envelope: Envelope,
}

/// # Probes
impl Comm {
    /// Waits until a message could be received, and leaves it there.
    #[track_caller]
    pub fn probe(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Envelope> {
        let _visit = self.visit(Call::Probe);
        let (source, tag) = self.pattern(source, tag)?;
        Ok(Envelope::new(enter()?.probe(&self.raw, source, tag)?))
    }

    /// [`Self::probe`] that does not block.
    #[track_caller]
    pub fn iprobe(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Envelope>> {
        let _visit = self.visit(Call::Iprobe);
        let (source, tag) = self.pattern(source, tag)?;
        Ok(enter()?.iprobe(&self.raw, source, tag)?.map(Envelope::new))
    }

    /// Waits for a message and claims it.
    ///
    /// ```
    /// use muster_mpi::Any;
    ///
    /// const TEXT: i32 = 1;
    ///
    /// muster_mpi::run(2, |world| {
    ///     if world.rank() == 1 {
    ///         return Ok(world.send(b"hello", 0, TEXT)?);
    ///     }
    ///     let message = world.mprobe(Any, Any)?;
    ///     match message.envelope().tag {
    ///         TEXT => assert_eq!(message.recv_vec::<u8>()?.0, b"hello"),
    ///         other => panic!("unknown tag {other}"),
    ///     }
    ///     Ok(())
    /// });
    /// ```
    #[inline]
    #[track_caller]
    pub fn mprobe(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message> {
        let _visit = self.visit(Call::Mprobe);
        let (source, tag) = self.pattern(source, tag)?;
        Ok(Message::new(enter()?.mprobe(&self.raw, source, tag)?))
    }

    /// [`Self::mprobe`] that does not block.
    #[track_caller]
    pub fn improbe(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Message>> {
        let _visit = self.visit(Call::Improbe);
        let (source, tag) = self.pattern(source, tag)?;
        Ok(enter()?.improbe(&self.raw, source, tag)?.map(Message::new))
    }
}

impl Message {
    #[inline]
    fn new((claim, status): (muster_engine::Message, muster_engine::Status)) -> Self {
        Self { claim: Some(claim), envelope: Envelope::new(status) }
    }

    /// Its sender, tag and length.
    #[inline]
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    #[inline]
    fn start(&mut self, buffer: &muster_engine::Buffer) -> Result<RequestId> {
        Ok(enter()?.imrecv(self.claim.take().expect("it is received once"), buffer)?)
    }

    /// As [`Comm::recv`].
    #[inline]
    #[track_caller]
    pub fn recv<T: Plain>(mut self, room: &mut [T]) -> Result<Status> {
        let _visit = Call::Mrecv.begin();
        // SAFETY: it waits for the receive, which has matched and so cannot be left posted.
        unsafe {
            blocking(|engine, loan| {
                let id = self.start(&loan.output(room))?;
                let status = engine.wait_for_success(id);
                Status::new::<T>(status.map_or_else(|| engine.wait(id)?.into_result(), Ok)?)
            })
        }
    }

    /// As [`Comm::recv_vec`].
    #[track_caller]
    pub fn recv_vec<T: Plain>(self) -> Result<(Vec<T>, Status)> {
        let mut room = zeroed(count::<T>(self.envelope.bytes)?)?;
        let status = self.recv(&mut room)?;
        Ok((room, status))
    }

    /// As [`Comm::irecv`].
    #[track_caller]
    pub fn irecv<B: BufferMut>(mut self, mut room: B) -> Result<Request<Receive<B>>> {
        let _visit = Call::Imrecv.begin();
        // SAFETY: the buffer is writable, and the request keeps it.
        let id = self.start(&unsafe { describe(room.items(), None) })?;
        Ok(Request::new(Receive(room), id))
    }
}

impl Drop for Message {
    /// Its sender may be waiting for it to be received.
    #[inline]
    fn drop(&mut self) {
        if self.claim.is_some() {
            _ = self
                .start(&muster_engine::Buffer::empty())
                .and_then(|id| Ok(enter()?.release(id)?));
        }
    }
}

//! Operations that are made of plain sends and receives: buffered sends and send-receives.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Manner, Mode, Source};
use crate::buffer::Scratch;
use crate::{Buffer, Comm, Engine, Error, Outcome, RequestId, Result};

/// What a buffered message takes beside its payload.
pub const BSEND_OVERHEAD: usize = 96;

/// The room that a program has attached for buffered sends.
///
/// The messages are kept on the heap and only counted here, so the room never fragments.
#[derive(Debug)]
pub struct SendPool {
    capacity: usize,
    used: AtomicUsize,
}

/// Room in a pool, until it is dropped.
struct Lease(Arc<SendPool>, usize);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.used.fetch_sub(self.1, Ordering::Release);
    }
}

impl SendPool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, used: 0.into() })
    }

    /// Whether every message has left.
    pub fn is_empty(&self) -> bool {
        self.used.load(Ordering::Acquire) == 0
    }

    fn lease(self: &Arc<Self>, needed: usize) -> Result<Lease> {
        let attached = self.capacity;
        let take = |used: usize| used.checked_add(needed).filter(|&used| used <= attached);
        match self.used.fetch_update(Ordering::AcqRel, Ordering::Acquire, take) {
            Ok(_) => Ok(Lease(Arc::clone(self), needed)),
            Err(used) => Err(Error::NoBufferSpace { needed, free: attached - used, attached }),
        }
    }
}

/// The two halves of a send-receive.
#[derive(Clone, Debug)]
pub struct SendRecv {
    /// `None` sends what `recv` holds at the start.
    pub send: Option<Buffer>,
    pub dest: Option<u32>,
    pub send_tag: i32,
    pub recv: Buffer,
    pub source: Source,
    pub recv_tag: Option<i32>,
}

impl Engine {
    /// Sends a copy of `buffer` in the background.
    pub fn bsend(
        self: &Arc<Self>,
        pool: &Arc<SendPool>,
        comm: &Arc<Comm>,
        dest: Option<u32>,
        tag: i32,
        buffer: &Buffer,
    ) -> Result<()> {
        if dest.is_none() {
            return self.send(comm, dest, tag, buffer, Mode::Standard);
        }
        let needed = buffer.size().saturating_add(BSEND_OVERHEAD);
        let mut lease = pool.lease(needed);
        // Earlier messages may have been received since this process last looked.
        while lease.is_err() && !pool.is_empty() && self.progress() {
            lease = pool.lease(needed);
        }
        let (lease, mut scratch) = (lease?, Scratch::default());
        let (copy, engine, on) = (scratch.packed(buffer)?, Arc::clone(self), Arc::clone(comm));
        let id = self.spawn(comm, async move {
            let _kept = (lease, scratch);
            engine.join(engine.isend(&on, dest, tag, &copy, Mode::Standard)?).await
        })?;
        let ended = self.peek(id)?;
        self.release(id)?;
        ended.map_or(Ok(()), |outcome| outcome.into_result().map(drop))
    }

    pub fn sendrecv(&self, comm: &Comm, call: &SendRecv) -> Result<Outcome> {
        let mut scratch = Scratch::default();
        let (send, receive) = self.post_both(comm, call, &mut scratch)?;
        let received = self.wait_index(receive);
        let failure = send.and_then(|send| self.wait_index(send).failure);
        Ok(Outcome { failure: received.failure.or(failure), ..received })
    }

    pub fn isendrecv(self: &Arc<Self>, comm: &Arc<Comm>, call: SendRecv) -> Result<RequestId> {
        let (engine, mut scratch) = (Arc::clone(self), Scratch::default());
        // Once the halves are posted there must be a request to hold their memory.
        self.with(|state| state.requests.check_room_for(3))?;
        let (send, receive) = self.post_both(comm, &call, &mut scratch)?;
        let generation = self.with(|state| {
            state.requests[receive].stays = true;
            state.requests[receive].generation
        });
        self.spawn_with(comm, |task| task.receive = Some((receive, generation)), async move {
            let _kept = scratch;
            let received = engine.outcome(receive).await.into_result();
            if let Some(send) = send {
                engine.outcome(send).await.into_result()?;
            }
            received
        })
    }

    #[inline]
    fn post_both(
        &self,
        comm: &Comm,
        call: &SendRecv,
        scratch: &mut Scratch,
    ) -> Result<(Option<u32>, u32)> {
        let outgoing = match &call.send {
            Some(buffer) => buffer,
            None => &scratch.packed(&call.recv)?,
        };
        Ok(self.with(|state| {
            let send = state.user_send(comm, call.dest, call.send_tag, outgoing, Manner::default());
            (send, state.user_receive(comm, call.source, call.recv_tag, &call.recv))
        }))
    }
}

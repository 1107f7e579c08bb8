//! Point-to-point communication.
//!
//! Ranks and tags are the caller's to check: a rank outside its group is a panic here.

mod compound;
mod matching;
mod peer;
mod receive;
mod send;
mod unwanted;
mod wire;

use std::sync::Arc;

pub use compound::{BSEND_OVERHEAD, SendPool, SendRecv};
pub(crate) use matching::{Key, Posted, Unexpected};
pub(crate) use peer::Peers;
pub(crate) use receive::Arrival;
pub(crate) use send::Manner;
pub(crate) use wire::Class;

use crate::buffer::Region;
use crate::request::Phase;
use crate::state::State;
use crate::{Buffer, Comm, Engine, Error, Outcome, RequestId, Result, Status};

/// The largest tag.
pub const TAG_UB: i32 = i32::MAX;

/// Where a message comes from. A destination is an `Option`, with `None` for `MPI_PROC_NULL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Rank(u32),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

/// When a send may complete. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
}

/// A message that a matched probe has hidden from everything else.
#[derive(Debug)]
pub struct Message {
    comm: Arc<Comm>,
    /// `None` if it is from `MPI_PROC_NULL`.
    arrival: Option<u32>,
}

impl Message {
    pub fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }
}

/// What a receive accepts, or `None` if it is from `MPI_PROC_NULL`.
#[inline(always)]
fn pattern(comm: &Comm, source: Source, tag: Option<i32>) -> Option<Key> {
    let peer = match source {
        Source::Rank(rank) => Some(comm.peers().process(rank as usize)),
        Source::Any => None,
        Source::Null => return None,
    };
    Some(Key::new(comm.context(), Class::User, peer, tag))
}

impl State {
    #[inline(always)]
    fn user_send(
        &mut self,
        comm: &Comm,
        dest: Option<u32>,
        tag: i32,
        buffer: &Buffer,
        manner: Manner,
    ) -> Option<u32> {
        match pattern(comm, dest.map_or(Source::Null, Source::Rank), Some(tag)) {
            Some(key) => self.post_send(comm, key, buffer, manner),
            None => Some(self.post_null(comm, Status::EMPTY)),
        }
    }

    #[inline(always)]
    fn user_receive(
        &mut self,
        comm: &Comm,
        source: Source,
        tag: Option<i32>,
        buffer: &Buffer,
    ) -> u32 {
        match pattern(comm, source, tag) {
            Some(pattern) => self.post_receive(comm.slot, pattern, buffer),
            None => self.post_null(comm, Status::NULL),
        }
    }

    /// An operation on `MPI_PROC_NULL`, which ends at once.
    #[inline(never)]
    fn post_null(&mut self, comm: &Comm, status: Status) -> u32 {
        let index = self.requests.insert(Phase::Done, comm.slot, Key::default(), Region::default());
        self.requests[index].status = status;
        self.requests[index].error = self.is_revoked(comm.slot).then(|| Box::new(Error::Revoked));
        index
    }

    /// One look for a message. With `claim`, it leaves the queue.
    #[inline]
    fn look(&mut self, comm: &Comm, pattern: Option<Key>, claim: bool) -> Option<Result<Found>> {
        let Some(pattern) = pattern else {
            let revoked = self.is_revoked(comm.slot);
            return Some(if revoked { Err(Error::Revoked) } else { Ok((None, Status::NULL)) });
        };
        Some(self.probe(comm.slot, pattern).transpose()?.map(|arrival| {
            if claim {
                self.unexpected.remove(arrival);
            }
            (Some(arrival), self.arrivals[arrival as usize].status())
        }))
    }

    fn receive_message(&mut self, message: &Message, buffer: &Buffer) -> u32 {
        let Some(arrival) = message.arrival else {
            return self.post_null(&message.comm, Status::NULL);
        };
        let region = Region::new(buffer);
        let receive =
            self.requests.insert(Phase::Moving, message.comm.slot, Key::default(), region);
        if self.is_revoked(message.comm.slot) {
            self.requests.fail(receive, Error::Revoked);
            self.discard(arrival);
        } else {
            self.deliver(arrival, receive);
        }
        receive
    }
}

type Found = (Option<u32>, Status);

fn claimed(comm: &Arc<Comm>, (arrival, status): Found) -> (Message, Status) {
    (Message { comm: Arc::clone(comm), arrival }, status)
}

impl Engine {
    #[inline(always)]
    pub fn send(
        &self,
        comm: &Comm,
        dest: Option<u32>,
        tag: i32,
        buffer: &Buffer,
        mode: Mode,
    ) -> Result<()> {
        let manner = Manner { synchronous: mode == Mode::Synchronous, attentive: true };
        match self.with(|state| state.user_send(comm, dest, tag, buffer, manner)) {
            Some(send) => self.wait_index(send).into_result().map(drop),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn isend(
        &self,
        comm: &Comm,
        dest: Option<u32>,
        tag: i32,
        buffer: &Buffer,
        mode: Mode,
    ) -> Result<RequestId> {
        let manner = Manner { synchronous: mode == Mode::Synchronous, attentive: false };
        self.start(|state| state.user_send(comm, dest, tag, buffer, manner))
    }

    #[inline(always)]
    pub fn recv(&self, comm: &Comm, source: Source, tag: Option<i32>, buffer: &Buffer) -> Outcome {
        match pattern(comm, source, tag).and_then(|pattern| self.receive_next(pattern, buffer)) {
            Some(status) => Outcome::success(status),
            None => {
                self.wait_index(self.with(|state| state.user_receive(comm, source, tag, buffer)))
            }
        }
    }

    #[inline(always)]
    pub fn irecv(
        &self,
        comm: &Comm,
        source: Source,
        tag: Option<i32>,
        buffer: &Buffer,
    ) -> Result<RequestId> {
        self.start(|state| Some(state.user_receive(comm, source, tag, buffer)))
    }

    pub fn probe(&self, comm: &Comm, source: Source, tag: Option<i32>) -> Result<Status> {
        let pattern = pattern(comm, source, tag);
        Ok(self.wait_state(|state| state.look(comm, pattern, false))?.1)
    }

    pub fn iprobe(&self, comm: &Comm, source: Source, tag: Option<i32>) -> Result<Option<Status>> {
        let pattern = pattern(comm, source, tag);
        let found = self.test_state(|state| state.look(comm, pattern, false)).transpose()?;
        Ok(found.map(|(_, status)| status))
    }

    pub fn mprobe(
        &self,
        comm: &Arc<Comm>,
        source: Source,
        tag: Option<i32>,
    ) -> Result<(Message, Status)> {
        let pattern = pattern(comm, source, tag);
        Ok(claimed(comm, self.wait_state(|state| state.look(comm, pattern, true))?))
    }

    pub fn improbe(
        &self,
        comm: &Arc<Comm>,
        source: Source,
        tag: Option<i32>,
    ) -> Result<Option<(Message, Status)>> {
        let pattern = pattern(comm, source, tag);
        let found = self.test_state(|state| state.look(comm, pattern, true)).transpose()?;
        Ok(found.map(|found| claimed(comm, found)))
    }

    pub fn mrecv(&self, message: Message, buffer: &Buffer) -> Outcome {
        self.wait_index(self.with(|state| state.receive_message(&message, buffer)))
    }

    pub fn imrecv(&self, message: Message, buffer: &Buffer) -> Result<RequestId> {
        self.start(|state| Some(state.receive_message(&message, buffer)))
    }

    #[inline(never)]
    fn wait_index(&self, index: u32) -> Outcome {
        self.wait_state(|state| state.take(index))
    }
}

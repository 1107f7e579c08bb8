//! Point-to-point communication.
//!
//! Ranks and tags are the caller's to check: a rank outside its group is a panic here.

mod announced;
mod arrival;
mod buffered;
mod compound;
mod expected;
mod matching;
pub mod partitioned;
mod parts;
mod peer;
mod probe;
mod receive;
mod send;
mod shortcut;
mod spares;
mod unwanted;
mod wire;

pub(crate) use arrival::{Arrival, Envelope};
pub use buffered::{BSEND_OVERHEAD, SendPool};
pub use compound::SendRecv;
pub(crate) use matching::{Key, Posted, Unexpected};
pub(crate) use peer::{Peers, allowance_of};
pub use probe::Message;
pub(crate) use send::Manner;
pub(crate) use shortcut::Miss;
pub(crate) use spares::Spares;
pub use wire::Purpose;
pub(crate) use wire::{Class, Presence};

use crate::buffer::Region;
use crate::coll::Signature;
use crate::request::Phase;
use crate::state::State;
use crate::watch::Focus;
use crate::{Buffer, Comm, Engine, Error, Outcome, RequestId, Result, Status};

/// The largest tag.
pub const TAG_UB: i32 = i32::MAX;

/// Where a message comes from. A destination is an `Option`, with `None` for `MPI_PROC_NULL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// Whole words, so that a `Status` inside an `Option` is not copied in pieces that overlap.
#[repr(u64)]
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
        let manner = Manner {
            synchronous: mode == Mode::Synchronous,
            presence: Presence::Idle,
            ..Manner::default()
        };
        match self.with(
            #[inline(always)]
            |state| state.user_send(comm, dest, tag, buffer, manner),
        ) {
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
        let manner = Manner { synchronous: mode == Mode::Synchronous, ..Manner::default() };
        self.start(
            #[inline(always)]
            |state| state.user_send(comm, dest, tag, buffer, manner),
        )
    }

    #[inline(always)]
    pub fn recv(&self, comm: &Comm, source: Source, tag: Option<i32>, buffer: &Buffer) -> Outcome {
        if let (Source::Rank(rank), Some(tag)) = (source, tag)
            && let Some(status) = self.try_recv(comm, rank as i32, tag, buffer)
        {
            return Outcome::success(status);
        }
        if let Some(pattern) = pattern(comm, source, tag)
            && let Some(status) = self.receive_next(pattern, Signature::NONE, buffer)
        {
            return Outcome::success(status);
        }
        self.wait_index(self.with(|state| state.user_receive(comm, source, tag, buffer)))
    }

    #[inline(always)]
    pub fn irecv(
        &self,
        comm: &Comm,
        source: Source,
        tag: Option<i32>,
        buffer: &Buffer,
    ) -> Result<RequestId> {
        self.start(
            #[inline(always)]
            |state| Some(state.user_receive(comm, source, tag, buffer)),
        )
    }

    #[inline(never)]
    fn wait_index(&self, index: u32) -> Outcome {
        self.wait_state(Focus::Index(index), |state| state.take_or_give_up(index))
    }
}

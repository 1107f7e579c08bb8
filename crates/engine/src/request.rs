//! The table of operations in progress.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use crate::buffer::Region;
use crate::coll::Signature;
use crate::p2p::{Key, Presence, Source};
use crate::task::Task;
use crate::{Buffer, Error, Failure, Result};

/// The most requests that a program may hold at once.
pub const MAX_REQUESTS: usize = (1 << 24) - 1;

/// Names a request until it is taken or released. It fits in [`Self::BITS`] bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(u32);

impl RequestId {
    pub const BITS: u32 = 30;
    const INDEX_BITS: u32 = 24;

    /// A send that completed in the call that started it. It needs no entry in the table.
    pub const SENT: Self = Self(MAX_REQUESTS as u32);

    /// Any bits are harmless: the engine refuses an id that is not live.
    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits & ((1 << Self::BITS) - 1))
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }
}

/// What a receive or a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: Source,
    /// `None` stands for `MPI_ANY_TAG`.
    pub tag: Option<i32>,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    /// The status of anything that is not a receive.
    pub const EMPTY: Self = Self { source: Source::Any, tag: None, bytes: 0, cancelled: false };
    /// The status of a receive from `MPI_PROC_NULL`.
    pub const NULL: Self = Self { source: Source::Null, ..Self::EMPTY };
}

/// How a request ended. A truncated receive has both a status and a failure.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: Status,
    pub failure: Option<Box<Failure>>,
}

impl Outcome {
    #[inline]
    pub fn success(status: Status) -> Self {
        Self { status, failure: None }
    }

    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.failure.map_or(Ok(self.status), |failure| Err(failure.error))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Free,
    /// A receive that has not matched.
    Posted,
    /// A message that a matched probe has found, and that has no buffer yet.
    Claimed,
    /// A send whose envelope waits in the outbox.
    Queued,
    /// A send whose envelope has gone, and whose data waits for the match.
    Announced,
    /// An announced send that has asked for its envelope back.
    Recalled,
    /// Data is on its way. This ends only when all has moved or the peer is dead.
    Moving,
    Task,
    /// Its [`Keeper`] completes it.
    External,
    Done,
}

/// Who ends a request in [`Phase::External`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Keeper {
    /// It is a generalized request.
    #[default]
    Program,
    /// This process, as its other requests end.
    Engine,
    /// The program's calls of `MPI_Pready`.
    Partitions,
    Agreement,
    /// A thread that is at work, as on a disk.
    Outside,
}

pub(crate) struct Request {
    pub phase: Phase,
    /// How often this entry has been used, to tell a stale reference from a live one.
    pub generation: u32,
    /// The communicator's place in the engine's table.
    pub comm: u32,
    /// The envelope. A receive's wildcards give way to the sender's values when it matches.
    pub key: Key,
    /// Of a send, and of a receive that has not matched.
    pub signature: Signature,
    pub region: Region,
    /// The bytes that have yet to move.
    pub remaining: usize,
    /// The message of a claimed receive.
    pub arrival: u32,
    /// The bytes of an announced send that have gone before its match.
    pub head_start: u32,
    /// A send that must not complete before it is matched.
    pub synchronous: bool,
    /// A standard send that is made to act so.
    pub is_strict: bool,
    pub presence: Presence,
    pub keeper: Keeper,
    /// Nobody will take the outcome.
    pub released: bool,
    /// A wildcard receive that a death leaves posted, though a task waits for it.
    pub stays: bool,
    /// The task to poll when this ends.
    pub waiter: Option<u32>,
    pub status: Status,
    pub error: Option<Box<Error>>,
    pub task: Task,
}

impl Request {
    #[inline(always)]
    fn id(&self, index: u32) -> RequestId {
        RequestId::from_bits(self.generation << RequestId::INDEX_BITS | index)
    }
}

#[derive(Default)]
pub(crate) struct Requests {
    entries: Vec<Request>,
    free: Vec<u32>,
    /// For each communicator, the requests that refer to it.
    per_comm: Vec<u32>,
    /// Tasks whose request has ended.
    pub ready: VecDeque<u32>,
    /// Grows whenever something happens that a caller may be waiting for.
    pub events: u64,
    /// Counts the calls of [`Self::fail`].
    pub failures: u64,
}

impl Requests {
    #[inline(always)]
    pub fn insert(&mut self, phase: Phase, comm: u32, key: Key, region: Region) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        self.occupy(index, phase, comm, key, region);
        index
    }

    /// Inserts a user's receive, and gives its id too, unless the table would have to grow.
    #[inline(always)]
    pub fn try_post(&mut self, comm: u32, key: Key, buffer: &Buffer) -> Option<(u32, RequestId)> {
        let index = self.free.pop_if(|index| (*index as usize) < MAX_REQUESTS)?;
        let request = self.occupy(index, Phase::Posted, comm, key, Region::new(buffer));
        request.signature = Signature::NONE;
        Some((index, request.id(index)))
    }

    #[inline(always)]
    fn occupy(
        &mut self,
        index: u32,
        phase: Phase,
        comm: u32,
        key: Key,
        region: Region,
    ) -> &mut Request {
        self.per_comm[comm as usize] += 1;
        let request = &mut self.entries[index as usize];
        (request.phase, request.comm, request.key) = (phase, comm, key);
        request.remaining = region.len();
        // A free entry's region owns nothing.
        std::mem::forget(std::mem::replace(&mut request.region, region));
        (request.released, request.stays, request.status) = (false, false, Status::EMPTY);
        request
    }

    pub fn insert_kept(&mut self, comm: u32, keeper: Keeper) -> u32 {
        let index = self.insert(Phase::External, comm, Key::default(), Region::default());
        self[index].keeper = keeper;
        index
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.entries.push(Request {
            phase: Phase::Free,
            generation: 0,
            comm: 0,
            key: Key::default(),
            signature: Signature::NONE,
            keeper: Keeper::default(),
            region: Region::default(),
            remaining: 0,
            arrival: 0,
            head_start: 0,
            synchronous: false,
            is_strict: false,
            presence: Presence::Absent,
            released: false,
            stays: false,
            waiter: None,
            status: Status::EMPTY,
            error: None,
            task: Task::default(),
        });
        self.entries.len() as u32 - 1
    }

    /// Whether the next request could be given an id.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.free.last().map_or(self.entries.len(), |&index| index as usize) < MAX_REQUESTS
    }

    #[inline]
    pub fn check_room(&self) -> Result<()> {
        if self.has_room() { Ok(()) } else { Err(Error::TooManyRequests) }
    }

    /// Fails unless the table can grow by `count` and still give each request an id.
    pub fn check_room_for(&self, count: usize) -> Result<()> {
        let fits = self.entries.len() + count.saturating_sub(self.free.len()) <= MAX_REQUESTS;
        if fits { Ok(()) } else { Err(Error::TooManyRequests) }
    }

    #[inline]
    pub fn id(&self, index: u32) -> RequestId {
        self[index].id(index)
    }

    /// The entry that `id` names, if its owner still holds it.
    #[inline]
    pub fn find(&self, id: RequestId) -> Result<u32> {
        let is_request = |phase| !matches!(phase, Phase::Free | Phase::Claimed);
        self.find_where(id, is_request).ok_or(Error::UnknownRequest)
    }

    #[inline]
    pub fn find_claimed(&self, id: RequestId) -> Result<u32> {
        self.find_where(id, |phase| phase == Phase::Claimed).ok_or(Error::UnknownMessage)
    }

    #[inline(always)]
    fn find_where(&self, id: RequestId, fits: impl Fn(Phase) -> bool) -> Option<u32> {
        let index = id.0 & ((1 << RequestId::INDEX_BITS) - 1);
        let entry = self.entries.get(index as usize)?;
        (fits(entry.phase) && !entry.released && entry.id(index) == id).then_some(index)
    }

    /// Ends a request. Its buffer is not touched again.
    #[inline(always)]
    pub fn complete(&mut self, index: u32) {
        self.events += 1;
        let request = &mut self.entries[index as usize];
        request.phase = Phase::Done;
        if let Some(task) = request.waiter.take() {
            self.ready.push_back(task);
        }
        if request.released {
            self.remove_released(index);
        }
    }

    #[cold]
    fn remove_released(&mut self, index: u32) {
        self.remove(index);
    }

    #[cold]
    pub fn fail(&mut self, index: u32, error: Error) {
        self.failures += 1;
        self[index].error = Some(Box::new(error));
        self.complete(index);
    }

    /// Notes that `bytes` have moved, and ends the request if they were the last.
    #[inline(always)]
    pub fn advance(&mut self, index: u32, bytes: usize) {
        let request = &mut self[index];
        request.remaining -= bytes;
        if request.remaining == 0 {
            self.complete(index);
        }
    }

    /// Removes a request if it has ended with no error.
    #[inline(always)]
    pub fn take_success(&mut self, index: u32) -> Option<Status> {
        let request = &self[index];
        if request.phase != Phase::Done || request.error.is_some() {
            return None;
        }
        let Status { source, tag, bytes, cancelled } = request.status;
        self.remove(index);
        Some(Status { source, tag, bytes, cancelled })
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) {
        let request = &mut self.entries[index as usize];
        request.phase = Phase::Free;
        request.generation = request.generation.wrapping_add(1);
        (request.region, request.error) = (Region::default(), None);
        self.per_comm[request.comm as usize] -= 1;
        self.free.push(index);
    }

    pub fn add_comm(&mut self, comm: u32) {
        self.per_comm.resize(self.per_comm.len().max(comm as usize + 1), 0);
    }

    pub fn uses_comm(&self, comm: u32) -> bool {
        self.per_comm[comm as usize] > 0
    }

    pub fn live(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// Every index, live or not.
    pub fn indices(&self) -> std::ops::Range<u32> {
        0..self.entries.len() as u32
    }
}

impl Index<u32> for Requests {
    type Output = Request;

    #[inline]
    fn index(&self, index: u32) -> &Request {
        &self.entries[index as usize]
    }
}

impl IndexMut<u32> for Requests {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut Request {
        &mut self.entries[index as usize]
    }
}

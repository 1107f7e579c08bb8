//! Requests to members whose memory this process cannot load from, and their completion.

use std::collections::VecDeque;
use std::sync::Arc;

use muster_datatype::{Basic, Datatype, Op};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::place::Place;
use super::wire::{self, HEAD, Head};
use super::{Completion, Error, Flavor, LockType, Operation, Result, Window};
use crate::buffer::Scratch;
use crate::p2p::allowance_of;
use crate::{Buffer, Config, Mode, RequestId, Source, Status};

/// What a request takes of its target's memory until it is served, beside the data in it.
const OVERHEAD: usize = 1024;
/// The most of that which one origin asks for before it waits.
const MOST_UNSERVED: usize = 2 << 20;

/// By target. One is listed only while there is something to complete.
#[derive(Default)]
pub struct Origin(Mutex<FxHashMap<u32, Traffic>>);

#[derive(Default)]
struct Traffic {
    pending: VecDeque<Pending>,
    /// The target has yet to confirm that it has done all that it was asked.
    is_unconfirmed: bool,
    /// The memory, at either end, that the requests since then may take.
    unserved: usize,
    /// The threads that wait here, and how many requests have left `pending`.
    waiters: usize,
    completed: usize,
    error: Option<Error>,
}

/// The messages of one request, and the memory of ours that they use.
#[derive(Default)]
struct Pending {
    messages: SmallVec<[RequestId; 3]>,
    memory: Scratch,
    answer: Option<Buffer>,
}

impl Pending {
    fn answer(&self) -> u64 {
        let mut word = wire::DONE;
        self.answer.iter().for_each(|answer| answer.read(word.as_mut_bytes()));
        word
    }
}

fn judge(answer: u64, rank: u32) -> Result<()> {
    match answer {
        wire::DONE => Ok(()),
        wire::DETACHED => Err(Error::Detached(rank as usize)),
        wire::NO_MEMORY => Err(Error::TargetOutOfMemory(rank as usize)),
        _ => Err(Error::Abandoned),
    }
}

impl Window {
    /// Posts all the messages of a request, or none.
    fn post(
        &self,
        rank: u32,
        head: Head,
        (layout, data): (&[u64], &[&Buffer]),
        reply: Option<(i32, &Buffer)>,
        pending: &mut Pending,
    ) -> Result<()> {
        let (layout_len, data_len) = head.inline();
        let mut at = HEAD + layout_len.unwrap_or(0);
        let request = pending.memory.bytes(at + data_len.unwrap_or(0))?;
        request.write(head.as_bytes());
        let mut parts = SmallVec::<[_; 3]>::from_elem((wire::REQUEST, request.clone()), 1);
        match layout_len {
            Some(_) => request.items(HEAD..at).write(layout.as_bytes()),
            None => parts.push((wire::PART, pending.memory.words(layout)?)),
        }
        for &piece in data {
            match data_len {
                Some(_) => request.items(at..at + piece.size()).copy_from(piece),
                None => parts.push((wire::PART, piece.clone())),
            }
            at += piece.size();
        }
        let (engine, comm) = (&self.engine, &self.comm);
        engine.with(|state| state.requests.check_room_for(parts.len() + 3))?;
        if let Some((tag, result)) = reply {
            pending.messages.push(engine.irecv(comm, Source::Rank(rank), Some(tag), result)?);
        }
        for (tag, part) in &parts {
            let send = engine.isend(comm, Some(rank), *tag, part, Mode::Standard)?;
            pending.messages.extend((send != RequestId::SENT).then_some(send));
        }
        Ok(())
    }

    /// Posts a request that is answered with a word.
    fn ask(&self, rank: u32, kind: u8, lock: Option<LockType>) -> Result<Pending> {
        let head =
            Head { is_exclusive: (lock == Some(LockType::Exclusive)).into(), ..Head::of(kind) };
        let mut pending = Pending::default();
        let answer = pending.memory.words(&[wire::DONE])?;
        let tag = if kind == wire::LOCK { wire::GRANT } else { wire::REPLY };
        self.post(rank, head, (&[], &[]), Some((tag, &answer)), &mut pending)?;
        Ok(Pending { answer: Some(answer), ..pending })
    }

    pub(super) fn request_lock(&self, rank: usize, kind: LockType) -> Result<()> {
        let pending = self.ask(rank as u32, wire::LOCK, Some(kind))?;
        self.await_each(pending.messages.iter().copied())?;
        judge(pending.answer(), rank as u32).map_err(|error| self.explain(error))
    }

    pub(super) fn request_stop(&self) -> Result<()> {
        let (mut pending, rank) = (Pending::default(), self.comm.rank() as u32);
        self.post(rank, Head::of(wire::STOP), (&[], &[]), None, &mut pending)?;
        self.await_each(pending.messages.iter().copied())
    }

    #[inline(never)]
    pub(super) fn request(
        &self,
        rank: usize,
        place: &Place,
        operation: Operation,
        completion: Completion,
    ) -> Result<RequestId> {
        let (kind, op, data, result): (_, _, SmallVec<[_; 2]>, _) = match operation {
            Operation::Put(origin) => (wire::PUT, Op::Replace, [origin][..].into(), None),
            Operation::Get(result) => (wire::GET, Op::Replace, SmallVec::new(), Some(result)),
            Operation::Accumulate { origin, op, result } => {
                let kind = if result.is_some() { wire::GET_ACCUMULATE } else { wire::ACCUMULATE };
                (kind, op, [origin][..].into(), result)
            }
            Operation::CompareAndSwap { origin, compare, result } => {
                (wire::COMPARE_AND_SWAP, Op::Replace, [origin, compare].into(), Some(result))
            }
        };
        let (mut head, layout) = describe(place, op);
        (head.kind, head.data_len) = (kind, data.iter().map(|it| it.size() as u64).sum());
        // A reply shows that all went well, unless the target may have had to refuse.
        let is_certain = result.is_some_and(|it| it.size() <= wire::ROOM || kind == wire::GET)
            && self.flavor != Flavor::Dynamic;

        let (rank, mut pending, mut all) = (rank as u32, Pending::default(), self.origin.0.lock());
        let reply = result.map(|result| (wire::REPLY, result));
        self.post(rank, head, (&layout, &data), reply, &mut pending)?;
        let (id, pending) = match completion {
            Completion::ByRequest if !pending.messages.is_empty() => self.hand_over(pending)?,
            _ => (RequestId::SENT, pending),
        };
        let traffic = all.entry(rank).or_default();
        traffic.is_unconfirmed |= !is_certain || id != RequestId::SENT;
        traffic.pending.extend(Some(pending).filter(|it| !it.messages.is_empty()));
        self.reap(rank, traffic);
        // Out of credit, each request would cost a round trip.
        let Config { unexpected_limit, world_size, .. } = self.engine.config;
        let credit =
            allowance_of(self.comm.group().process(rank as usize), unexpected_limit / world_size);
        traffic.unserved +=
            OVERHEAD + size_of_val(&layout[..]) + (head.data_len as usize).min(wire::ROOM);
        if traffic.unserved > MOST_UNSERVED.min(credit / 2) {
            let asked = self.confirm(rank, traffic);
            drop(all);
            self.drain(rank);
            asked?;
        }
        Ok(id)
    }

    /// Gives the messages to a task, which is the program's request. A flush waits for a token.
    fn hand_over(&self, Pending { messages, memory, .. }: Pending) -> Result<(RequestId, Pending)> {
        let (engine, token) = (Arc::clone(&self.engine), self.engine.start_gate()?);
        let slot = self.comm.slot;
        let id = self.engine.spawn(&self.comm, async move {
            let mut result = Ok(Status::EMPTY);
            for id in messages {
                result = engine.join(id).await.and(result);
            }
            engine.complete_external(token)?;
            let dead = |error| engine.with(|state| state.comms[slot].dead_member).ok_or(error);
            result.map_err(|error| match error {
                crate::Error::Revoked => dead(error).map_or_else(|it| it, crate::Error::ProcFailed),
                error => error,
            })
        })?;
        Ok((id, Pending { messages: SmallVec::from_elem(token, 1), memory, answer: None }))
    }

    /// Removes the oldest requests, as far as they are complete.
    fn reap(&self, rank: u32, traffic: &mut Traffic) {
        while let Some(oldest) = traffic.pending.front_mut() {
            while let Some(&id) = oldest.messages.last() {
                let Some(outcome) = self.engine.take(id).expect("it is ours") else { return };
                if let Err(error) = outcome.into_result() {
                    traffic.error.get_or_insert(error.into());
                }
                oldest.messages.pop();
            }
            if let Err(error) = judge(oldest.answer(), rank) {
                traffic.error.get_or_insert(error);
            }
            traffic.pending.pop_front();
            traffic.completed += 1;
        }
    }

    /// Waits for the requests that have been made so far.
    fn drain(&self, rank: u32) {
        let goal = self.origin.0.lock().get_mut(&rank).map(|traffic| {
            traffic.waiters += 1;
            traffic.completed + traffic.pending.len()
        });
        let Some(goal) = goal else { return };
        self.engine.wait_until(|| {
            let mut all = self.origin.0.lock();
            let traffic = all.get_mut(&rank).expect("it stays while it has waiters");
            self.reap(rank, traffic);
            (traffic.completed >= goal).then(|| traffic.waiters -= 1)
        });
    }

    /// Every target that has something to complete.
    pub(super) fn busy_targets(&self) -> Vec<usize> {
        let all = self.server.map(|_| self.origin.0.lock());
        all.iter().flat_map(|all| all.keys()).map(|&rank| rank as usize).collect()
    }

    /// Asks a target to confirm all that it has been asked, unless it has.
    fn confirm(&self, rank: u32, traffic: &mut Traffic) -> Result<()> {
        if traffic.is_unconfirmed {
            traffic.pending.push_back(self.ask(rank, wire::FLUSH, None)?);
        }
        (traffic.is_unconfirmed, traffic.unserved) = (false, 0);
        Ok(())
    }

    pub(super) fn begin_flush(&self, rank: usize) -> Result<()> {
        let (rank, mut all) = (rank as u32, self.origin.0.lock());
        all.get_mut(&rank).map_or(Ok(()), |traffic| self.confirm(rank, traffic))
    }

    /// The answer serves as a flush.
    pub(super) fn begin_unlock(&self, rank: usize, kind: LockType) -> Result<()> {
        // A large reply is read from the window for as long as it travels.
        self.drain(rank as u32);
        let (rank, mut all) = (rank as u32, self.origin.0.lock());
        let traffic = all.entry(rank).or_default();
        traffic.pending.push_back(self.ask(rank, wire::UNLOCK, Some(kind))?);
        traffic.is_unconfirmed = false;
        Ok(())
    }

    /// Waits for the requests so far to a target, and reports the first that failed.
    pub(super) fn complete_requests(&self, rank: usize) -> Result<()> {
        self.drain(rank as u32);
        let (rank, mut all) = (rank as u32, self.origin.0.lock());
        let Some(traffic) = all.get_mut(&rank) else { return Ok(()) };
        let error = traffic.error.take();
        if traffic.waiters == 0 && traffic.pending.is_empty() && !traffic.is_unconfirmed {
            all.remove(&rank);
        }
        error.map_or(Ok(()), |error| Err(self.explain(error)))
    }
}

/// A place in as few words as will do.
fn describe(place: &Place, op: Op) -> (Head, Vec<u64>) {
    let (datatype, mut address) = (place.datatype, place.address);
    let basic = datatype.uniform().filter(|_| op != Op::Replace).unwrap_or(Basic::Byte);
    let element = Datatype::basic(basic);
    let (count, layout) = match datatype.contiguous(place.count) {
        _ if datatype.predefined() == Some(basic) => (place.count, Vec::new()),
        Some(offset) if element.extent() == element.size() as isize => {
            address = address.wrapping_add_signed(offset);
            (place.count * datatype.size() / element.size(), Vec::new())
        }
        _ => (place.count, datatype.layout()),
    };
    let head = Head {
        address: address as u64,
        count: count as u64,
        layout_words: layout.len() as u32,
        op: op as u8,
        basic: basic as u8,
        ..Head::default()
    };
    (head, layout)
}

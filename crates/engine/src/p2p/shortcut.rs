//! The commonest sends and receives, with results that stay in registers. Where anything is
//! unusual or wrong they give `None`, having at most made some progress.

use muster_transport::Burst;

use super::peer::cost;
use super::wire::{Header, Kind};
use super::{Arrival, Class, Envelope, Key};
use crate::buffer::SideCopy;
use crate::coll::Signature;
use crate::engine::BATCH;
use crate::request::Phase;
use crate::state::State;
use crate::{Buffer, Comm, Engine, Message, Process, RequestId, Status};

#[inline(always)]
pub(super) fn key(comm: &Comm, rank: i32, tag: i32) -> Option<Key> {
    let peer = comm.peers().get(rank as u32).filter(|_| tag >= 0)?;
    Some(Key::new(comm.context(), Class::User, Some(peer), Some(tag)))
}

/// Whether a receive has nothing to report of a user's message of this size.
#[inline(always)]
fn fits(size: usize, buffer: &Buffer) -> bool {
    size == buffer.size() || size < buffer.size() && !buffer.is_cut_by(size)
}

/// Among too few CPUs, a blocking receive gives the others so many turns before it is posted.
const TURNS: u32 = 3;

/// Why a message was not intercepted.
pub(crate) enum Miss {
    NotYet,
    Unusual,
}

impl State {
    /// Whether there is work that only the progress loop does.
    #[inline(always)]
    pub(super) fn has_chores(&self) -> bool {
        self.peers.has_backlog() || !self.requests.ready.is_empty()
    }

    /// Looks at the transport up to `polls` times. If the first event is a whole message for
    /// `pattern`, it is offered to `take`, past all queues.
    #[inline(always)]
    fn intercept<R>(
        &mut self,
        pattern: Key,
        polls: u32,
        mut take: impl FnMut(&Envelope, &[u8]) -> Option<R>,
    ) -> Result<R, Miss> {
        if self.troubled || self.has_chores() || self.unexpected.find(pattern).is_some() {
            return Err(Miss::Unusual);
        }
        let mut taken = None;
        for _ in 0..polls {
            let found = self.receive_event_or(
                #[inline(always)]
                |envelope, payload| {
                    if envelope.size == payload.len() && pattern.accepts(envelope.key) {
                        taken = take(envelope, payload);
                    }
                    taken.is_some()
                },
            );
            if found {
                return taken.ok_or(Miss::Unusual);
            }
            std::hint::spin_loop();
        }
        Err(Miss::NotYet)
    }

    #[inline(always)]
    fn receive_next(
        &mut self,
        pattern: Key,
        signature: Signature,
        buffer: &Buffer,
        polls: u32,
    ) -> Result<Status, Miss> {
        // A message of several frames would begin in the unexpected queue, and be copied twice.
        if buffer.size() > self.small {
            return Err(Miss::Unusual);
        }
        let envelope = self.intercept(
            pattern,
            polls,
            #[inline(always)]
            |envelope, payload| {
                let is_right = match signature {
                    Signature::NONE => fits(envelope.size, buffer),
                    _ => (envelope.signature, envelope.size) == (signature, buffer.size()),
                };
                if !is_right {
                    return None;
                }
                buffer.write(payload);
                Some(*envelope)
            },
        )?;
        self.repay(envelope.key.process(), envelope.size);
        Ok(envelope.status(envelope.size))
    }

    /// Receives a collective's message with no request, if it is the next event and fills the buffer
    /// that `room` has for its sender. Returns the number that `room` gave with that buffer.
    pub(crate) fn receive_from_any<'a>(
        &mut self,
        pattern: Key,
        signature: Signature,
        room: impl Fn(Process) -> Option<(usize, &'a Buffer)>,
    ) -> Result<usize, Miss> {
        let (number, envelope) = self.intercept(pattern, 1, |envelope, payload| {
            let (number, buffer) = room(envelope.key.process())?;
            ((envelope.signature, envelope.size) == (signature, buffer.size())).then(|| {
                buffer.write(payload);
                (number, *envelope)
            })
        })?;
        self.repay(envelope.key.process(), envelope.size);
        Ok(number)
    }

    /// Likewise from one sender, and makes the copy: in pieces until the message comes, and then
    /// beside that one's. False if the message needs a request, and the copy may not be complete.
    #[inline]
    pub(crate) fn receive_beside(
        &mut self,
        key: Key,
        signature: Signature,
        buffer: &Buffer,
        copy: &mut SideCopy,
        polls: u32,
    ) -> bool {
        loop {
            let polls = if copy.is_done() { polls } else { 1 };
            let outcome = self.intercept(key, polls, |envelope, payload| {
                ((envelope.signature, envelope.size) == (signature, buffer.size()))
                    .then(|| copy.finish_beside(payload))
            });
            match outcome {
                Ok(()) => break,
                Err(Miss::NotYet) if !copy.is_done() => copy.advance(),
                Err(_) => return false,
            }
        }
        self.repay(key.process(), buffer.size());
        true
    }

    /// [`Engine::take_successes`] for as long as each request is the oldest receive, and the next
    /// frame is its whole message.
    #[inline(never)]
    fn receive_burst(
        &mut self,
        first: usize,
        request_at: impl Fn(usize) -> Option<RequestId>,
        report: impl Fn(usize, Status),
    ) -> usize {
        let Some(mut burst) = self.transport.burst().filter(|_| self.observer.is_none()) else {
            return first;
        };
        let (from, mut place, mut credit) = (burst.from, first, 0);
        while let Some(Ok(receive)) = request_at(place).map(|id| self.requests.find(id))
            && burst.offer(
                #[inline(always)]
                |&header, payload| {
                    let (header, len) = (Header::decode(header), payload.len());
                    let envelope = Envelope::new(from, &header, header.number as usize, 0);
                    let is_taken = (header.kind, envelope.size) == (Kind::Eager, len)
                        && !envelope.is_signed()
                        && self.posted.begins_with(receive, envelope.key)
                        && self.requests[receive].region.try_fill(payload);
                    if is_taken {
                        report(place, envelope.status(len));
                        credit += cost(len);
                    }
                    is_taken
                },
            )
        {
            self.posted.remove_first();
            if self.posted.awaits(Burst::AHEAD, from) {
                burst.read_ahead();
            }
            self.requests.remove(receive);
            place += 1;
        }
        self.peers.get(from).received += (place - first) as u64;
        self.return_credit(from, credit);
        place
    }
}

impl Engine {
    /// A standard send that ends at once.
    #[inline(always)]
    pub fn try_send(&self, comm: &Comm, dest: i32, tag: i32, buffer: &Buffer) -> Option<()> {
        let key = key(comm, dest, tag)?;
        self.with_quietly(
            #[inline(always)]
            |state| state.send_at_once(comm, key, buffer, Signature::NONE).then_some(()),
        )
    }

    #[inline(always)]
    pub fn try_irecv(
        &self,
        comm: &Comm,
        source: i32,
        tag: i32,
        buffer: &Buffer,
    ) -> Option<RequestId> {
        let pattern = key(comm, source, tag)?;
        self.with_quietly(
            #[inline(always)]
            |state| {
                if state.troubled || !state.unexpected.is_empty() {
                    return None;
                }
                let (receive, id) = state.requests.try_post(comm.slot, pattern, buffer)?;
                state.posted.push(pattern, receive);
                Some(id)
            },
        )
    }

    /// Removes requests, from the place `first` on, for as long as each has succeeded or does with
    /// the next frame, and reports their statuses. Neither closure may call the engine. Returns the
    /// place at which it has stopped.
    #[inline(always)]
    pub fn take_successes(
        &self,
        first: usize,
        request_at: impl Fn(usize) -> Option<RequestId> + Copy,
        report: impl Fn(usize, Status) + Copy,
    ) -> usize {
        self.with(
            #[inline(always)]
            |state| {
                let mut place = first;
                while let Some(id) = request_at(place).filter(|_| place < first + BATCH) {
                    if id == RequestId::SENT {
                        report(place, Status::EMPTY);
                    } else {
                        let Ok(index) = state.requests.find(id) else { break };
                        if state.requests[index].phase != Phase::Done && !state.has_chores() {
                            self.patience.attend();
                            let end = state.receive_burst(place, request_at, report);
                            if std::mem::replace(&mut place, end) < end {
                                continue;
                            }
                            state.receive_event();
                        }
                        let Some(status) = state.requests.take_success(index) else { break };
                        report(place, status);
                    }
                    place += 1;
                }
                place
            },
        )
    }

    /// A blocking receive with no request. If its message is not the next, it must be posted.
    #[inline(always)]
    pub(crate) fn receive_next(
        &self,
        pattern: Key,
        signature: Signature,
        buffer: &Buffer,
    ) -> Option<Status> {
        let mut turns = 0..TURNS;
        loop {
            let outcome = self.with_polls(
                #[inline(always)]
                |state, polls| state.receive_next(pattern, signature, buffer, polls),
            );
            match outcome {
                Err(Miss::NotYet) if turns.next().is_some() && self.patience.give_turn() => {}
                _ => return outcome.ok(),
            }
        }
    }

    /// A matched probe whose message is the next.
    #[inline(always)]
    pub(super) fn claim_next(&self, comm: &Comm, pattern: Key) -> Option<(RequestId, Status)> {
        self.with_polls(
            #[inline(always)]
            |state, polls| {
                if !state.requests.has_room() {
                    return None;
                }
                let arrival = state
                    .intercept(
                        pattern,
                        polls,
                        #[inline(always)]
                        |envelope, payload| Some(Arrival::whole(*envelope, payload)),
                    )
                    .ok()?;
                state.totals.unexpected_total += 1;
                let status = arrival.status();
                let arrival = state.arrivals.insert(arrival) as u32;
                Some((state.hide(comm, arrival), status))
            },
        )
    }

    /// Receives a claimed message that is here whole.
    #[inline(always)]
    pub fn try_mrecv(&self, message: Message, buffer: &Buffer) -> Option<Status> {
        let id = message.0?;
        self.with(
            #[inline(always)]
            |state| {
                let receive = state.requests.find_claimed(id).ok()?;
                let place = state.requests[receive].arrival as usize;
                let arrival = &state.arrivals[place];
                let envelope = arrival.envelope;
                buffer
                    .write(arrival.data().filter(|it| !state.troubled && fits(it.len(), buffer))?);
                state.arrivals.remove(place);
                state.requests.remove(receive);
                state.repay(envelope.key.process(), envelope.size);
                Some(envelope.status(envelope.size))
            },
        )
    }
}

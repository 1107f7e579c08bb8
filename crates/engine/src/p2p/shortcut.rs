//! The commonest sends and receives, with results that stay in registers. Where anything is
//! unusual or wrong they give `None`, having at most made some progress.

use super::{Arrival, Class, Envelope, Key};
use crate::coll::Signature;
use crate::state::State;
use crate::{Buffer, Comm, Engine, Message, RequestId, Status};

#[inline(always)]
fn key(comm: &Comm, rank: i32, tag: i32) -> Option<Key> {
    let (peers, rank) = (comm.peers(), rank as u32 as usize);
    (rank < peers.size() && tag >= 0)
        .then(|| Key::new(comm.context(), Class::User, Some(peers.process(rank)), Some(tag)))
}

/// Whether a receive has nothing to report of a user's message of this size.
#[inline(always)]
fn fits(size: usize, buffer: &Buffer) -> bool {
    size == buffer.size() || size < buffer.size() && !buffer.is_cut_by(size)
}

impl State {
    /// Looks at the transport up to `polls` times. If the first event is a whole message for
    /// `pattern`, it is offered to `take`, past all queues.
    #[inline(always)]
    fn intercept<R>(
        &mut self,
        pattern: Key,
        polls: u32,
        mut take: impl FnMut(&Envelope, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let is_busy = self.troubled || self.peers.has_backlog() || !self.requests.ready.is_empty();
        if is_busy || self.unexpected.find(pattern).is_some() {
            return None;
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
                break;
            }
            std::hint::spin_loop();
        }
        taken
    }
}

impl Engine {
    /// A standard send that ends at once.
    #[inline(always)]
    pub fn try_send(&self, comm: &Comm, dest: i32, tag: i32, buffer: &Buffer) -> Option<()> {
        let key = key(comm, dest, tag)?;
        self.with(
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
        self.with(
            #[inline(always)]
            |state| {
                if !state.requests.has_room() {
                    return None;
                }
                let receive = state.post_receive(comm.slot, pattern, buffer);
                Some(state.requests.id(receive))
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
        self.with_polls(
            #[inline(always)]
            |state, polls| {
                // A message of several frames would begin in the unexpected queue, and be copied
                // twice.
                if buffer.size() > state.small {
                    return None;
                }
                let envelope = state.intercept(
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
                state.repay(envelope.key.process(), envelope.size);
                Some(envelope.status(envelope.size))
            },
        )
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
                let arrival = state.intercept(
                    pattern,
                    polls,
                    #[inline(always)]
                    |envelope, payload| Some(Arrival::whole(*envelope, payload)),
                )?;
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

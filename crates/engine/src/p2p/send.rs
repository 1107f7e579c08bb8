//! The sender's side: envelopes and bytes leave each peer's outbox in order.

use std::ops::Range;

use muster_transport::MIN_FRAGMENT;
use zerocopy::IntoBytes;

use super::Key;
use super::peer::{Outgoing, cost};
use super::wire::{Header, Kind, Presence, Transfer};
use crate::buffer::Region;
use crate::coll::Signature;
use crate::engine::BATCH;
use crate::request::Phase;
use crate::state::State;
use crate::{Buffer, Comm, Process};

/// Over TCP the round trip of an announcement costs as much as copying 128 KiB.
const TCP_EAGERNESS: usize = 4;

/// How a send behaves.
#[derive(Clone, Copy, Default)]
pub(crate) struct Manner {
    /// It must not complete before it is matched.
    pub synchronous: bool,
    pub presence: Presence,
    /// It is the copy that a buffered send has made.
    pub is_buffered: bool,
    pub signature: Signature,
}

#[inline]
pub(super) fn envelope(
    kind: Kind,
    key: Key,
    (comm, signature): (&Comm, Signature),
    number: u32,
) -> Header {
    let origin = if signature == Signature::NONE { comm.rank() as u64 } else { signature.bits() };
    Header { context: key.context, tag: key.tag(), origin, number, kind, class: key.class() }
}

impl State {
    /// Starts a send, and returns its request unless it has gone already.
    #[inline(always)]
    pub(crate) fn post_send(
        &mut self,
        comm: &Comm,
        key: Key,
        buffer: &Buffer,
        manner: Manner,
    ) -> Option<u32> {
        let is_sent = !manner.synchronous && self.send_at_once(comm, key, buffer, manner.signature);
        (!is_sent).then(|| self.queue_send(comm, key, buffer, manner))
    }

    /// Sends a message of one frame with no request, if nothing is in its way.
    #[inline(always)]
    pub(crate) fn send_at_once(
        &mut self,
        comm: &Comm,
        key: Key,
        buffer: &Buffer,
        signature: Signature,
    ) -> bool {
        let (to, size) = (key.process(), buffer.size());
        let peer = self.peers.get(to);
        let is_sent = size <= self.small
            && !self.troubled
            && peer.outbox.is_empty()
            && peer.credit >= cost(size)
            && buffer.send(
                &mut *self.transport,
                to,
                &envelope(Kind::Eager, key, (comm, signature), size as u32).encode(),
            );
        if is_sent {
            peer.credit -= cost(size);
            peer.sent += 1;
        }
        is_sent
    }

    fn is_eager_size(&self, to: Process, size: usize) -> bool {
        let limit = self.config.eager_limit;
        size <= limit || size <= limit * TCP_EAGERNESS && self.transport.is_stream(to)
    }

    #[inline(never)]
    fn queue_send(&mut self, comm: &Comm, key: Key, buffer: &Buffer, manner: Manner) -> u32 {
        if !manner.synchronous {
            self.collect_credit(key.process(), buffer.size());
        }
        let send = self.requests.insert(Phase::Queued, comm.slot, key, Region::new(buffer));
        if let Some(error) = self.doom(comm.slot, key) {
            self.requests.fail(send, error);
            return send;
        }
        let request = &mut self.requests[send];
        (request.synchronous, request.presence) = (manner.synchronous, manner.presence);
        request.signature = manner.signature;
        request.is_strict = self.is_strict && !manner.is_buffered && comm.is_programs(key);
        let generation = request.generation;
        self.enqueue(key.process(), Outgoing::Envelope { send, generation });
        send
    }

    /// Reads credit that has come back, if a small message needs it. A process that only sends
    /// has no other reason to look, and would wait for a receive though its peer has room.
    fn collect_credit(&mut self, to: Process, size: usize) {
        if self.is_eager_size(to, size) && cost(size) <= self.peers.allowance {
            for _ in 0..BATCH {
                if self.peers.get(to).credit >= cost(size) || !self.receive_event() {
                    break;
                }
            }
        }
    }

    #[inline(never)]
    pub(super) fn send_control(&mut self, to: Process, kind: Kind, transfer: Transfer) {
        self.enqueue(to, Outgoing::Control(Header::bare(kind), transfer));
    }

    #[inline]
    pub(crate) fn send_notice(&mut self, to: Process, head: [u64; 2], bytes: &[u8]) {
        if self.ties.is_stranger(to) {
            return;
        }
        let header = Header::of_notice(head, bytes.len());
        let peer = self.peers.get(to);
        let is_clear = peer.outbox.is_empty() && !peer.dead && bytes.len() <= MIN_FRAGMENT;
        if !is_clear || !self.emit(to, header, bytes) {
            self.enqueue(to, Outgoing::Notice(header, bytes.to_vec()));
        }
    }

    pub(super) fn enqueue(&mut self, to: Process, item: Outgoing) {
        let peer = self.peers.get(to);
        if peer.dead {
            return;
        }
        peer.outbox.push_back(item);
        self.flush(to);
        let peer = self.peers.get(to);
        if !peer.outbox.is_empty() && !std::mem::replace(&mut peer.listed, true) {
            self.peers.backlog.push(to);
        }
    }

    /// True if anything was sent.
    pub(crate) fn flush_backlog(&mut self) -> bool {
        let mut moved = false;
        for position in (0..self.peers.backlog.len()).rev() {
            let to = self.peers.backlog[position];
            moved |= self.flush(to);
            let peer = self.peers.get(to);
            if peer.outbox.is_empty() {
                peer.listed = false;
                self.peers.backlog.swap_remove(position);
            }
        }
        moved
    }

    /// Sends frames until the outbox is empty or the transport full. True if it sent any.
    fn flush(&mut self, to: Process) -> bool {
        let mut moved = false;
        while let Some(item) = self.peers.get(to).outbox.pop_front() {
            let sent = match item {
                Outgoing::Envelope { send, generation } => {
                    let request = &self.requests[send];
                    let void = request.generation != generation || request.phase != Phase::Queued;
                    void || self.emit_envelope(to, send)
                }
                Outgoing::Bytes { send, ref range, receive } => {
                    let header = match receive {
                        Some(number) => Header {
                            context: range.start as u64,
                            number,
                            ..Header::bare(Kind::Data)
                        },
                        None => Header::bare(Kind::More),
                    };
                    self.emit_bytes(to, header, send, range.clone(), receive)
                }
                Outgoing::Notice(header, ref bytes) => self.emit_notice(to, header, bytes),
                Outgoing::Control(header, transfer) => self.emit(to, header, transfer.as_bytes()),
            };
            if !sent {
                self.peers.get(to).outbox.push_front(item);
                break;
            }
            moved = true;
        }
        moved
    }

    fn emit_envelope(&mut self, to: Process, send: u32) -> bool {
        let request = &self.requests[send];
        let (key, size, slot) = (request.key, request.region.len(), request.comm);
        let serial = self.peers.get(to).sent as u32;
        let sent = self.emit_first_frame(to, send);
        if sent && self.observer.is_some() {
            self.observe((slot, key, serial, size), |observer, message| observer.sent(message));
        }
        sent
    }

    /// With the data if the peer has room to hold them. An envelope alone needs no credit: the peer
    /// may ask for the last of any number of messages first.
    #[inline]
    fn emit_first_frame(&mut self, to: Process, send: u32) -> bool {
        let request = &self.requests[send];
        let (key, size) = (request.key, request.region.len());
        let comm = (&*self.comms[request.comm].comm, request.signature);
        let eager = !request.synchronous
            && !request.is_strict
            && self.is_eager_size(to, size)
            && self.peers.get(to).credit >= cost(size);
        if eager {
            let header = envelope(Kind::Eager, key, comm, size as u32);
            let sent = self.emit_bytes(to, header, send, 0..size, None);
            self.peers.get(to).credit -= if sent { cost(size) } else { 0 };
            return sent;
        }
        self.announce(to, send)
    }

    /// Sends the first frame of `range`, and leaves the rest at the front of the outbox.
    fn emit_bytes(
        &mut self,
        to: Process,
        header: Header,
        send: u32,
        range: Range<usize>,
        receive: Option<u32>,
    ) -> bool {
        let Some(len) = self.emit_fragment(to, header, send, range.clone()) else { return false };
        self.requests[send].phase = Phase::Moving;
        self.requests.advance(send, len);
        if len < range.len() {
            let range = range.start + len..range.end;
            self.peers.get(to).outbox.push_front(Outgoing::Bytes { send, range, receive });
        }
        true
    }

    /// Sends as much of `range` as one frame should take, and returns how much that is.
    pub(super) fn emit_fragment(
        &mut self,
        to: Process,
        header: Header,
        send: u32,
        range: Range<usize>,
    ) -> Option<usize> {
        let request = &mut self.requests[send];
        // Small pieces pay only if the receiver has nothing else to copy, and runs at the same time.
        let overlaps = !self.config.crowded && request.presence != Presence::Busy;
        let total = if overlaps { request.region.len() } else { u32::MAX as usize };
        let len = range.len().min(self.transport.fragment(to, total));
        let piece = range.start..range.start + len;
        request.region.send(&mut *self.transport, to, &header.encode(), piece).then(|| {
            self.peers.get(to).sent += 1;
            len
        })
    }

    /// Sends a notice's next frame, and leaves the rest at the front of the outbox.
    fn emit_notice(&mut self, to: Process, header: Header, bytes: &[u8]) -> bool {
        let (now, rest) = bytes.split_at(bytes.len().min(self.transport.fragment(to, bytes.len())));
        let sent = self.emit(to, header, now);
        if sent && !rest.is_empty() {
            self.peers.get(to).outbox.push_front(Outgoing::Notice(header, rest.to_vec()));
        }
        sent
    }

    #[inline]
    pub(super) fn emit(&mut self, to: Process, header: Header, payload: &[u8]) -> bool {
        let Some(room) = self.transport.reserve(to, payload.len()) else { return false };
        room.copy_from_slice(payload);
        self.transport.commit(to, &header.encode());
        self.peers.get(to).sent += 1;
        true
    }
}

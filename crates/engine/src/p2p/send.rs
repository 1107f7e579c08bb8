//! The sender's side: envelopes and bytes leave each peer's outbox in order.

use std::ops::Range;

use muster_transport::MIN_FRAGMENT;
use zerocopy::IntoBytes;

use super::Key;
use super::parts::Rest;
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
        (!is_sent).then(|| self.start_send(comm, key, buffer, manner))?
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
            && peer.is_open_to(size)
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
    fn start_send(
        &mut self,
        comm: &Comm,
        key: Key,
        buffer: &Buffer,
        manner: Manner,
    ) -> Option<u32> {
        let (to, size, mut region) = (key.process(), buffer.size(), Region::new(buffer));
        let sent =
            if manner.synchronous { 0 } else { self.send_first(comm, key, &mut region, manner) };
        if sent == size && sent > 0 {
            return None;
        }
        let send = self.requests.insert(Phase::Queued, comm.slot, key, region);
        if let Some(error) = self.doom(comm.slot, key) {
            self.requests.fail(send, error);
            return Some(send);
        }
        let request = &mut self.requests[send];
        (request.synchronous, request.presence) = (manner.synchronous, manner.presence);
        request.signature = manner.signature;
        request.is_strict = self.is_strict && !manner.is_buffered && comm.is_programs(key);
        let item = if sent == 0 {
            Outgoing::Envelope { send, generation: request.generation }
        } else {
            (request.phase, request.remaining) = (Phase::Moving, size - sent);
            Outgoing::Bytes { send, range: sent..size, receive: None }
        };
        self.enqueue(to, item);
        Some(send)
    }

    /// Sends as much of an eager message as can go before it has a request, and returns how much.
    #[inline]
    fn send_first(&mut self, comm: &Comm, key: Key, region: &mut Region, manner: Manner) -> usize {
        let (to, size) = (key.process(), region.len());
        if !self.is_eager_size(to, size) {
            return 0;
        }
        self.collect_credit(to, size);
        if size == 0 || self.troubled || !self.peers.get(to).is_open_to(size) {
            return 0;
        }
        let header = envelope(Kind::Eager, key, (comm, manner.signature), size as u32);
        let fragment = self.fragment(to, size, manner.presence);
        let rest = Rest { to, header, range: 0..size, receive: None, fragment };
        let (parts, peer) = (rest.send(&mut *self.transport, region), self.peers.get(to));
        peer.sent += parts.frames;
        peer.credit -= if parts.frames > 0 { cost(size) } else { 0 };
        parts.bytes
    }

    /// Reads credit that has come back, if a small message needs it. A process that only sends
    /// has no other reason to look, and would wait for a receive though its peer has room.
    fn collect_credit(&mut self, to: Process, size: usize) {
        if cost(size) <= self.peers.allowance {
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
                    let header = Header::of_part(receive, range.start);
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

    /// Sends frames of `range` while there is room, and leaves the rest at the front of the outbox.
    /// False if there was no room for the first, which has `header`.
    fn emit_bytes(
        &mut self,
        to: Process,
        header: Header,
        send: u32,
        range: Range<usize>,
        receive: Option<u32>,
    ) -> bool {
        let fragment = self.fragment_of(to, send);
        let rest = Rest { to, header, range: range.clone(), receive, fragment };
        let Some(len) = self.emit_parts(send, rest) else { return false };
        self.requests[send].phase = Phase::Moving;
        self.requests.advance(send, len);
        if len < range.len() {
            let range = range.start + len..range.end;
            self.peers.get(to).outbox.push_front(Outgoing::Bytes { send, range, receive });
        }
        true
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

//! The receiver's side: frames meet receives, or wait for them.

use muster_transport::Event;
use zerocopy::{FromBytes, try_transmute};

use super::arrival::{Arrival, Body, Envelope};
use super::peer::{Incoming, cost};
use super::wire::{Header, Kind, Transfer};
use super::{Class, Key};
use crate::buffer::Region;
use crate::coll::Signature;
use crate::request::Phase;
use crate::state::State;
use crate::{Buffer, Error, Process};

impl State {
    /// Makes a request the receive of this message.
    #[inline(always)]
    pub(super) fn bind(&mut self, envelope: Envelope, receive: u32) {
        let (request, size) = (&mut self.requests[receive], envelope.size);
        let capacity = request.region.len();
        (request.phase, request.key, request.remaining) = (Phase::Moving, envelope.key, size);
        request.status = envelope.status(size.min(capacity));
        if !envelope.agrees_with(request) {
            self.object_to(envelope, receive);
        } else if !envelope.is_signed() && (size != capacity || self.observer.is_some()) {
            self.inspect(envelope, receive);
        }
    }

    #[inline(never)]
    fn inspect(&mut self, envelope: Envelope, receive: u32) {
        let (request, Envelope { key, size, serial, .. }) = (&mut self.requests[receive], envelope);
        let (rank, tag, capacity) = (envelope.rank(), key.tag(), request.region.len());
        let error = match key.class() {
            Class::User if size > capacity => Some(Error::Truncated { rank, tag, size, capacity }),
            _ if size > capacity => Some(Error::CollectiveTruncated { rank, size, capacity }),
            Class::User if request.region.is_cut_by(size) => {
                Some(Error::WrongType { rank, tag, size })
            }
            _ => None,
        };
        request.error = error.map(Box::new);
        let (slot, context) = (request.comm, key.context);
        // A message that is thrown away is of no communicator.
        if self.observer.is_some() && self.comms[slot].comm.context() == context {
            self.observe((slot, key, serial, size), |observer, message| observer.received(message));
        }
    }

    #[inline(always)]
    pub(crate) fn post_receive(&mut self, comm: u32, pattern: Key, buffer: &Buffer) -> u32 {
        self.post_signed_receive(comm, pattern, Signature::NONE, buffer)
    }

    #[inline(always)]
    pub(crate) fn post_signed_receive(
        &mut self,
        comm: u32,
        pattern: Key,
        signature: Signature,
        buffer: &Buffer,
    ) -> u32 {
        let receive = self.requests.insert(Phase::Posted, comm, pattern, Region::new(buffer));
        self.requests[receive].signature = signature;
        if !self.troubled && self.unexpected.is_empty() {
            self.posted.push(pattern, receive);
        } else {
            self.match_or_post(receive, comm, pattern);
        }
        receive
    }

    #[inline(never)]
    fn match_or_post(&mut self, receive: u32, comm: u32, pattern: Key) {
        match self.probe(comm, pattern) {
            Ok(None) => self.posted.push(pattern, receive),
            Ok(Some(arrival)) => {
                self.unexpected.remove(arrival);
                self.deliver(arrival, receive);
            }
            Err(error) => self.requests.fail(receive, error),
        }
    }

    /// The message that a receive would get now. What a process sent before it died still counts.
    #[inline(always)]
    pub(super) fn probe(&mut self, comm: u32, pattern: Key) -> Result<Option<u32>, Error> {
        match self.unexpected.find(pattern) {
            Some(arrival) if !self.is_closed(comm, pattern) => Ok(Some(arrival)),
            _ => self.doom(comm, pattern).map_or(Ok(None), Err),
        }
    }

    /// Gives a message that has left the unexpected queue to a receive.
    #[inline(never)]
    pub(super) fn deliver(&mut self, arrival: u32, receive: u32) {
        let Arrival { envelope, body } = self.arrivals.remove(arrival as usize);
        let from = envelope.key.process();
        self.bind(envelope, receive);
        match body {
            Body::Eager(bytes) if bytes.len() == envelope.size || !self.peers.is_dead(from) => {
                self.requests[receive].region.write(0, &bytes);
                self.note_eager(envelope, receive, bytes.len());
                self.spares.keep(bytes);
            }
            Body::Revoked => self.requests.fail(receive, Error::Revoked),
            Body::Announced(announcement) if !self.peers.is_dead(from) => {
                self.fetch(envelope, announcement, receive, false);
            }
            _ => self.requests.fail(receive, Error::ProcFailed(from)),
        }
    }

    /// Notes that a receive has the first `len` bytes of an eager message. The rest goes straight
    /// there.
    #[inline(always)]
    fn note_eager(&mut self, envelope: Envelope, receive: u32, len: usize) {
        let from = envelope.key.process();
        self.requests.advance(receive, len);
        if len < envelope.size {
            self.peers.get(from).incoming = Incoming::Receive { receive, offset: len };
        }
        self.repay(from, envelope.size);
    }

    /// Likewise, for a receive that has only just matched, and takes the parts that have come too.
    #[inline(never)]
    fn begin_eager(&mut self, envelope: Envelope, receive: u32, len: usize) {
        self.bind(envelope, receive);
        let len = len + self.receive_parts(envelope.key.process(), receive, len, false);
        self.note_eager(envelope, receive, len);
    }

    /// Handles the transport's next event. False if there was none.
    #[inline(never)]
    pub(crate) fn receive_event(&mut self) -> bool {
        self.receive_event_or(|_, _| false)
    }

    /// Offers `take` the first frame of an eager message that no posted receive accepts. If it
    /// takes it, its credit is the caller's to repay.
    #[inline(always)]
    pub(super) fn receive_event_or(&mut self, take: impl FnOnce(&Envelope, &[u8]) -> bool) -> bool {
        let (from, header, payload) = match self.transport.receive() {
            Some(Event::Frame { from, header, payload }) => (from, Header::decode(header), payload),
            None => return false,
            Some(Event::Died(process)) => {
                self.on_death(process);
                return true;
            }
            Some(Event::Landed(request) | Event::Placed(request)) => {
                std::hint::cold_path();
                self.requests.complete(request);
                return true;
            }
        };
        let (len, received) = (payload.len(), &mut self.peers.get(from).received);
        let serial = *received as u32;
        *received += 1;
        if let Some(observer) = &self.observer {
            observer.heard(from);
        }
        if header.kind == Kind::Eager {
            let envelope = Envelope::new(from, &header, header.number as usize, serial);
            if let Some(receive) = self.posted.take(envelope.key) {
                let request = &mut self.requests[receive];
                let is_plain = len == envelope.size
                    && self.observer.is_none()
                    && envelope.agrees_with(request);
                if is_plain && request.region.try_fill(payload) {
                    (request.key, request.status) = (envelope.key, envelope.status(len));
                    self.requests.complete(receive);
                    self.repay(from, len);
                } else {
                    request.region.write_first(payload);
                    // A copy, so that only this branch puts it on the stack.
                    self.begin_eager(Envelope { ..envelope }, receive, len);
                }
            } else if !take(&envelope, payload) {
                let mut bytes = self.spares.take(envelope.size);
                bytes.extend_from_slice(payload);
                if len < envelope.size {
                    // Before it is held, which may hand it to a receive at once.
                    self.peers.get(from).incoming =
                        Incoming::Arrival(self.arrivals.vacant_key() as u32);
                }
                self.hold(envelope, Body::Eager(bytes));
            }
            return true;
        }
        std::hint::cold_path();
        match header.kind {
            Kind::More => match &mut self.peers.get(from).incoming {
                &mut Incoming::Receive { receive, offset } => {
                    self.requests[receive].region.write(offset, payload);
                    let len = len + self.receive_parts(from, receive, offset + len, false);
                    self.peers.get(from).incoming =
                        Incoming::Receive { receive, offset: offset + len };
                    self.requests.advance(receive, len);
                }
                &mut Incoming::Arrival(arrival) => {
                    if let Body::Eager(bytes) = &mut self.arrivals[arrival as usize].body {
                        bytes.extend_from_slice(payload);
                    }
                }
                Incoming::Nowhere => {}
            },
            Kind::Notice => {
                let notice = &mut self.peers.get(from).notice;
                notice.extend_from_slice(payload);
                if notice.len() == header.number as usize {
                    let bytes = std::mem::take(notice);
                    self.on_notice(from, header.notice_head(), &bytes);
                }
            }
            Kind::Data => {
                let (request, offset) =
                    (&mut self.requests[header.number], header.context as usize);
                let is_distant = self.peers.get(from).is_distant;
                request.region.write_part(offset, payload, request.status.bytes, is_distant);
                let len = len + self.receive_parts(from, header.number, offset + len, true);
                self.requests.advance(header.number, len);
            }
            _ => {
                let transfer = Transfer::read_from_bytes(payload).expect("a control frame is cut");
                self.on_control(from, Header { ..header }, transfer, serial);
            }
        }
        true
    }

    #[inline(never)]
    fn on_control(&mut self, from: Process, header: Header, transfer: Transfer, serial: u32) {
        let len = transfer.len as usize;
        match header.kind {
            Kind::Announce => {
                let presence = try_transmute!(header.number).unwrap_or_default();
                self.on_announce(Envelope::new(from, &header, len, serial), presence, transfer);
            }
            Kind::Taken => self.on_taken(from, transfer),
            Kind::Ask => self.on_ask(from, transfer, header.number != 0),
            Kind::Offer => self.on_offer(from, header.context, transfer),
            Kind::Placed => self.requests.advance(transfer.receive, len),
            Kind::Recall => self.on_recall(
                Envelope::new(from, &header, 0, serial).key,
                transfer,
                header.number != 0,
            ),
            Kind::Recalled => self.on_withdrawn(transfer.send),
            Kind::Credit => self.peers.get(from).credit += len,
            Kind::Eager | Kind::More | Kind::Data | Kind::Notice => {
                unreachable!("not a control frame")
            }
        }
    }

    #[inline(never)]
    pub(super) fn hold(&mut self, envelope: Envelope, body: Body) {
        let arrival = self.arrivals.insert(Arrival { envelope, body }) as u32;
        self.unexpected.push(envelope.key, arrival);
        self.totals.unexpected_total += 1;
        self.requests.events += 1;
        if envelope.is_signed() {
            self.review_held(envelope, false);
        }
        if self.troubled || !self.comms.is_known(envelope.key.context) {
            self.discard_if_unwanted(arrival);
        }
    }

    /// Returns an eager message's credit.
    #[inline(always)]
    pub(super) fn repay(&mut self, to: Process, size: usize) {
        self.return_credit(to, cost(size));
    }

    /// A quarter of the allowance at a time.
    #[inline(always)]
    pub(super) fn return_credit(&mut self, to: Process, credit: usize) {
        let peer = self.peers.get(to);
        peer.owed += credit;
        if peer.owed > peer.most_owed {
            let len = std::mem::take(&mut peer.owed) as u64;
            self.send_control(to, Kind::Credit, Transfer { len, ..Transfer::default() });
        }
    }
}

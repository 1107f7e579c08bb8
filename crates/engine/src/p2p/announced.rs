//! Messages whose data waits for the match: both ends of that exchange.
//!
//! A sender that stays in MPI would be idle until the answer comes. So it sends its first fragment
//! behind the announcement, as a *head start*. The receiver drops that unless a receive was waiting.

use std::ops::Range;

use muster_transport::{LARGEST_CACHED, Landing, outgrows_cache};
use zerocopy::IntoBytes;

use super::Key;
use super::arrival::{Announcement, Arrival, Body, Envelope};
use super::parts::Rest;
use super::peer::{Incoming, Outgoing};
use super::send::envelope;
use super::wire::{Header, Kind, Presence, Transfer};
use crate::coll::Signature;
use crate::request::Phase;
use crate::state::State;
use crate::{Error, Process};

/// A direct copy of less does not make up for its system calls, even if the bytes are in the cache.
const SHORTEST_REPEAT: usize = 128 << 10;

/// Whether a direct copy beats the ring from a distant sender that would help.
fn suits_direct(len: usize, presence: Presence, is_repeat: bool) -> bool {
    match len {
        ..SHORTEST_REPEAT => false,
        // Both cores have work, so one copy from memory beats two.
        _ if outgrows_cache(len) && presence == Presence::Busy => true,
        _ => is_repeat && len <= LARGEST_CACHED,
    }
}

/// The sender's end.
impl State {
    /// False if the transport is full.
    pub(super) fn announce(&mut self, to: Process, send: u32) -> bool {
        let request = &mut self.requests[send];
        let comm = (&*self.comms[request.comm].comm, request.signature);
        let header = envelope(Kind::Announce, request.key, comm, request.presence as u32);
        let (address, len) = (request.region.address().unwrap_or(0), request.region.len() as u64);
        // Only a peer compares samples, since valgrind would blame this process for unset bytes.
        let helps = request.presence != Presence::Absent && to != self.config.process;
        let offset = if helps { request.region.sample() } else { 0 };
        if !self.emit(to, header, Transfer { send, len, address, offset, receive: 0 }.as_bytes()) {
            return false;
        }
        let head_start = if helps { self.send_head_start(to, send) } else { 0 };
        let request = &mut self.requests[send];
        (request.phase, request.head_start) = (Phase::Announced, head_start as u32);
        self.totals.announced_total += 1;
        true
    }

    /// Returns its length. It goes at once or never, so that it cannot outlast the buffer.
    fn send_head_start(&mut self, to: Process, send: u32) -> usize {
        let size = self.requests[send].region.len();
        let is_likely_wanted = size > 0
            && !self.config.crowded
            && !self.peers.get(to).takes_directly
            && self.transport.favours_frames(to);
        if !is_likely_wanted {
            return 0;
        }
        let (header, fragment) = (Header::bare(Kind::More), self.fragment_of(to, send));
        let first = Rest { to, header, range: 0..size.min(fragment), receive: None, fragment };
        self.emit_parts(send, first).unwrap_or(0)
    }

    /// Notes that an announced send has matched, and so can no longer be withdrawn.
    fn matched(&mut self, send: u32) {
        let request = &mut self.requests[send];
        (request.phase, request.error) = (Phase::Moving, None);
    }

    pub(super) fn on_taken(&mut self, from: Process, taken: Transfer) {
        self.peers.get(from).takes_directly = taken.len > 0;
        self.matched(taken.send);
        self.requests.advance(taken.send, taken.len as usize);
    }

    pub(super) fn on_ask(&mut self, from: Process, ask: Transfer, keeps_head_start: bool) {
        let (send, mut range) = (ask.send, ask.range());
        self.matched(send);
        self.peers.get(from).takes_directly = ask.address != 0;
        if keeps_head_start {
            range.start = self.requests[send].head_start as usize;
            self.requests.advance(send, range.start);
            if range.is_empty() {
                return;
            }
        }
        let region = &self.requests[send].region;
        if ask.address != 0
            && region.push(&mut *self.transport, from, ask.address, range.clone()).is_ok()
        {
            self.send_control(from, Kind::Placed, ask);
            self.requests.advance(send, range.len());
        } else {
            self.enqueue(from, Outgoing::Bytes { send, range, receive: Some(ask.receive) });
        }
    }

    pub(super) fn on_offer(&mut self, from: Process, key: u64, offer: Transfer) {
        let (send, len) = (offer.send, offer.len as usize);
        self.matched(send);
        let landing = Landing { token: offer.receive, address: offer.address, key };
        // What a truncated receive does not want has been taken already.
        assert_eq!(self.requests[send].remaining, len, "a peer offered room for a part");
        self.requests[send].region.place(&mut *self.transport, from, send, landing, len);
    }

    /// Ends a request that has not matched, with `reason` or else as cancelled.
    ///
    /// An announced send ends only once its receiver has answered: until then that process may
    /// read the buffer, and would deliver whatever the program had put there since.
    pub(crate) fn withdraw(&mut self, index: u32, reason: Option<Error>) {
        let request = &mut self.requests[index];
        let key = request.key;
        match request.phase {
            Phase::Posted => self.posted.remove(key, index),
            Phase::Queued => {}
            // A cancellation may have been refused where a failure will not be.
            Phase::Announced | Phase::Recalled if request.error.is_none() => {
                let header = envelope(
                    Kind::Recall,
                    key,
                    (&self.comms[request.comm].comm, Signature::NONE),
                    reason.is_some().into(),
                );
                (request.phase, request.error) = (Phase::Recalled, reason.map(Box::new));
                let recall = Transfer { send: index, ..Transfer::default() };
                return self.enqueue(key.process(), Outgoing::Control(header, recall));
            }
            _ => return,
        }
        request.error = reason.map(Box::new);
        self.on_withdrawn(index);
    }

    pub(super) fn on_withdrawn(&mut self, index: u32) {
        let request = &mut self.requests[index];
        request.status.cancelled = request.error.is_none();
        self.requests.complete(index);
    }
}

/// The receiver's end.
impl State {
    pub(super) fn on_announce(&mut self, envelope: Envelope, presence: Presence, it: Transfer) {
        let Transfer { send, address, offset: sample, .. } = it;
        let peer = self.peers.get(envelope.key.process());
        let is_repeat = std::mem::replace(&mut peer.sample, sample) == sample;
        peer.incoming = Incoming::Nowhere;
        let announcement = Announcement { send, address, presence, is_repeat };
        if let Some(receive) = self.posted.take(envelope.key) {
            self.bind(envelope, receive);
            self.fetch(envelope, announcement, receive, true);
        } else {
            self.hold(envelope, Body::Announced(announcement));
        }
    }

    /// Gets the data of an announced message: by a direct copy if it can, and from both ends at
    /// once if the sender is only waiting anyway. It `is_fresh` if it is the last frame read.
    pub(super) fn fetch(
        &mut self,
        envelope: Envelope,
        announcement: Announcement,
        receive: u32,
        is_fresh: bool,
    ) {
        let Announcement { send, address, presence, is_repeat } = announcement;
        let from = envelope.key.process();
        if outgrows_cache(envelope.size) {
            self.peers.get(from).is_distant = self.transport.is_distant(from);
        }
        let request = &mut self.requests[receive];
        let wanted = request.status.bytes;
        request.remaining = wanted;
        let part = |range: Range<usize>, address| Transfer {
            send,
            receive,
            offset: range.start as u64,
            len: range.len() as u64,
            address,
        };
        let presence = if self.config.crowded { Presence::Absent } else { presence };
        let local = request
            .region
            .address()
            .filter(|_| address != 0 && self.favours_direct(from, wanted, presence, is_repeat));
        let shared = local.filter(|_| presence == Presence::Idle && wanted > 1);
        let own = if shared.is_some() { wanted / 2 } else { wanted };
        if let Some(local) = shared {
            self.send_control(from, Kind::Ask, part(own..wanted, local));
        }
        let region = &mut self.requests[receive].region;
        let pulled =
            local.is_some() && region.pull(&mut *self.transport, from, address, 0..own).is_ok();
        let fetched = if pulled { own } else { 0 };
        // An empty message is taken too, since that is what completes a synchronous send.
        let taken = fetched + (envelope.size - wanted);
        if taken > 0 || envelope.size == 0 {
            self.send_control(from, Kind::Taken, part(0..taken, 0));
        }
        if fetched < own {
            let is_whole = shared.is_none() && address != 0;
            let region = &mut self.requests[receive].region;
            match is_whole.then(|| region.lend(&mut *self.transport, from, receive, own)).flatten()
            {
                Some(Landing { address, key, .. }) => {
                    let header = Header { context: key, ..Header::bare(Kind::Offer) };
                    self.enqueue(from, Outgoing::Control(header, part(0..own, address)));
                }
                None => {
                    let keeps_head_start = is_fresh && own == envelope.size;
                    if keeps_head_start {
                        self.peers.get(from).incoming = Incoming::Receive { receive, offset: 0 };
                    }
                    let header =
                        Header { number: keeps_head_start.into(), ..Header::bare(Kind::Ask) };
                    self.enqueue(from, Outgoing::Control(header, part(0..own, 0)));
                }
            }
        }
        self.requests.advance(receive, fetched);
    }

    fn favours_direct(
        &mut self,
        from: Process,
        len: usize,
        presence: Presence,
        is_repeat: bool,
    ) -> bool {
        let has_choice = presence != Presence::Absent && self.transport.favours_frames(from);
        let suits = suits_direct(len, presence, is_repeat);
        len >= self.config.direct_threshold
            // Near by, the ring beats the kernel's copy even at its best.
            && (!has_choice || suits && self.transport.is_distant(from))
            && self.transport.is_direct(from)
    }

    pub(super) fn on_recall(&mut self, key: Key, recall: Transfer, doomed: bool) {
        let is_it = |it: &Arrival| it.key() == key && it.announced_send() == Some(recall.send);
        let queued =
            self.unexpected.accepted_by(key).find(|&it| is_it(&self.arrivals[it as usize]));
        if let Some(arrival) = queued {
            self.unexpected.remove(arrival);
            self.arrivals.remove(arrival as usize);
        } else if doomed && let Some((_, claimed)) = self.arrivals.iter_mut().find(|it| is_it(it.1))
        {
            claimed.body = Body::Revoked;
        } else {
            // It has matched, and the sender will hear of that instead.
            return;
        }
        self.send_control(key.process(), Kind::Recalled, recall);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_direct_copy_is_for_cached_repeats_and_for_the_longest_of_a_busy_sender() {
        let lengths = [(128 << 10) - 1, 128 << 10, 8 << 20, (8 << 20) + 1];
        let ways = |presence, is_repeat| lengths.map(|len| suits_direct(len, presence, is_repeat));
        assert_eq!(ways(Presence::Idle, false), [false; 4]);
        assert_eq!(ways(Presence::Idle, true), [false, true, true, false]);
        assert_eq!(ways(Presence::Busy, true), [false, true, true, true]);
    }
}

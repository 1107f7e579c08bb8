//! Completions, and the packets that they bring.

use zerocopy::little_endian::U64;

use super::endpoint::{Completion, Posted, Slot};
use super::packet::{self, HEAD, Head, WINDOW};
use super::peer::{Peer, Trust};
use super::{Arrival, Errand, Ofi};
use crate::net::auth::Party;
use crate::{Event, Process};

/// The event for a packet that is known to be a frame.
#[inline]
pub(super) fn frame(packet: &[u8]) -> Event<'_> {
    let head = Head::of(packet).expect("it is a frame");
    let (from, header) = (Process(head.from.get()), head.words.map(U64::get));
    Event::Frame { from, header, payload: &packet[HEAD..] }
}

impl Ofi {
    #[inline]
    pub(super) fn post_receives(&mut self) {
        while let Some(slot) = self.spent.pop() {
            self.assign(&slot, Errand::Receive);
            match self.endpoint.receive(slot) {
                Posted::Started => {}
                Posted::Later(slot) | Posted::Done(slot) => return self.spent.push(slot),
                Posted::Failed(_, error) => self.fail(self.witness.job().me, error),
            }
        }
    }

    /// Lets the provider work, and handles what it has finished. True if there was anything.
    pub(super) fn complete(&mut self) -> bool {
        let mut completions = std::mem::take(&mut self.completions);
        if let Err(error) = self.endpoint.complete(&mut completions) {
            self.fail(self.witness.job().me, error);
        }
        let any = !completions.is_empty();
        for Completion { slot, result } in completions.drain(..) {
            let (to, token) = match self.errands[slot.index()] {
                Errand::Send(to) => (to, None),
                Errand::Write(to, token) => (to, Some(token)),
                Errand::WarmUp => {
                    self.endpoint.release(slot);
                    continue;
                }
                // One that failed was too long for a peer's, or was cut short by a death.
                Errand::Receive => {
                    let unused = self.on_packet(slot, result.unwrap_or(0));
                    self.spent.extend(unused);
                    continue;
                }
            };
            self.endpoint.release(slot);
            self.on_sent(to, token, result.err());
        }
        self.completions = completions;
        any
    }

    /// Returns the slot, unless it holds a frame that waits to be taken.
    #[inline]
    fn on_packet(&mut self, mut slot: Slot, len: usize) -> Option<Slot> {
        let packet = slot.bytes().get(..len).unwrap_or_default();
        let Some(head) = Head::of(packet) else { return Some(slot) };
        let (from, kind) = (Process(head.from.get()), head.kind.get());
        if kind == packet::GREETING {
            self.on_greeting(from, &packet[HEAD..]);
            return Some(slot);
        }
        let Some(peer) = self.peers.get_mut(&from) else { return Some(slot) };
        if peer.is_buried || !peer.trust.accepts(head.session.get()) {
            return Some(slot);
        }
        peer.note(&head);
        let is_due = kind != packet::STATUS && peer.incoming.admit(head.number.get(), packet);
        let unused = if is_due && kind == packet::FRAME {
            self.arrivals.push_back(Arrival::InSlot(slot, len));
            None
        } else {
            self.arrivals.extend(is_due.then(|| landed(peer, &head)).flatten());
            Some(slot)
        };
        while let Some(packet) = peer.incoming.due() {
            let head = Head::of(&packet).expect("it was checked");
            let is_frame = head.kind == packet::FRAME;
            self.arrivals.extend(if is_frame {
                Some(Arrival::Copied(packet))
            } else {
                landed(peer, &head)
            });
        }
        // A peer that is leaving waits until its last packet is acknowledged, whenever that comes.
        let owed = peer.incoming.count().wrapping_sub(peer.told);
        let is_overtaking = kind == packet::STATUS && peer.incoming.lacks(head.number.get());
        if head.flags.get() & packet::URGES != 0
            || owed >= if peer.is_leaving { 1 } else { WINDOW / 4 }
        {
            self.send_status(from, 0);
        }
        if is_overtaking {
            self.miss(from);
        }
        unused
    }

    #[cold]
    fn on_greeting(&mut self, from: Process, greeting: &[u8]) {
        let job = self.witness.job();
        let trust = self.peers.get(&from).map_or(&Trust::None, |peer| &peer.trust);
        let next = job.admit(Party::Rank(from.0)).and_then(|from| trust.after(job, from, greeting));
        if let Some((trust, reply)) = next {
            self.greet(from, trust, reply);
        }
    }
}

/// Takes back what a packet says has been filled.
fn landed(peer: &mut Peer, head: &Head) -> Option<Arrival> {
    let token = head.words[0].get() as u32;
    peer.lent.remove(&token).map(|_| Arrival::Other(Event::Landed(token)))
}

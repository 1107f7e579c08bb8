//! Handing packets and writes to the provider, as it has room for them.

use std::time::{Duration, Instant};

use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::endpoint::{MAX_POSTED, Posted, Slot};
use super::packet::{self, HEAD, Head};
use super::peer::{Peer, Trust};
use super::{Arrival, Errand, Ofi, OfiError};
use crate::net::auth::Message;
use crate::{Event, Header, Process};

/// Packets wait behind at most [`WRITES`] pieces of this size.
const PIECE: usize = 4 << 20;
const WRITES: usize = 4;
/// How long the provider may take to connect this process to itself.
const WARM_UP: Duration = Duration::from_secs(2);

/// What came of offering the provider the next thing that waits.
enum Offer {
    /// It will complete.
    Started,
    Done,
    Refused,
    Failed(OfiError),
}

impl Ofi {
    #[inline]
    pub(super) fn has_room(&mut self, to: Process) -> bool {
        if self.witness.job().is_lost(to) {
            return false;
        }
        if let Some(peer) = self.peers.get(&to) {
            return peer.has_room();
        }
        match Trust::begin(self.witness.job(), to) {
            Some((trust, hello)) => self.greet(to, trust, Some(hello)),
            None => self.fail(self.witness.job().me, "it cannot get random bytes"),
        }
        false
    }

    pub(super) fn acquire(&mut self) -> Option<Slot> {
        self.endpoint.acquire().map_err(|error| self.fail(self.witness.job().me, error)).ok()
    }

    /// `ofi_rxm` fills a pool of 17 MB at its first send, which should not be one of the program's.
    /// So it gets a packet of zeros for this process, which drops it. A failure costs only that.
    pub(super) fn warm_up(&mut self) {
        if !self.endpoint.provider.name.ends_with(";ofi_rxm") {
            return;
        }
        let (name, start) = (self.endpoint.name().to_vec(), Instant::now());
        let Ok(address) = self.endpoint.insert(&name) else { return };
        let len = self.endpoint.packet_size();
        while let Some(mut slot) = self.acquire() {
            slot.bytes()[..len].fill(0);
            self.assign(&slot, Errand::WarmUp);
            let posted = self.endpoint.send(slot, len, address);
            if !matches!(self.settle(posted), Offer::Refused) || start.elapsed() >= WARM_UP {
                return;
            }
            self.complete();
            std::thread::sleep(super::SHORTEST_NAP);
        }
    }

    /// Takes a step of the handshake. The first enters the peer's address.
    #[cold]
    pub(super) fn greet(&mut self, to: Process, trust: Trust, greeting: Option<Message>) {
        if !self.peers.contains_key(&to) {
            let card = self.witness.job().card(to).map(|(card, _)| card);
            let address = match card.map(|card| self.endpoint.insert(&card.endpoint)) {
                Ok(Ok(address)) => address,
                Ok(Err(error)) => return self.fail(to, error),
                Err(error) => return self.fail(to, error),
            };
            self.peers.insert(to, Box::new(Peer { address, ..Peer::default() }));
        }
        let peer = self.peers.get_mut(&to).expect("it is entered");
        (peer.trust, peer.silence) = (trust, None);
        if let Some(greeting) = greeting
            && let Some(mut slot) = self.acquire()
        {
            slot.bytes()[HEAD..][..greeting.len()].copy_from_slice(&greeting);
            self.emit(to, slot, (packet::GREETING, 0), &[0; 3], greeting.len());
        }
        if self.is_leaving {
            self.send_status(to, packet::URGES);
        }
    }

    pub(super) fn send_status(&mut self, to: Process, flags: u16) {
        if self.peers[&to].trust.session().is_some()
            && let Some(slot) = self.acquire()
        {
            self.emit(to, slot, (packet::STATUS, flags), &[0; 3], 0);
        }
    }

    /// Sends a packet of a kind and with flags, whose `len` bytes of payload are in the slot.
    #[inline]
    pub(super) fn emit(
        &mut self,
        to: Process,
        mut slot: Slot,
        (kind, flags): (u16, u16),
        words: &Header,
        len: usize,
    ) {
        let peer = self.peers.get_mut(&to).expect("it has been greeted");
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let leaving =
            flag(self.is_leaving, packet::LEAVING) | flag(peer.is_leaving, packet::SAW_LEAVING);
        peer.told = peer.incoming.count();
        let head = Head {
            session: peer.trust.session().unwrap_or(0).into(),
            from: self.witness.job().me.0.into(),
            kind: kind.into(),
            flags: (flags | leaving).into(),
            number: peer.sent.into(),
            acknowledged: peer.told.into(),
            words: words.map(U64::new),
        };
        peer.sent = peer.sent.wrapping_add(matches!(kind, packet::FRAME | packet::LANDED).into());
        slot.bytes()[..HEAD].copy_from_slice(head.as_bytes());
        peer.waiting.push_back((slot, HEAD + len));
        self.push(to);
    }

    /// Tries again with the peers for which there was no room. True if there is now.
    #[inline]
    pub(super) fn retry(&mut self) -> bool {
        !self.stalled.is_empty()
            && std::mem::take(&mut self.stalled).into_iter().filter(|&to| self.push(to)).count() > 0
    }

    /// Starts as much as possible of what waits for a peer. True if it started anything.
    pub(super) fn push(&mut self, to: Process) -> bool {
        self.needs_tick = true;
        let mut moved = false;
        while !self.witness.job().is_lost(to) {
            match self.offer_packet(to).or_else(|| self.offer_write(to)) {
                None => break,
                Some(Offer::Started) => {
                    self.posted += 1;
                    self.peers.get_mut(&to).expect("it has been greeted").posted += 1;
                }
                Some(Offer::Done) => {}
                Some(Offer::Failed(error)) => self.fail(to, error),
                Some(Offer::Refused) => {
                    self.stalled.insert(to);
                    // A thread that sleeps already does not know that it has to try again.
                    let now = Instant::now();
                    self.wake_by(now, now + super::RETRY_NAP);
                    break;
                }
            }
            moved = true;
        }
        moved
    }

    fn offer_packet(&mut self, to: Process) -> Option<Offer> {
        let peer = self.peers.get_mut(&to)?;
        let ((slot, len), address) = (peer.waiting.pop_front()?, peer.address);
        self.assign(&slot, Errand::Send(to));
        let has_room = self.posted < MAX_POSTED;
        match if has_room { self.endpoint.send(slot, len, address) } else { Posted::Later(slot) } {
            Posted::Later(slot) => {
                self.peers.get_mut(&to)?.waiting.push_front((slot, len));
                Some(Offer::Refused)
            }
            posted => Some(self.settle(posted)),
        }
    }

    /// Frees the slot, unless the provider has it.
    fn settle(&mut self, posted: Posted) -> Offer {
        let (slot, offer) = match posted {
            Posted::Started => return Offer::Started,
            Posted::Done(slot) => (slot, Offer::Done),
            Posted::Later(slot) => (slot, Offer::Refused),
            Posted::Failed(slot, error) => (slot, Offer::Failed(error)),
        };
        self.endpoint.release(slot);
        offer
    }

    fn offer_write(&mut self, to: Process) -> Option<Offer> {
        let placements = &self.peers.get(&to)?.placements;
        let index = placements.iter().position(|it| it.rest.len() > 0)?;
        if placements.iter().take(index + 1).map(|it| it.writes).sum::<usize>() >= WRITES {
            return None;
        } else if self.posted >= MAX_POSTED {
            return Some(Offer::Refused);
        }
        let (token, slot) = (placements[index].token, self.acquire()?);
        self.assign(&slot, Errand::Write(to, token));
        let peer = self.peers.get_mut(&to)?;
        let it = &mut peer.placements[index];
        // Registration can fail for lack of lockable memory, and then the slot carries the bytes.
        let is_copied = it.region.is_none() && self.endpoint.needs_local_regions();
        let most = if is_copied { self.endpoint.packet_size() } else { PIECE };
        let len = it.rest.len().min(most).min(self.endpoint.provider.max_message);
        let (source, target) =
            ((&it.rest.bytes()[..len], it.region.as_ref()), (it.landing.address, it.landing.key));
        // SAFETY: a placement is kept until its writes have ended.
        let posted = unsafe { self.endpoint.write(slot, source, peer.address, target) };
        if matches!(posted, Posted::Started) {
            it.writes += 1;
            it.rest.advance(len);
            it.landing.address += len as u64;
        }
        Some(self.settle(posted))
    }

    /// Notes the end of a send, or of a write for the placement with this token.
    pub(super) fn on_sent(&mut self, to: Process, token: Option<u32>, error: Option<i32>) {
        let peer = self.peers.get_mut(&to).expect("it has been greeted");
        peer.posted -= 1;
        self.posted -= usize::from(!peer.is_buried);
        let index = token.and_then(|token| peer.placements.iter().position(|it| it.token == token));
        if let Some(index) = index {
            peer.placements[index].writes -= 1;
        }
        if let Some(code) = error {
            let call = if token.is_some() { "fi_writemsg" } else { "fi_send" };
            return self.fail(to, self.endpoint.provider.error(call, code));
        }
        let Some(index) = index.filter(|_| !self.witness.job().is_lost(to)) else { return };
        peer.silence = None;
        if peer.placements[index].writes == 0 && peer.placements[index].rest.len() == 0 {
            let placement = peer.placements.remove(index).expect("it was found");
            self.arrivals.push_back(Arrival::Other(Event::Placed(placement.token)));
            if let Some(slot) = self.acquire() {
                self.emit(
                    to,
                    slot,
                    (packet::LANDED, 0),
                    &[placement.landing.token.into(), 0, 0],
                    0,
                );
            }
        }
        self.push(to);
    }
}

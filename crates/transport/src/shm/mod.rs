//! Shared memory between the ranks of one host.

mod access;
pub(crate) mod bell;
mod board;
mod burst;
pub(crate) mod cache;
mod direct;
mod news;
mod reply;
mod ring;
mod segment;
mod shuttle;
mod sync;
#[cfg(all(test, not(loom)))]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use access::Access;
pub(crate) use bell::RankBell;
pub use board::Board;
pub use burst::Burst;
pub use direct::admit_descendants_of;
use reply::Reply;
use ring::{Reader, Writer};
use segment::MappedRing;
pub use segment::{MAX_RANKS, Segment, create_segment};
use shuttle::{Load, Shuttles};

use crate::cpu::Tuning;
use crate::net::NetworkBell;
use crate::{Denied, Doorbell, Event, Header, MIN_FRAGMENT, Parts, Process, Transport};

/// Frames taken from one peer before the others get a turn.
const BURST: u32 = 32;

/// The copy of such a payload ends before the reader has polled its slot back.
const SHORT: usize = 8 << 10;
const LARGEST_FRAGMENT: usize = 64 << 10;
/// A ring that takes no fragment of this size is slower than a direct copy.
const ROOMY: usize = 32 << 10;

#[derive(Default)]
struct Peer {
    writer: Option<Box<Writer<MappedRing>>>,
    shuttles: Option<Box<Shuttles>>,
    access: Access,
    /// Its place in `readers`.
    reader: Option<usize>,
    known_dead: bool,
}

impl Peer {
    /// `ranks` are this process and the peer.
    #[inline]
    fn shuttles(&mut self, segment: &Segment, ranks: (Process, Process)) -> &mut Shuttles {
        #[cold]
        fn fresh(segment: &Segment, (me, peer): (Process, Process)) -> Box<Shuttles> {
            // SAFETY: only one `SharedMemory` is `me`. It keeps the result and the segment.
            Box::new(unsafe { segment.shuttles(me, peer) })
        }
        self.shuttles.get_or_insert_with(|| fresh(segment, ranks))
    }
}

/// One rank's end of the segment.
pub struct SharedMemory {
    segment: Arc<Segment>,
    me: Process,
    peers: Vec<Peer>,
    /// Only the rings that peers have opened, so an empty poll costs what is in use.
    readers: Vec<(Process, Reader<MappedRing>)>,
    /// The reader that gave the last frame, and how many it has given in a row.
    turn: usize,
    burst: u32,
    news_seen: u32,
    /// The peer of the latest small frame, until a wait has made its ring ready for more.
    latest: Option<Process>,
    reply: Reply,
    /// Dead peers whose rings may still hold frames.
    dying: Vec<Process>,
    /// Present if direct copies are allowed.
    identity: Option<Box<u64>>,
    tuning: &'static Tuning,
}

impl SharedMemory {
    /// Joins the segment as rank `me`, with direct copies if `direct`.
    ///
    /// # Safety
    /// Nothing else, in any process, joins the segment as `me`.
    pub unsafe fn new(segment: Segment, me: Process, direct: bool) -> io::Result<Self> {
        Ok(Self {
            identity: direct.then(|| segment.mailbox(me).identity.publish()).transpose()?,
            peers: segment.ranks().map(|_| Peer::default()).collect(),
            segment: Arc::new(segment),
            me,
            readers: Vec::new(),
            turn: 0,
            burst: 0,
            news_seen: 0,
            latest: None,
            reply: Reply::default(),
            dying: Vec::new(),
            tuning: Tuning::of_this_cpu(),
        })
    }

    pub(crate) fn bell(&self) -> RankBell {
        RankBell { segment: Arc::clone(&self.segment), rank: self.me }
    }

    #[inline(always)]
    fn writer(&mut self, to: Process) -> &mut Writer<MappedRing> {
        let writer = &mut self.peers[to.index()].writer;
        writer.get_or_insert_with(|| Self::open(&self.segment, self.me, to))
    }

    #[inline]
    fn shuttles(&mut self, peer: Process) -> &mut Shuttles {
        self.peers[peer.index()].shuttles(&self.segment, (self.me, peer))
    }

    /// The shuttle for a payload that does not fit its slot, if a suitable one is here.
    #[inline(always)]
    fn shuttle_for(&mut self, to: Process, len: usize) -> Option<Load> {
        (len > MIN_FRAGMENT).then(|| self.shuttles(to).pick(len))?
    }

    #[inline(never)]
    fn reserve_shuttle(&mut self, to: Process, load: Load) -> Option<&mut [u8]> {
        self.writer(to).reserve_for(load).then(|| self.shuttles(to).load(load))
    }

    #[cold]
    fn open(segment: &Arc<Segment>, me: Process, to: Process) -> Box<Writer<MappedRing>> {
        segment.opened(to)[me.index()].store(true, Ordering::Release);
        segment.announce(to);
        // SAFETY: only `me` writes this ring, and it keeps its one writer in `peers`.
        Box::new(Writer::new(unsafe { segment.ring(me, to) }))
    }

    /// [`Transport::send`], apart so that the commonest frames need not save registers for it.
    ///
    /// # Safety
    /// As for that method.
    #[inline(never)]
    unsafe fn send_any(
        &mut self,
        to: Process,
        header: &Header,
        payload: *const u8,
        len: usize,
    ) -> bool {
        // The slot's line then travels during the copy.
        if len <= SHORT {
            cache::will_write(self.writer(to).next_slot());
        }
        if let Some(load) = self.shuttle_for(to, len) {
            let Some(room) = self.reserve_shuttle(to, load) else { return false };
            // SAFETY: the caller vouches for `payload`, and `room` has its length.
            unsafe { crate::copy(payload, room.as_mut_ptr(), len) };
            let payload = room.as_ptr_range();
            self.commit(to, header);
            self.reply.comes_in(payload);
            return true;
        }
        // SAFETY: the caller's promise is the same.
        let sent = unsafe { self.writer(to).send(header, payload, len) };
        if sent {
            self.note_sent(to);
        }
        sent
    }

    #[inline(always)]
    fn note_sent(&mut self, to: Process) {
        let slot = self.writer(to).next_slot();
        self.reply.goes_to(slot);
        self.segment.mailbox(to).bell.ring();
    }

    /// Before a wait, which hides the time that it takes.
    #[inline(always)]
    fn prepare_for_more(&mut self) {
        if let Some(to) = self.latest.take() {
            self.writer(to).prepare();
        }
    }

    /// Gives back the room that the current reader owes. No other reader owes any.
    #[inline(always)]
    fn release(&mut self) {
        if let Some((from, reader)) = self.readers.get_mut(self.turn)
            && reader.release()
        {
            self.segment.mailbox(*from).bell.ring();
        }
    }

    /// Gives back room, and moves on to another reader unless the current one may stay.
    #[inline(never)]
    fn look_round(&mut self) -> Option<Event<'_>> {
        self.release();
        let is_ready = self.readers.get(self.turn).is_some_and(|(_, reader)| reader.is_ready());
        if self.burst >= BURST || !is_ready {
            if let Some(dead) = self.heed_news() {
                return Some(Event::Died(dead));
            }
            let Some(turn) = self.next_turn() else {
                self.prepare_for_more();
                self.reply.poll();
                self.burst = 0;
                return None;
            };
            (self.turn, self.burst) = (turn, 0);
        }
        self.take_frame()
    }

    /// The current reader's next frame.
    #[inline(always)]
    fn take_frame(&mut self) -> Option<Event<'_>> {
        self.burst += 1;
        let (from, reader) = &mut self.readers[self.turn];
        let (header, payload) = reader.next()?;
        let (peers, segment, ranks) = (&mut self.peers, &self.segment, (self.me, *from));
        // SAFETY: they are those of the reader's peer.
        let payload = unsafe { payload.bytes(|| peers[ranks.1.index()].shuttles(segment, ranks)) };
        if payload.len() <= MIN_FRAGMENT {
            self.reply.prepare()
        } else {
            self.reply.forget()
        }
        Some(Event::Frame { from: *from, header: *header, payload })
    }

    /// The next reader that has a frame, going round and ending with the current one.
    #[inline]
    fn next_turn(&self) -> Option<usize> {
        let mut turn = self.turn;
        for _ in 0..self.readers.len() {
            turn = if turn + 1 < self.readers.len() { turn + 1 } else { 0 };
            if self.readers[turn].1.is_ready() {
                return Some(turn);
            }
        }
        None
    }
}

impl Transport for SharedMemory {
    fn fragment(&self, to: Process, total: usize) -> usize {
        let smallest = match &self.peers[to.index()].writer {
            Some(writer) if writer.is_distant() && to != self.me => self.tuning.distant_fragment,
            _ => self.tuning.near_fragment,
        };
        // The reader is idle for the first piece, and loses as much time as 4 KiB take over each.
        // The sum is least at 64 times the root of the total. Few sizes keep the shuttles warm.
        let bits = total.next_power_of_two().ilog2();
        (64 << (bits / 2)).clamp(smallest, LARGEST_FRAGMENT).min(self.segment.shape().max_payload())
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        match self.shuttle_for(to, len) {
            Some(load) => self.reserve_shuttle(to, load),
            None => self.writer(to).reserve(len),
        }
    }

    fn commit(&mut self, to: Process, header: &Header) {
        self.writer(to).commit(header);
        self.note_sent(to);
    }

    unsafe fn send(
        &mut self,
        to: Process,
        header: &Header,
        payload: *const u8,
        len: usize,
    ) -> bool {
        match &mut self.peers[to.index()].writer {
            // SAFETY: the caller vouches for `payload`.
            Some(writer) if len <= MIN_FRAGMENT && writer.is_clear() => unsafe {
                writer.send_small(header, payload, len);
                self.latest = Some(to);
                self.reply.goes_to(writer.next_slot());
                self.segment.mailbox(to).bell.ring();
                true
            },
            // SAFETY: the caller's promise is the same.
            _ => unsafe { self.send_any(to, header, payload, len) },
        }
    }

    fn receive(&mut self) -> Option<Event<'_>> {
        let flows = |(_, reader): &(_, Reader<_>)| !reader.owes_room() && reader.is_ready();
        if self.burst < BURST && self.readers.get(self.turn).is_some_and(flows) {
            self.take_frame()
        } else {
            self.look_round()
        }
    }

    fn burst(&mut self) -> Option<Burst<'_>> {
        self.prepare_for_more();
        let (from, reader) = self.readers.get_mut(self.turn)?;
        let (given, reply, ahead) = (&mut self.burst, &mut self.reply, self.tuning.read_ahead);
        Some(Burst { from: *from, reader, given, reply, ahead, is_ahead: false })
    }

    unsafe fn receive_parts(
        &mut self,
        peer: Process,
        header_at: &dyn Fn(usize) -> Header,
        room: *mut u8,
        len: usize,
    ) -> Parts {
        let mut parts = Parts::default();
        let Some((_, reader)) = self.readers.get_mut(self.turn).filter(|it| it.0 == peer) else {
            return parts;
        };
        let shuttles = self.peers[peer.index()].shuttles(&self.segment, (self.me, peer));
        while parts.bytes < len
            && self.burst < BURST
            && !reader.owes_room()
            && let Some((payload, slot)) =
                reader.next_part(&header_at(parts.bytes), len - parts.bytes)
        {
            // SAFETY: they are those of the reader's peer.
            let payload = unsafe { payload.bytes(|| shuttles) };
            // SAFETY: the payload fits what is left of the room, for which the caller vouches.
            unsafe { cache::copy_and_poll(payload, room.add(parts.bytes), slot) };
            parts = Parts { frames: parts.frames + 1, bytes: parts.bytes + payload.len() };
            self.burst += 1;
        }
        parts
    }

    fn favour(&mut self, peer: Process) {
        // The burst goes on, so that the others still get their turns.
        if let Some(turn) = self.peers[peer.index()].reader {
            self.release();
            self.turn = turn;
        }
    }

    fn will_trade(&mut self, peer: Process) {
        let Peer { reader, writer, .. } = &self.peers[peer.index()];
        reader.inspect(|&reader| self.readers[reader].1.read_ahead(0));
        writer.as_ref().inspect(|writer| cache::will_write(writer.next_slot()));
    }

    fn is_direct(&mut self, peer: Process) -> bool {
        self.address_space(peer).is_some()
    }

    fn favours_frames(&self, _peer: Process) -> bool {
        self.segment.shape().max_payload() >= ROOMY
    }

    fn is_distant(&mut self, peer: Process) -> bool {
        !self.tuning.copies_strings && self.writer(peer).is_distant_now()
    }

    fn take_board(&mut self) -> Option<Board> {
        let bytes = Some(self.segment.board(self.me)).filter(|bytes| !bytes.is_empty())?;
        let published = &self.segment.mailbox(self.me).board;
        let is_first = published.swap(bytes.addr().get() as u64, Ordering::Release) == 0;
        is_first.then(|| Board { bytes, _segment: Arc::clone(&self.segment) })
    }

    unsafe fn read_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        if let Some(source) = self.on_board(peer, remote, len) {
            // SAFETY: the peer has lent these bytes, and the caller vouches for `local`.
            unsafe { crate::copy(source, local, len) };
            return Ok(());
        }
        // SAFETY: the caller's promise is the same.
        self.copy(peer, |space| unsafe { space.read(remote, local, len) })
    }

    unsafe fn write_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *const u8,
        len: usize,
    ) -> Result<(), Denied> {
        // SAFETY: the caller's promise is the same.
        self.copy(peer, |space| unsafe { space.write(remote, local, len) })
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        Arc::new(self.bell())
    }

    fn network_bell(&self) -> io::Result<Arc<NetworkBell>> {
        NetworkBell::new(self.bell()).map(Arc::new)
    }
}

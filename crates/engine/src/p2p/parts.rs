//! Messages of several frames. Both ends copy at once, so whatever either does between two copies
//! delays the message.

use std::ops::Range;

use muster_transport::{Parts, Transport};

use super::wire::{Header, Presence};
use crate::Process;
use crate::buffer::Region;
use crate::state::State;

/// The bytes of a send that have yet to go.
pub(super) struct Rest {
    pub to: Process,
    /// That of the first frame.
    pub header: Header,
    pub range: Range<usize>,
    /// The receive that has asked for them, unless the message is eager.
    pub receive: Option<u32>,
    pub fragment: usize,
}

impl Rest {
    /// Sends frames while there is room, and at least tries one.
    #[inline]
    pub fn send(self, transport: &mut dyn Transport, region: &mut Region) -> Parts {
        let Self { to, mut header, range, receive, fragment } = self;
        let (mut start, mut frames) = (range.start, 0);
        while frames == 0 || start < range.end {
            let end = range.end.min(start + fragment);
            if !region.send(transport, to, &header.encode(), start..end) {
                break;
            }
            (header, start, frames) = (Header::of_part(receive, end), end, frames + 1);
        }
        Parts { frames, bytes: start - range.start }
    }
}

impl State {
    /// How much of a message of `size` one frame should take.
    #[inline]
    pub(super) fn fragment(&self, to: Process, size: usize, presence: Presence) -> usize {
        // Small pieces pay only if the receiver has nothing else to copy, and runs at the same time.
        let overlaps = !self.config.crowded && presence != Presence::Busy;
        self.transport.fragment(to, if overlaps { size } else { u32::MAX as usize })
    }

    /// Whether a message of `size` from a busy peer on this host comes at once, in a single frame.
    #[inline]
    pub(crate) fn is_one_long_frame(&self, peer: Process, size: usize) -> bool {
        size <= self.config.eager_limit.min(self.fragment(peer, size, Presence::Busy))
            && self.transport.favours_frames(peer)
    }

    pub(super) fn fragment_of(&self, to: Process, send: u32) -> usize {
        let request = &self.requests[send];
        self.fragment(to, request.region.len(), request.presence)
    }

    /// [`Rest::send`] for a request. Returns how many bytes have gone, if any frame has.
    pub(super) fn emit_parts(&mut self, send: u32, rest: Rest) -> Option<usize> {
        let to = rest.to;
        let parts = rest.send(&mut *self.transport, &mut self.requests[send].region);
        self.peers.get(to).sent += parts.frames;
        (parts.frames > 0).then_some(parts.bytes)
    }

    /// Stores the parts that have come behind the frame just read, from `offset` on, and returns
    /// their length. They are those of an eager message unless the receive `has_asked`.
    #[inline]
    pub(super) fn receive_parts(
        &mut self,
        from: Process,
        receive: u32,
        offset: usize,
        has_asked: bool,
    ) -> usize {
        if self.observer.is_some() {
            return 0;
        }
        let request = &mut self.requests[receive];
        let header_at = |at| Header::of_part(has_asked.then_some(receive), offset + at).encode();
        let wanted = offset..request.status.bytes;
        let parts = request.region.receive_parts(&mut *self.transport, from, &header_at, wanted);
        self.peers.get(from).received += parts.frames;
        parts.bytes
    }
}

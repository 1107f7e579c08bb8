//! A blocking receive of a few bytes, whose whole envelope is known before it comes.
//!
//! All that can be done beforehand is, so that little stands between the frame and the reply.

use muster_transport::MIN_FRAGMENT;

use super::wire::{Header, Kind};
use super::{Key, Source, shortcut};
use crate::coll::Signature;
use crate::state::State;
use crate::{Buffer, Comm, Engine, Status};

impl State {
    #[inline(always)]
    fn receive_expected(&mut self, key: Key, signature: Signature, buffer: &Buffer) -> bool {
        let size = buffer.size();
        let is_next = !self.troubled
            && !self.has_chores()
            && self.observer.is_none()
            && self.posted.is_empty()
            && self.unexpected.is_empty();
        let Some(mut burst) =
            self.transport.burst().filter(|it| is_next && it.from == key.process())
        else {
            return false;
        };
        let (context, tag, class) = (key.context, key.tag(), key.class());
        let (origin, number) = (signature.bits(), size as u32);
        let header = Header { context, tag, origin, number, kind: Kind::Eager, class }.encode();
        let Some(payload) = burst.await_small(&header, size) else { return false };
        buffer.write(payload);
        self.peers.get(key.process()).received += 1;
        self.repay(key.process(), size);
        true
    }
}

impl Engine {
    /// Spins for a moment on the peer that gave the last frame, if that is the sender. False unless
    /// its next one has just this envelope, and fills the buffer.
    #[inline(always)]
    pub(crate) fn receive_expected(&self, key: Key, signature: Signature, buffer: &Buffer) -> bool {
        buffer.size() <= MIN_FRAGMENT
            && self.with_polls(
                #[inline(always)]
                |state, polls| polls > 1 && state.receive_expected(key, signature, buffer),
            )
    }

    /// A blocking receive of a few bytes that come at once. `None` if it has taken nothing.
    #[inline(always)]
    pub fn try_recv(&self, comm: &Comm, source: i32, tag: i32, buffer: &Buffer) -> Option<Status> {
        let (key, signature) =
            (shortcut::key(comm, source, tag)?, Signature::from_bits(source as u64));
        let (source, bytes) = (Source::Rank(source as u32), buffer.size());
        let status = Status { source, tag: Some(tag), bytes, cancelled: false };
        self.receive_expected(key, signature, buffer).then_some(status)
    }
}

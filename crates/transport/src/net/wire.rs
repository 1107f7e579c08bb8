//! What a network offers to [`super::Mixed`] and [`crate::abroad::Abroad`].

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use crate::{Event, Header, Landing, Process};

/// The circumstances of a poll.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub now: Instant,
    /// A sleeper has found [`Wire::descriptor`] readable since the last poll.
    pub woken: bool,
    /// A thread sleeps, or is about to.
    pub armed: bool,
}

/// A network between processes. It is never asked about this process itself. Methods that
/// [`crate::Transport`] has too mean the same.
pub trait Wire: Send {
    fn fragment(&self) -> usize;

    fn is_stream(&self) -> bool {
        false
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]>;

    fn commit(&mut self, to: Process, header: &Header);

    fn send(&mut self, to: Process, header: &Header, payload: &[u8]) -> bool {
        let Some(room) = self.reserve(to, payload.len()) else { return false };
        room.copy_from_slice(payload);
        self.commit(to, header);
        true
    }

    /// Whether an event is at hand, without asking the network.
    fn has_event(&mut self) -> bool;

    /// Asks the network, when no event is at hand. False if nothing changed, and then
    /// [`Self::descriptor`] becomes readable when something does, provided the bell was armed.
    fn poll(&mut self, occasion: Occasion) -> bool;

    /// The event that [`Self::has_event`] has just found.
    fn take_event(&mut self) -> Event<'_>;

    /// # Safety
    /// As for [`crate::Transport::lend`].
    unsafe fn lend(
        &mut self,
        from: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing>;

    /// # Safety
    /// As for [`crate::Transport::place`].
    unsafe fn place(&mut self, to: Process, token: u32, at: Landing, local: *const u8, len: usize);

    /// Learns of a death, perhaps again. One [`Event::Died`] follows.
    fn bury(&mut self, peer: Process);

    fn leave(&mut self);

    fn is_flushed(&mut self) -> bool;

    /// What a sleeper waits on.
    fn descriptor(&self) -> Arc<OwnedFd>;
}

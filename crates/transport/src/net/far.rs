//! A network that shares its process's polls with something faster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Network, NetworkBell, Occasion, Wire};
use crate::{Doorbell, Event};

/// Events from shared memory before the network gets a turn.
pub const BURST: u32 = 32;
/// The time between polls of the network while the traffic is in shared memory. A system call
/// takes longer than a message does there.
const GLANCE: Duration = Duration::from_micros(5);

pub struct Far<W> {
    pub wire: W,
    pub bell: Arc<NetworkBell>,
    network: Network,
    /// The latest frame, in or out, took the network.
    pub is_busy: bool,
    polled: Instant,
}

impl<W: Wire> Far<W> {
    pub fn new(wire: W, bell: Arc<NetworkBell>, network: Network) -> Self {
        bell.attach(network, wire.descriptor());
        Self { wire, bell, network, is_busy: true, polled: Instant::now() }
    }

    /// Whether a thread sleeps, or is about to.
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.bell.mailbox.get().is_armed()
    }

    #[inline]
    pub fn has_event(&mut self) -> bool {
        if self.wire.has_event() {
            return true;
        }
        let (now, woken) = (Instant::now(), self.bell.take_woken(self.network));
        let armed = self.bell.mailbox.get().is_armed();
        if !(self.is_busy || woken || armed || now - self.polled >= GLANCE) {
            return false;
        }
        self.polled = now;
        if !self.wire.poll(Occasion { now, woken, armed }) {
            return false;
        }
        // What this thread has taken from the network can no longer wake another.
        self.bell.ring();
        self.wire.has_event()
    }

    #[inline]
    pub fn take_event(&mut self) -> Option<Event<'_>> {
        self.is_busy = true;
        Some(self.wire.take_event())
    }
}

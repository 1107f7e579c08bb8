//! The [`Transport`] that each simulated engine has.

use std::sync::{Arc, Mutex};

use muster_engine::Purpose;
use muster_transport::{Denied, Doorbell, Event, Header, Landing, Process, Transport};
use rustc_hash::FxHashMap;

use super::{Cargo, Conditions, Delivery, Network, lock};

/// One process's end of the network.
pub(crate) struct Endpoint {
    network: Arc<Mutex<Network>>,
    me: Process,
    bell: Arc<dyn Doorbell>,
    /// `direct_copies` counts down.
    conditions: Conditions,
    reserved: Option<(Process, Vec<u8>)>,
    received: Vec<u8>,
    /// By sender, how much has come of a revocation that takes several frames.
    revocation_bytes: FxHashMap<Process, usize>,
}

impl Endpoint {
    pub fn new(network: &Arc<Mutex<Network>>, me: Process, bell: Arc<dyn Doorbell>) -> Self {
        let (network, conditions) = (Arc::clone(network), lock(network).conditions);
        Self {
            network,
            me,
            bell,
            conditions,
            reserved: None,
            received: Vec::new(),
            revocation_bytes: FxHashMap::default(),
        }
    }

    /// A copy that is denied may have been done in part.
    ///
    /// # Safety
    /// Unless `peer` is dead, `from` is readable and `to` is writable for `len` bytes.
    unsafe fn copy(
        &mut self,
        peer: Process,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        let is_dead = |process: Process| lock(&self.network).dead[process.index()];
        if self.conditions.direct_copies == 0 || is_dead(peer) || is_dead(self.me) {
            return Err(Denied);
        }
        self.conditions.direct_copies -= 1;
        let allowed = self.conditions.direct_copies > 0;
        // SAFETY: all simulated processes share this address space.
        unsafe { std::ptr::copy(from, to, if allowed { len } else { len / 2 }) };
        if allowed { Ok(()) } else { Err(Denied) }
    }
}

impl Transport for Endpoint {
    fn fragment(&self, _to: Process, _total: usize) -> usize {
        self.conditions.fragment
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        assert!(len <= self.conditions.fragment, "a frame of {len} bytes is too large");
        let mut network = lock(&self.network);
        let link = network.links.entry((self.me, to)).or_default();
        link.stalled = link.unread == self.conditions.capacity;
        (!link.stalled).then(|| &mut self.reserved.insert((to, vec![0; len])).1[..])
    }

    fn commit(&mut self, to: Process, header: &Header) {
        let (reserved_for, payload) = self.reserved.take().expect("no frame is reserved");
        assert_eq!(reserved_for, to);
        lock(&self.network).launch(self.me, to, Cargo::Frame(*header, payload));
    }

    fn receive(&mut self) -> Option<Event<'_>> {
        let network = &mut *lock(&self.network);
        if network.dead[self.me.index()] {
            return None;
        }
        let delivery = network.inboxes[self.me.index()].pop_front()?;
        network.taken[self.me.index()] += 1;
        network.stopped[self.me.index()] |= match &delivery {
            Delivery::Frame(from, header, part) if Purpose::of(*header) == Purpose::Revocation => {
                let taken = self.revocation_bytes.entry(*from).or_default();
                *taken = (*taken + part.len()) % Purpose::notice_bytes(*header);
                *taken == 0
            }
            other => matches!(other, Delivery::Death(_)),
        };
        Some(match delivery {
            Delivery::Death(process) => Event::Died(process),
            Delivery::Landed(token) => Event::Landed(token),
            Delivery::Placed(token) => Event::Placed(token),
            Delivery::Frame(from, header, payload) => {
                let link = network.links.entry((from, self.me)).or_default();
                link.unread -= 1;
                if std::mem::take(&mut link.stalled) {
                    network.schedule.wake(from);
                }
                self.received = payload;
                Event::Frame { from, header, payload: &self.received }
            }
        })
    }

    fn is_direct(&mut self, _peer: Process) -> bool {
        self.conditions.direct_copies > 0
    }

    fn favours_frames(&self, _peer: Process) -> bool {
        self.conditions.favours_frames[self.me.index() % 2]
    }

    fn is_distant(&mut self, peer: Process) -> bool {
        peer.index().is_multiple_of(3)
    }

    unsafe fn read_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.copy(peer, remote as *const u8, local, len) }
    }

    unsafe fn write_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *const u8,
        len: usize,
    ) -> Result<(), Denied> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.copy(peer, local, remote as *mut u8, len) }
    }

    unsafe fn lend(
        &mut self,
        _: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing> {
        self.conditions.lends.then_some(Landing {
            token,
            address: local as u64,
            key: !(len as u64),
        })
    }

    unsafe fn place(
        &mut self,
        to: Process,
        token: u32,
        landing: Landing,
        local: *const u8,
        len: usize,
    ) {
        assert_eq!(landing.key, !(len as u64), "the key or the length has changed");
        let cargo = Cargo::Bulk { from: local as usize, len, token, landing };
        lock(&self.network).launch(self.me, to, cargo);
    }

    fn host(&self, process: Process) -> u32 {
        self.conditions.host(process)
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        Arc::clone(&self.bell)
    }
}

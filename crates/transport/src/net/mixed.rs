//! Shared memory within the host, and a network beyond it.

use std::io;
use std::sync::Arc;

use super::{BURST, Far, Network, NetworkBell, Wire};
use crate::shm::SharedMemory;
use crate::{Denied, Directory, Doorbell, Event, Header, Landing, Parts, Process, Transport};

/// The transport of a job that uses a network. Peers are world ranks.
pub struct Mixed<W> {
    near: SharedMemory,
    far: Far<W>,
    routes: Routes,
    /// The world rank of each rank of the segment.
    residents: Vec<Process>,
    deaths_seen: usize,
    burst: u32,
}

struct Routes {
    directory: Arc<Directory>,
    me: Process,
    host: u32,
    shares_memory: bool,
}

impl Routes {
    /// The peer's rank in the segment, if that is the way to it.
    #[inline]
    fn near(&self, peer: Process) -> Option<Process> {
        (peer == self.me || self.shares_memory && self.directory.host(peer) == self.host)
            .then(|| Process(self.directory.local_index(peer) as u32))
    }
}

impl<W: Wire> Mixed<W> {
    /// `near` has joined the segment of the host of `me`. Unless `shares_memory`, it carries only
    /// what this process sends to itself.
    pub fn new(
        near: SharedMemory,
        wire: W,
        directory: Arc<Directory>,
        me: Process,
        shares_memory: bool,
    ) -> io::Result<Self> {
        let (host, ranks) = (directory.host(me), (0..directory.size() as u32).map(Process));
        let residents = ranks.filter(|&rank| directory.host(rank) == host).collect();
        let far = Far::new(wire, near.network_bell()?, Network::Home);
        let routes = Routes { directory, me, host, shares_memory };
        Ok(Self { near, far, routes, residents, deaths_seen: 0, burst: 0 })
    }

    #[inline]
    fn route_frame(&mut self, to: Process) -> Option<Process> {
        let near = self.routes.near(to);
        self.far.is_busy = near.is_none();
        near
    }

    #[cold]
    fn bury(&mut self, dead: Process) {
        self.deaths_seen += 1;
        match self.routes.near(dead) {
            Some(near) => self.near.bury(near),
            None => self.far.wire.bury(dead),
        }
        self.far.is_busy = true;
    }
}

impl<W: Wire> Transport for Mixed<W> {
    fn fragment(&self, to: Process, total: usize) -> usize {
        match self.routes.near(to) {
            Some(near) if to == self.routes.me && total == 0 => {
                self.near.fragment(near, 0).min(self.far.wire.fragment())
            }
            Some(near) => self.near.fragment(near, total),
            None => self.far.wire.fragment(),
        }
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        match self.route_frame(to) {
            Some(near) => self.near.reserve(near, len),
            None => self.far.wire.reserve(to, len),
        }
    }

    fn commit(&mut self, to: Process, header: &Header) {
        match self.routes.near(to) {
            Some(near) => self.near.commit(near, header),
            None => self.far.wire.commit(to, header),
        }
    }

    unsafe fn send(
        &mut self,
        to: Process,
        header: &Header,
        payload: *const u8,
        len: usize,
    ) -> bool {
        match self.route_frame(to) {
            // SAFETY: the caller's promise is the same.
            Some(near) => unsafe { self.near.send(near, header, payload, len) },
            None if len == 0 => self.far.wire.send(to, header, &[]),
            None => {
                // SAFETY: the caller vouches for these bytes.
                let payload = unsafe { std::slice::from_raw_parts(payload, len) };
                self.far.wire.send(to, header, payload)
            }
        }
    }

    fn receive(&mut self) -> Option<Event<'_>> {
        while let Some(dead) = self.routes.directory.death(self.deaths_seen) {
            self.bury(dead);
        }
        if self.burst >= BURST {
            self.burst = 0;
            if self.far.has_event() {
                return self.far.take_event();
            }
        }
        match self.near.receive() {
            Some(Event::Frame { from, header, payload }) => {
                (self.burst, self.far.is_busy) = (self.burst + 1, false);
                return Some(Event::Frame { from: self.residents[from.index()], header, payload });
            }
            Some(Event::Died(near)) => {
                let dead = self.residents[near.index()];
                if self.routes.near(dead).is_some() {
                    return Some(Event::Died(dead));
                }
                self.far.wire.bury(dead);
                // The segment may have more to tell.
                self.far.bell.ring();
            }
            _ => {}
        }
        if self.far.has_event() { self.far.take_event() } else { None }
    }

    unsafe fn receive_parts(
        &mut self,
        peer: Process,
        header_at: &dyn Fn(usize) -> Header,
        room: *mut u8,
        len: usize,
    ) -> Parts {
        let Some(near) = self.routes.near(peer) else { return Parts::default() };
        // SAFETY: the caller's promise is the same.
        unsafe { self.near.receive_parts(near, header_at, room, len) }
    }

    fn is_direct(&mut self, peer: Process) -> bool {
        self.routes.near(peer).is_some_and(|near| self.near.is_direct(near))
    }

    fn is_stream(&self, peer: Process) -> bool {
        self.routes.near(peer).is_none() && self.far.wire.is_stream()
    }

    fn favours_frames(&self, peer: Process) -> bool {
        self.routes.near(peer).is_some_and(|near| self.near.favours_frames(near))
    }

    fn is_distant(&mut self, peer: Process) -> bool {
        self.routes.near(peer).is_some_and(|near| self.near.is_distant(near))
    }

    unsafe fn read_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        let near = self.routes.near(peer).ok_or(Denied)?;
        // SAFETY: the caller's promise is the same.
        unsafe { self.near.read_direct(near, remote, local, len) }
    }

    unsafe fn write_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *const u8,
        len: usize,
    ) -> Result<(), Denied> {
        let near = self.routes.near(peer).ok_or(Denied)?;
        // SAFETY: the caller's promise is the same.
        unsafe { self.near.write_direct(near, remote, local, len) }
    }

    unsafe fn lend(
        &mut self,
        from: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing> {
        if self.routes.near(from).is_some() {
            return None;
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.far.wire.lend(from, token, local, len) }
    }

    unsafe fn place(
        &mut self,
        to: Process,
        token: u32,
        landing: Landing,
        local: *const u8,
        len: usize,
    ) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.far.wire.place(to, token, landing, local, len) };
        // It may have left at once.
        self.far.bell.ring();
    }

    fn leave(&mut self) {
        self.far.wire.leave();
    }

    fn is_flushed(&mut self) -> bool {
        self.far.wire.is_flushed()
    }

    fn host(&self, process: Process) -> u32 {
        self.routes.directory.host(process)
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        Arc::clone(&self.far.bell) as _
    }

    fn network_bell(&self) -> io::Result<Arc<NetworkBell>> {
        Ok(Arc::clone(&self.far.bell))
    }
}

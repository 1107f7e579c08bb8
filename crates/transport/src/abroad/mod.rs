//! Reaching the processes of other worlds, over TCP.
//!
//! No launcher knows them all. So two processes connect as soon as they are introduced, and stay
//! connected until one ends: the end of the connection is the news of its death. A peer that only
//! falls silent is *shut out*, and all other peers are told to do the same.

mod contacts;
mod line;
mod passport;
mod port;
mod vigil;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use contacts::Contacts;
pub use line::Line;
pub use passport::{Name, Passport, machine};
pub use port::{Address, Key, Port, PortName};
use rustc_hash::FxHashMap;
pub use vigil::Vigil;
use x25519_dalek::{PublicKey, StaticSecret};
use zerocopy::FromZeros;

use crate::net::interfaces::{Filter, PortRange};
use crate::net::{BURST, Book, Card, Far, Job, Network, NetworkBell, Wire, random};
use crate::tcp::{Listener, Tcp};
use crate::{Denied, Doorbell, Event, Header, Landing, Parts, Process, Transport};

/// The last word of a frame that shuts out the process which the first two name. No header of the
/// engine's ends so.
const SHUT_OUT: u64 = u64::MAX;

/// Takes a process that cannot be reached, and the reason. For one of this world, which may be
/// this process, it must see to it that the process or the job ends.
pub type Complaints = Arc<dyn Fn(Process, &str) + Send + Sync>;

/// What a process needs in order to go abroad.
#[derive(Clone)]
pub struct Terms {
    pub name: Name,
    /// Unless it is zero, one launcher ends all processes that have it when one of them fails.
    pub fate: u64,
    pub interfaces: Filter,
    pub ports: PortRange,
    pub failure_time: Duration,
    pub complain: Complaints,
}

/// A world's own transport, and connections to other worlds.
pub struct Abroad {
    home: Box<dyn Transport>,
    far: Far<Tcp>,
    terms: Terms,
    /// It listens beyond loopback.
    is_wide: bool,
    /// Those that have been introduced, and whose death has not been given yet.
    living: usize,
    /// Names that peers have shut out.
    rumours: Vec<Name>,
    hosts: FxHashMap<Process, u32>,
    burst: u32,
}

impl Abroad {
    /// Wraps `transport`, unless it is wrapped already. With `wide`, other machines can reach this
    /// process from now on.
    pub fn open<'a>(
        transport: &'a mut Box<dyn Transport>,
        terms: &Terms,
        wide: bool,
    ) -> io::Result<&'a mut Self> {
        if transport.abroad().is_none() {
            let (far, terms) = (Self::listen(&**transport, terms, wide)?, terms.clone());
            let (living, rumours, hosts, burst) = Default::default();
            // SAFETY: nothing between the read and the write can unwind.
            unsafe {
                let home = std::ptr::read(transport);
                let this = Self { home, far, terms, is_wide: wide, living, rumours, hosts, burst };
                std::ptr::write(transport, Box::new(this));
            }
        }
        let this = transport.abroad().expect("it has been wrapped");
        if wide && !this.is_wide {
            // Those who have the old passport keep calling at the old port.
            let (listener, card) = listener(terms, true)?;
            this.far.wire.add_listener(listener)?;
            this.contacts_mut().own.set_card(&card);
            this.is_wide = true;
        }
        Ok(this)
    }

    fn listen(home: &dyn Transport, terms: &Terms, wide: bool) -> io::Result<Far<Tcp>> {
        let (me, key) = (Process(terms.name.rank), StaticSecret::from(random::<32>()?));
        let (listener, card) = listener(terms, wide)?;
        let mut own = Passport {
            name: terms.name,
            fate: terms.fate,
            machine: machine(),
            key: PublicKey::from(&key).to_bytes(),
            host: home.host(me),
            ..Passport::new_zeroed()
        };
        own.set_card(&card);
        let book = Book::Abroad(Box::new(Contacts::new(own, key, terms.failure_time)));
        let complain = Arc::clone(&terms.complain);
        let reporter = Box::new(move |process, reason: &str| complain(process, reason));
        let tcp = Tcp::new(listener, Job::with_book(me, book, terms.failure_time, reporter))?;
        Ok(Far::new(tcp, home.network_bell()?, Network::Abroad))
    }

    #[inline]
    fn contacts(&self) -> &Contacts {
        let Book::Abroad(contacts) = &self.far.wire.job().book else { unreachable!() };
        contacts
    }

    fn contacts_mut(&mut self) -> &mut Contacts {
        let Book::Abroad(contacts) = &mut self.far.wire.job_mut().book else { unreachable!() };
        contacts
    }

    pub fn passport(&self) -> Passport {
        self.contacts().own
    }

    /// Whether a process of another world runs on this machine. The dead run nowhere else.
    pub fn is_near(&self, process: Process) -> bool {
        self.contacts().get(process).is_none_or(|it| it.machine == machine())
    }

    /// From now on frames can be sent to `process`, and its death is reported. The ranks of a
    /// world must have consecutive numbers.
    pub fn introduce(&mut self, process: Process, passport: &Passport) {
        if !self.far.wire.job().is_lost(process) && self.contacts().get(process).is_none() {
            self.contacts_mut().add(process, passport);
            self.living += 1;
            self.far.wire.connect(process);
        }
        // The partition into hosts must not depend on who is known to be dead.
        let first = process.0 - passport.name.rank - Process::FIRST_FOREIGN;
        self.hosts.insert(process, self.terms.name.size + first + passport.host);
    }

    fn bury(&mut self, process: Process) {
        self.far.wire.bury(process);
        self.contacts_mut().remove(process);
        self.far.is_busy = true;
    }

    #[cold]
    fn settle_losses(&mut self) {
        for (process, doubt) in self.contacts_mut().take_due() {
            let name = self.contacts().get(process).map(|passport| passport.name);
            self.bury(process);
            let (Some(name), Some(reason)) = (name, doubt) else { continue };
            (self.terms.complain)(process, &format!("rank {} of another job: {reason}", name.rank));
            let header = [name.world, u64::from(name.size) << 32 | u64::from(name.rank), SHUT_OUT];
            for peer in Vec::from_iter(self.contacts().all()) {
                // Without room the peer is left to find out for itself.
                self.far.wire.send(peer, &header, &[]);
            }
        }
        for name in std::mem::take(&mut self.rumours) {
            if name.world == self.terms.name.world {
                (self.terms.complain)(Process(name.rank), "a process of another job has lost it");
            } else if let Some(process) = self.contacts().named(name) {
                self.bury(process);
            }
        }
    }
}

fn listener(terms: &Terms, wide: bool) -> io::Result<(Listener, Card)> {
    let (listener, mut card) =
        (Listener::new(&terms.interfaces, terms.ports, !wide)?, Card::default());
    listener.publish(&mut card);
    Ok((listener, card))
}

impl Transport for Abroad {
    fn fragment(&self, to: Process, total: usize) -> usize {
        if to.is_foreign() { self.far.wire.fragment() } else { self.home.fragment(to, total) }
    }

    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]> {
        self.far.is_busy = to.is_foreign();
        if to.is_foreign() { self.far.wire.reserve(to, len) } else { self.home.reserve(to, len) }
    }

    fn commit(&mut self, to: Process, header: &Header) {
        if to.is_foreign() {
            self.far.wire.commit(to, header)
        } else {
            self.home.commit(to, header)
        }
    }

    unsafe fn send(
        &mut self,
        to: Process,
        header: &Header,
        payload: *const u8,
        len: usize,
    ) -> bool {
        self.far.is_busy = to.is_foreign();
        match len {
            // SAFETY: the caller's promise is the same.
            _ if !to.is_foreign() => unsafe { self.home.send(to, header, payload, len) },
            0 => self.far.wire.send(to, header, &[]),
            _ => {
                // SAFETY: the caller vouches for these bytes.
                let payload = unsafe { std::slice::from_raw_parts(payload, len) };
                self.far.wire.send(to, header, payload)
            }
        }
    }

    fn receive(&mut self) -> Option<Event<'_>> {
        // A sleeper must find the network quiet, even with nobody there but strangers.
        if self.living == 0 && !self.far.is_awaited() {
            return self.home.receive();
        }
        if self.contacts().has_missing() || !self.rumours.is_empty() {
            self.settle_losses();
        }
        let Self { home, far, living, rumours, burst, .. } = self;
        let is_due = *burst >= BURST && {
            *burst = 0;
            far.has_event()
        };
        if !is_due && let Some(event) = home.receive() {
            (*burst, far.is_busy) = (*burst + 1, false);
            return Some(event);
        }
        if !far.has_event() {
            return None;
        }
        far.is_busy = true;
        match far.wire.take_event() {
            Event::Frame { header: [world, place, SHUT_OUT], .. } => {
                rumours.push(Name { world, rank: place as u32, size: (place >> 32) as u32 });
                // There is more to do, though nothing to give now.
                far.bell.ring();
                None
            }
            event => {
                *living -= usize::from(matches!(event, Event::Died(_)));
                Some(event)
            }
        }
    }

    unsafe fn receive_parts(
        &mut self,
        peer: Process,
        header_at: &dyn Fn(usize) -> Header,
        room: *mut u8,
        len: usize,
    ) -> Parts {
        if peer.is_foreign() {
            return Parts::default();
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.home.receive_parts(peer, header_at, room, len) }
    }

    fn is_direct(&mut self, peer: Process) -> bool {
        !peer.is_foreign() && self.home.is_direct(peer)
    }

    fn is_stream(&self, peer: Process) -> bool {
        peer.is_foreign() || self.home.is_stream(peer)
    }

    fn favours_frames(&self, peer: Process) -> bool {
        !peer.is_foreign() && self.home.favours_frames(peer)
    }

    fn is_distant(&mut self, peer: Process) -> bool {
        !peer.is_foreign() && self.home.is_distant(peer)
    }

    unsafe fn read_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        if peer.is_foreign() {
            return Err(Denied);
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.home.read_direct(peer, remote, local, len) }
    }

    unsafe fn write_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *const u8,
        len: usize,
    ) -> Result<(), Denied> {
        if peer.is_foreign() {
            return Err(Denied);
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.home.write_direct(peer, remote, local, len) }
    }

    unsafe fn lend(
        &mut self,
        from: Process,
        token: u32,
        local: *mut u8,
        len: usize,
    ) -> Option<Landing> {
        // SAFETY: the caller's promise is the same.
        unsafe {
            match from.is_foreign() {
                true => self.far.wire.lend(from, token, local, len),
                false => self.home.lend(from, token, local, len),
            }
        }
    }

    unsafe fn place(&mut self, to: Process, token: u32, at: Landing, local: *const u8, len: usize) {
        if !to.is_foreign() {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.home.place(to, token, at, local, len) };
        }
        // SAFETY: as above.
        unsafe { self.far.wire.place(to, token, at, local, len) };
        // It may have left at once.
        self.far.bell.ring();
    }

    fn leave(&mut self) {
        self.home.leave();
        self.far.wire.leave();
    }

    fn is_flushed(&mut self) -> bool {
        self.home.is_flushed() && self.far.wire.is_flushed()
    }

    fn host(&self, process: Process) -> u32 {
        if process.is_foreign() { self.hosts[&process] } else { self.home.host(process) }
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        Arc::clone(&self.far.bell) as _
    }

    fn network_bell(&self) -> io::Result<Arc<NetworkBell>> {
        Ok(Arc::clone(&self.far.bell))
    }

    fn abroad(&mut self) -> Option<&mut Abroad> {
        Some(self)
    }
}

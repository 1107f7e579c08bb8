//! The ports of `MPI_Open_port`: a TCP listener, and a key that only the port's name holds.
//!
//! A caller proves the key, is told when it is taken, and confirms. Until it has confirmed it may
//! give up, and no accept is spent on it.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::SocketFlags;
use sha2::{Digest, Sha256};

use super::{Line, Terms, Vigil, machine};
use crate::net::auth::{AuthError, Handshake, MESSAGE_LEN, Party, Secret, Step};
use crate::net::{Card, Uninherited, above_stdio, interfaces, patience, random};
use crate::tcp::{Place, socket};

/// The most callers that a port holds. The oldest that has shown nothing makes way for a new one.
const MAX_CALLERS: usize = 32;
/// How long each of a port's addresses gets to take a connection, and how long a caller that has
/// sent a hello is sure to keep its place.
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A caller that has had to make way calls again, this often.
const CALLS: u32 = 20;
/// The shortest `MPI_MAX_PORT_NAME` of any ABI, less its terminator.
const MAX_NAME: usize = 255;
const TAKEN: [u8; 1] = [1];
const CALLER: Party = Party::Foreign(u64::MAX - 1);
const OWNER: Party = Party::Foreign(u64::MAX);

#[derive(Clone, Copy)]
pub struct Key(pub u128);

impl Key {
    pub fn random() -> io::Result<Self> {
        random().map(u128::from_le_bytes).map(Self)
    }

    fn secret(self) -> Secret {
        Sha256::digest(self.0.to_le_bytes()).into()
    }
}

/// Where a port is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    machine: u64,
    port: u16,
    ips: Vec<IpAddr>,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let [machine, port, ips] = text.split('/').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            machine: u64::from_str_radix(machine, 16).ok()?,
            port: port.parse().ok()?,
            ips: ips.split(',').map(|ip| ip.parse().ok()).collect::<Option<_>>()?,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ips = Vec::from_iter(self.ips.iter().map(IpAddr::to_string));
        write!(f, "{:x}/{}/{}", self.machine, self.port, ips.join(","))
    }
}

/// All that a caller needs. It is one word to a shell.
#[derive(Clone)]
pub struct PortName {
    pub key: Key,
    pub address: Address,
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "muster/{:032x}/{}", self.key.0, self.address)
    }
}

impl PortName {
    /// Space around it, as from a line of a file, does not count.
    pub fn parse(text: &str) -> Option<Self> {
        let (key, address) = text.trim().strip_prefix("muster/")?.split_once('/')?;
        let key = Key(u128::from_str_radix(key, 16).ok()?);
        Some(Self { key, address: Address::parse(address)? })
    }

    /// Returns once the port's owner has accepted. Only `vigil` limits how long that may take.
    pub fn call(&self, terms: &Terms, vigil: &mut Vigil) -> io::Result<Line> {
        let Address { machine: theirs, port, ips } = &self.address;
        let card = Card { port: *port, addresses: ips.clone(), ..Card::default() };
        let routes = Place::new(&terms.interfaces, false)?.routes(&card, *theirs == machine());
        let mut failures = Vec::new();
        for address in routes {
            for left in (0..CALLS).rev() {
                let error = match self.call_at(address, terms, vigil) {
                    Ok(line) => return Ok(line),
                    Err(error) => error,
                };
                // The failure may be that of the vigil.
                vigil.wait(&[])?;
                if left == 0 || !socket::is_hang_up(&error) {
                    failures.push(format!("{address}: {error}"));
                    break;
                }
            }
        }
        Err(io::Error::other(match failures.is_empty() {
            true => format!("its addresses {ips:?} lead only to this host; see MUSTER_INTERFACES"),
            false => format!("it is closed or cannot be reached ({})", failures.join("; ")),
        }))
    }

    fn call_at(&self, address: SocketAddr, terms: &Terms, vigil: &mut Vigil) -> io::Result<Line> {
        let (line, start) = (Line(interfaces::socket(address.ip())?), Instant::now());
        socket::configure(&line, patience(terms.failure_time))?;
        match rustix::net::connect(&line, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(error) => return Err(error.into()),
        }
        let (mut handshake, hello) = Handshake::call(&self.key.secret(), CALLER, OWNER)?;
        // A write blocks until the connection is made, and has its error if it is not.
        let sent = loop {
            match socket::write(&line, &hello, &[])? {
                0 if start.elapsed() >= CONNECT_TIME => return Err(Errno::TIMEDOUT.into()),
                0 => vigil.wait(&[PollFd::new(&line, PollFlags::OUT)])?,
                sent => break sent,
            }
        };
        let mut challenge = [0; MESSAGE_LEN];
        line.trade(&hello[sent..], &mut challenge, vigil)?;
        let Step::Done { reply: Some(proof), .. } =
            handshake.receive(&challenge).map_err(io::Error::other)?
        else {
            unreachable!("a whole challenge ends a caller's handshake");
        };
        line.trade(&proof, &mut [0], vigil)?;
        line.trade(&TAKEN, &mut [], vigil).map(|()| line)
    }
}

struct Caller {
    _mark: Option<Uninherited>,
    line: Line,
    /// Until it is proven.
    handshake: Option<Handshake>,
    since: Instant,
}

/// Callers wait in the kernel's queue while nobody accepts.
pub struct Port {
    pub name: PortName,
    _mark: Option<Uninherited>,
    listener: OwnedFd,
    patience: Option<Duration>,
    /// Oldest first.
    callers: VecDeque<Caller>,
}

impl Port {
    /// Without `wide` it listens on loopback alone.
    pub fn open(terms: &Terms, key: Key, wide: bool) -> io::Result<Self> {
        let (listener, card) = super::listener(terms, wide)?;
        let address = Address { machine: machine(), port: card.port, ips: card.addresses };
        let mut name = PortName { key, address };
        while name.to_string().len() > MAX_NAME {
            name.address.ips.pop();
        }
        let (listener, callers) = (OwnedFd::from(listener.socket), VecDeque::new());
        let _mark = Uninherited::mark(listener.as_fd());
        Ok(Self { name, _mark, listener, patience: patience(terms.failure_time), callers })
    }

    /// Waits once, and gives a caller if one has confirmed.
    pub fn try_accept(&mut self, vigil: &mut Vigil) -> io::Result<Option<Line>> {
        if !self.callers.iter().any(|caller| caller.handshake.is_none()) {
            let has_room = self.callers.len() < MAX_CALLERS || self.least_promising().is_some();
            let callers = self.callers.iter().map(|caller| &caller.line.0);
            let files = callers.chain(has_room.then_some(&self.listener));
            vigil.wait(&Vec::from_iter(files.map(|it| PollFd::new(it, PollFlags::IN))))?;
            if has_room {
                self.admit()?;
            }
            self.callers.retain_mut(|caller| caller.hear().is_ok());
        }
        let proven = self.callers.iter().position(|caller| caller.handshake.is_none());
        let Some(Caller { _mark: mark, line, .. }) = proven.and_then(|it| self.callers.remove(it))
        else {
            return Ok(None);
        };
        drop(mark);
        // If the vigil is what failed, it will fail again.
        Ok(line.trade(&TAKEN, &mut [0], vigil).ok().map(|()| line))
    }

    /// A hello can be replayed, so even that earns a place only for a while.
    fn least_promising(&self) -> Option<usize> {
        self.callers.iter().position(|Caller { handshake, since, .. }| {
            handshake.as_ref().is_some_and(|it| it.claimant().is_none())
                || since.elapsed() >= CONNECT_TIME
        })
    }

    /// One at a time, so that a flood cannot push out a caller that has not been heard.
    fn admit(&mut self) -> io::Result<()> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let line = match rustix::net::accept_with(&self.listener, flags) {
            Ok(socket) => Line(above_stdio(socket)?),
            Err(error @ (Errno::MFILE | Errno::NFILE)) => {
                return self.callers.pop_front().map(drop).ok_or(error.into());
            }
            // Any other error belongs to the connection, which is gone.
            Err(_) => return Ok(()),
        };
        if self.callers.len() >= MAX_CALLERS {
            self.least_promising().map(|index| self.callers.remove(index));
        }
        if socket::configure(&line, self.patience).is_ok() {
            let handshake = Some(Handshake::answer(&self.name.key.secret(), OWNER)?);
            let _mark = Uninherited::mark(line.as_fd());
            self.callers.push_back(Caller { _mark, line, handshake, since: Instant::now() });
        }
        Ok(())
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has a copy.
        _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}

impl Caller {
    fn hear(&mut self) -> io::Result<()> {
        let Some(handshake) = &mut self.handshake else { return Ok(()) };
        let mut bytes = [0; MESSAGE_LEN];
        let len = socket::read(&self.line, &mut bytes[..handshake.wanted()])?;
        match handshake.receive(&bytes[..len]) {
            Ok(Step::More) => {}
            Ok(Step::Reply(challenge)) => socket::write_whole(&self.line, &challenge)?,
            Ok(Step::Done { .. }) => self.handshake = None,
            Err(error) => {
                if error != AuthError::Stranger {
                    socket::turn_away(&self.line);
                }
                return Err(io::Error::other(error));
            }
        }
        Ok(())
    }
}

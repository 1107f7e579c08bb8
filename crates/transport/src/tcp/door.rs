//! The listeners, and the callers that have not proven themselves yet.

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::SocketFlags;

use super::{Token, socket};
use crate::Process;
use crate::net::auth::{AuthError, Handshake, MESSAGE_LEN, Party, Step};
use crate::net::poller::{Poller, Watched};
use crate::net::{Card, Job, above_stdio};

/// The byte that follows a handshake: whether the connection is taken.
pub const WELCOME: u8 = 1;
pub const DECLINED: u8 = 0;

/// The most callers without a valid hello. The oldest makes way for a new one.
pub const MAX_STRANGERS: usize = 32;
/// How long a caller may take over its hello. A rank that was too slow calls again.
const HELLO_TIME: Duration = Duration::from_secs(5);
/// Ticks for which accepting may fail before that is reported.
const FAILED_TICKS: u32 = 10;

struct Caller {
    socket: Watched,
    handshake: Handshake,
    since: Instant,
}

pub struct Door {
    listeners: Vec<Watched>,
    /// Oldest first.
    callers: BTreeMap<u32, Caller>,
    next: u32,
    failures: u32,
}

impl Door {
    pub fn new(listener: TcpListener, poller: &Poller) -> io::Result<Self> {
        let mut door =
            Self { listeners: Vec::new(), callers: BTreeMap::new(), next: 0, failures: 0 };
        door.add(listener, poller).map(|()| door)
    }

    pub fn add(&mut self, listener: TcpListener, poller: &Poller) -> io::Result<()> {
        self.listeners.push(poller.watch(listener.into(), Token::Door.encode(), EventFlags::IN)?);
        Ok(())
    }

    fn listen_for(&self, flags: EventFlags) {
        self.listeners.iter().for_each(|listener| listener.rewatch_for(flags));
    }

    /// Accepts one connection, and returns its number. An error is one that has lasted.
    pub fn accept(&mut self, job: &Job, poller: &Poller) -> io::Result<Option<u32>> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let mut calls = self.listeners.iter().map(|it| rustix::net::accept_with(it, flags));
        let call = calls.find(|call| !matches!(call, Err(Errno::AGAIN)));
        let socket = match call.unwrap_or(Err(Errno::AGAIN)) {
            Ok(socket) => socket,
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)) => {
                if self.shed(None, 0) {
                    return Ok(None);
                }
                // The listener stays readable, so it rests until the next tick.
                self.listen_for(EventFlags::empty());
                self.failures += 1;
                return if self.failures < FAILED_TICKS { Ok(None) } else { Err(error.into()) };
            }
            // Any other error belongs to the connection, which is gone.
            Err(_) => return Ok(None),
        };
        self.shed(None, MAX_STRANGERS - 1);
        let number = self.next;
        (self.next, self.failures) = (number.wrapping_add(1), 0);
        let admit = || -> io::Result<Caller> {
            socket::configure(&socket, job.patience)?;
            let token = Token::Caller(number).encode();
            let socket = poller.watch(above_stdio(socket)?, token, EventFlags::IN)?;
            Ok(Caller { socket, handshake: job.answer()?, since: Instant::now() })
        };
        self.callers.extend(admit().ok().map(|caller| (number, caller)));
        Ok(Some(number))
    }

    /// Drops the oldest of those that claim to be `claimant`, if there are more than `limit`.
    fn shed(&mut self, claimant: Option<Party>, limit: usize) -> bool {
        let mut alike = self.callers.iter().filter(|(_, it)| it.handshake.claimant() == claimant);
        let oldest = alike.next().map(|(number, _)| *number).filter(|_| alike.count() >= limit);
        oldest.and_then(|number| self.callers.remove(&number)).is_some()
    }

    /// Listens to a caller, and returns it once it is proven.
    pub fn hear(&mut self, number: u32, job: &Job) -> Option<(Process, Watched)> {
        let mut caller = self.callers.remove(&number)?;
        let mut bytes = [0; MESSAGE_LEN];
        let len = socket::read(&caller.socket, &mut bytes[..caller.handshake.wanted()]).ok()?;
        match caller.handshake.receive_from_any(&bytes[..len], |party| job.secret_with(party)) {
            Ok(Step::More) => {}
            Ok(Step::Reply(challenge)) => {
                // A hello can be replayed, and a rank may try all addresses at once.
                self.shed(caller.handshake.claimant(), Card::MAX_ADDRESSES - 1);
                socket::write_whole(&caller.socket, &challenge).ok()?;
            }
            Ok(Step::Done { peer, .. }) => return Some((job.admit(peer)?, caller.socket)),
            Err(AuthError::Stranger | AuthError::Unknown) => return None,
            Err(AuthError::Version(_) | AuthError::Unproven) => {
                socket::turn_away(&caller.socket);
                return None;
            }
        }
        self.callers.insert(number, caller);
        None
    }

    /// True if it needs another.
    pub fn tick(&mut self, now: Instant) -> bool {
        if self.failures > 0 {
            self.listen_for(EventFlags::IN);
        }
        let is_stranger = |caller: &Caller| caller.handshake.claimant().is_none();
        self.callers.retain(|_, caller| !is_stranger(caller) || now - caller.since < HELLO_TIME);
        self.callers.values().any(is_stranger)
    }
}

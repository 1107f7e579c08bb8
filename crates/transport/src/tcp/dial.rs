//! Calling a peer, at one of its addresses after another.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;

use super::door::WELCOME;
use super::{Token, socket};
use crate::Process;
use crate::net::auth::{Handshake, MESSAGE_LEN, Message, Step};
use crate::net::poller::{Poller, Watched};
use crate::net::{Job, Loss, interfaces};

/// The longest that an address which does not connect keeps the next one waiting.
const HEAD_START: Duration = Duration::from_secs(1);
/// The same for one that connects and says nothing: a busy peer, or some other service.
const QUIET_START: Duration = Duration::from_secs(5);
/// A peer that is besieged hangs up on slow callers. Each address gets this many calls.
const CALLS: u32 = 20;

enum Stage {
    /// To be called at the next tick.
    Paused,
    Connecting(Watched, Handshake, Message),
    Greeting(Watched, Handshake),
    /// The peer is proven, and will say whether it takes this connection.
    Proven(Watched),
    Failed(io::Error),
}

struct Attempt {
    address: SocketAddr,
    stage: Stage,
    since: Instant,
    calls: u32,
}

pub enum Outcome {
    Pending,
    Open(Watched),
    /// With what was tried, in words.
    Failed(Loss),
    OutOfDescriptors(io::Error),
}

pub struct Dial {
    peer: Process,
    /// Best first. The first `attempts.len()` have been begun.
    addresses: Vec<SocketAddr>,
    attempts: Vec<Attempt>,
}

impl Dial {
    pub fn new(peer: Process, addresses: Vec<SocketAddr>) -> Self {
        Self { peer, addresses, attempts: Vec::new() }
    }

    /// Whether the peer may have taken one of these connections already.
    pub fn is_proven(&self) -> bool {
        self.attempts.iter().any(|attempt| matches!(attempt.stage, Stage::Proven(_)))
    }

    /// Does what can be done now. Calls are repeated only on a `tick`.
    pub fn advance(&mut self, job: &Job, poller: &Poller, tick: bool) -> Outcome {
        let mut index = 0;
        while index < self.attempts.len() || self.begin_next(job) {
            // Only one connection may be proven, or the peer could take the other.
            let is_held = self.is_proven();
            let attempt = &mut self.attempts[index];
            index += 1;
            let stage = match std::mem::replace(&mut attempt.stage, Stage::Paused) {
                Stage::Paused if !is_held && (tick || attempt.calls == 0) => {
                    attempt.call(self.peer, job, poller)
                }
                Stage::Proven(socket) => {
                    let mut verdict = [0];
                    match socket::read(&socket, &mut verdict) {
                        Ok(0) => attempt.check_host(&socket, job).map(|()| Stage::Proven(socket)),
                        Ok(_) if verdict == [WELCOME] => return Outcome::Open(socket),
                        // The peer's own call is about to arrive.
                        Ok(_) => Ok(Stage::Paused),
                        Err(error) => Err(error),
                    }
                }
                Stage::Connecting(..) | Stage::Greeting(..) if is_held => Ok(Stage::Paused),
                stage => attempt.greet(stage, job),
            };
            attempt.stage = match stage {
                Ok(stage) => stage,
                Err(error) if socket::is_exhaustion(&error) => {
                    return Outcome::OutOfDescriptors(error);
                }
                // A process of another world hangs up until it has been introduced to this one.
                Err(error)
                    if socket::is_hang_up(&error) && (attempt.calls < CALLS || job.is_abroad()) =>
                {
                    Stage::Paused
                }
                Err(error) => Stage::Failed(error),
            };
        }
        let failures = self.attempts.iter().map(|attempt| match &attempt.stage {
            Stage::Failed(error) => Some(format!("{}: {error}", attempt.address)),
            _ => None,
        });
        match failures.collect::<Option<Vec<_>>>() {
            Some(failures) => {
                let reason = format!("no TCP connection could be made ({})", failures.join("; "));
                let is_refused = |attempt: &Attempt| matches!(&attempt.stage, Stage::Failed(it) if it.kind() == ErrorKind::ConnectionRefused);
                // From another host, a refusal may be a firewall's.
                let is_near = job.card(self.peer).is_ok_and(|(_, is_near)| is_near);
                let is_gone = is_near && self.attempts.iter().all(is_refused);
                Outcome::Failed(if is_gone {
                    Loss::Gone(reason)
                } else {
                    Loss::Unreachable(reason)
                })
            }
            None => Outcome::Pending,
        }
    }

    /// Adds an attempt at the next address, if the earlier ones have had their chance.
    fn begin_next(&mut self, job: &Job) -> bool {
        let Some(&address) = self.addresses.get(self.attempts.len()) else { return false };
        let patience = job.patience.unwrap_or(Duration::MAX);
        let head_start = HEAD_START.min(patience / (4 * self.addresses.len() as u32));
        let is_due = self.attempts.iter().all(|attempt| match attempt.stage {
            Stage::Failed(_) => true,
            Stage::Paused => attempt.calls > 2,
            Stage::Connecting(..) => attempt.since.elapsed() >= head_start,
            Stage::Greeting(..) => attempt.since.elapsed() >= QUIET_START.min(patience / 2),
            Stage::Proven(_) => false,
        });
        if is_due {
            let (stage, since) = (Stage::Paused, Instant::now());
            self.attempts.push(Attempt { address, stage, since, calls: 0 });
        }
        is_due
    }
}

impl Attempt {
    fn call(&mut self, peer: Process, job: &Job, poller: &Poller) -> io::Result<Stage> {
        (self.since, self.calls) = (Instant::now(), self.calls + 1);
        let socket = interfaces::socket(self.address.ip())?;
        socket::configure(&socket, job.patience)?;
        match rustix::net::connect(&socket, &self.address) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(error) => return Err(error.into()),
        }
        let socket = poller.watch(socket, Token::Dial(peer).encode(), EventFlags::OUT)?;
        let (handshake, hello) = job.call(peer)?;
        self.greet(Stage::Connecting(socket, handshake, hello), job)
    }

    /// Takes one step of the handshake.
    fn greet(&self, stage: Stage, job: &Job) -> io::Result<Stage> {
        match stage {
            // A write blocks until the connection is made, and has its error if it is not.
            Stage::Connecting(socket, handshake, hello) => {
                match socket::write(&socket, &hello, &[])? {
                    0 => {
                        check(job, self.since.elapsed())?;
                        Ok(Stage::Connecting(socket, handshake, hello))
                    }
                    sent => {
                        socket.rewatch_for(EventFlags::IN);
                        if sent < hello.len() {
                            socket::write_whole(&socket, &hello[sent..])?;
                        }
                        Ok(Stage::Greeting(socket, handshake))
                    }
                }
            }
            Stage::Greeting(socket, mut handshake) => {
                let mut bytes = [0; MESSAGE_LEN];
                let len = socket::read(&socket, &mut bytes[..handshake.wanted()])?;
                match handshake.receive(&bytes[..len]).map_err(io::Error::other)? {
                    Step::Done { reply: Some(proof), .. } => {
                        socket::write_whole(&socket, &proof)?;
                        Ok(Stage::Proven(socket))
                    }
                    _ => {
                        self.check_host(&socket, job)?;
                        Ok(Stage::Greeting(socket, handshake))
                    }
                }
            }
            other => Ok(other),
        }
    }

    /// Keepalives do not run while a message of the handshake is in flight.
    fn check_host(&self, socket: &Watched, job: &Job) -> io::Result<()> {
        check(job, socket::silence(socket).unwrap_or_default().min(self.since.elapsed()))
    }
}

fn check(job: &Job, silence: Duration) -> io::Result<()> {
    match job.patience {
        Some(patience) if silence >= patience => {
            Err(io::Error::other(format!("no answer in {patience:?}")))
        }
        _ => Ok(()),
    }
}

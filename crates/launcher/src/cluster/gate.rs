//! The head's port. Only a connection that proves the job's secret gets past it.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;

use muster_bootstrap::Settings;
use muster_transport::net::auth::{AuthError, Handshake, MESSAGE_LEN, PREAMBLE, Secret, Step};
use muster_transport::net::interfaces;

use crate::events::{Event, Watch, readable};
use crate::protocol::{HEAD, Purpose};

/// The most connections that have shown nothing yet. The oldest makes room for a new one.
pub const MAX_STRANGERS: usize = 128;

pub struct Gate {
    listener: TcpListener,
    pub addresses: Vec<SocketAddr>,
    secret: Secret,
    callers: VecDeque<(TcpStream, Handshake)>,
    max_callers: usize,
}

impl Gate {
    pub fn open(settings: &Settings, secret: Secret, hosts: usize) -> io::Result<Self> {
        let mut own = interfaces::addresses(&settings.interfaces)?;
        if own.iter().any(|address| !address.ip.is_loopback()) {
            own.retain(|address| !address.ip.is_loopback());
        }
        let listener = interfaces::listen(&own, settings.ports)?;
        let port = listener.local_addr()?.port();
        let addresses = own.iter().map(|address| SocketAddr::new(address.ip, port)).collect();
        let max_callers = MAX_STRANGERS + 2 * hosts;
        Ok(Self { listener, addresses, secret, callers: VecDeque::new(), max_callers })
    }

    pub fn watch(&self) -> impl Iterator<Item = Watch<'_>> {
        let callers = self.callers.iter().map(|(stream, _)| stream.as_fd());
        callers.chain([self.listener.as_fd()]).map(|fd| readable(Event::Callers, fd))
    }

    /// The connections that have now been proven, each with its purpose and its host.
    pub fn serve(&mut self) -> io::Result<Vec<(Purpose, usize, TcpStream)>> {
        // Few at a time, so that a flood can neither hold us here nor push out one not yet read.
        for _ in 0..MAX_STRANGERS / 4 {
            match self.listener.accept() {
                Ok((stream, _)) => self.add(stream)?,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    return Err(error);
                }
                // Any other failure is that of one connection.
                Err(_) => break,
            }
        }
        let mut proven = Vec::new();
        for (mut stream, mut handshake) in std::mem::take(&mut self.callers) {
            match advance(&mut stream, &mut handshake) {
                Ok(Step::Done { peer, .. }) => {
                    proven.extend(Purpose::of(peer).map(|(purpose, host)| (purpose, host, stream)))
                }
                Ok(_) => self.callers.push_back((stream, handshake)),
                Err(_) => {}
            }
        }
        Ok(proven)
    }

    fn add(&mut self, stream: TcpStream) -> io::Result<()> {
        if self.callers.len() >= self.max_callers {
            let unknown = self.callers.iter().position(|(_, it)| it.claimant().is_none());
            self.callers.remove(unknown.unwrap_or(0));
        }
        if stream.set_nonblocking(true).and(stream.set_nodelay(true)).is_ok() {
            self.callers.push_back((stream, Handshake::answer(&self.secret, HEAD)?));
        }
        Ok(())
    }
}

/// Our answers are the first bytes on the socket, so there is room for them.
fn advance(stream: &mut TcpStream, handshake: &mut Handshake) -> io::Result<Step> {
    let mut bytes = [0; MESSAGE_LEN];
    let count = match stream.read(&mut bytes[..handshake.wanted()]) {
        Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Step::More),
        result => result?,
    };
    let step = handshake.receive(&bytes[..count]);
    match &step {
        Ok(Step::Reply(challenge)) => stream.write_all(challenge)?,
        Err(AuthError::Version(_)) => stream.write_all(&PREAMBLE)?,
        _ => {}
    }
    step.map_err(io::Error::other)
}

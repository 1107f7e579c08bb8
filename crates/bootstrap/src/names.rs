//! Published names, with no server of their own.
//!
//! Our `mpiexec` keeps those of its job and of the jobs spawned from it, on whatever host. Besides,
//! the publisher answers at an abstract socket, where the same user's other jobs on its host ask.
//! A port's name holds its key, so both ends check that the other is that user.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use muster_transport::net::Uninherited;
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{Shutdown, SocketFlags, accept_with, shutdown};
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

use crate::Membership;
use crate::wire::{self, Channel, Message, Reply, Request, first_word, is_own_user};

/// How long a publisher may take to answer. It may be stopped.
const PATIENCE: Duration = Duration::from_secs(10);

/// A service is named by its digest, so that a name of any length fits a packet.
#[derive(Debug, PartialEq, Eq)]
pub enum NameCall {
    Publish(String, Vec<u8>),
    Unpublish(String, Vec<u8>),
    Lookup(String),
}

impl Message for NameCall {
    fn encode(&self) -> String {
        match self {
            Self::Publish(service, port) => format!("publish {service} {}", hex::encode(port)),
            Self::Unpublish(service, port) => format!("unpublish {service} {}", hex::encode(port)),
            Self::Lookup(service) => format!("lookup {service}"),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let (verb, rest) = first_word(text);
        let (service, port) = first_word(rest);
        let (service, port) = (service.to_owned(), hex::decode(port).ok()?);
        match verb {
            "publish" => Some(Self::Publish(service, port)),
            "unpublish" => Some(Self::Unpublish(service, port)),
            "lookup" => Some(Self::Lookup(service)),
            _ => None,
        }
    }
}

impl NameCall {
    /// The port that a daemon answers with, which is empty for none.
    pub fn ask(self, daemon: &Channel) -> io::Result<Vec<u8>> {
        let (ours, theirs) = Channel::pair()?;
        daemon.send(&Request::Name(self), &[theirs.0.as_fd()])?;
        drop(theirs);
        read_port(&ours)
    }
}

fn read_port(channel: &Channel) -> io::Result<Vec<u8>> {
    match channel.receive()?.0 {
        Reply::Port(port) => Ok(port),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn digest(service: &[u8]) -> String {
    hex::encode(Sha256::digest(service))
}

fn socket_name(service: &[u8]) -> String {
    format!("muster-name.{}.{}", geteuid().as_raw(), digest(service))
}

/// Answers for one name on this host until it is dropped.
struct Kiosk {
    _mark: Option<Uninherited>,
    listener: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Kiosk {
    fn open(service: &[u8], port: &[u8]) -> io::Result<Self> {
        let listener = Arc::new(wire::listen(&socket_name(service))?);
        rustix::io::ioctl_fionbio(&listener, false)?;
        let (door, reply) = (Arc::clone(&listener), Reply::Port(port.to_vec()));
        let serve = move || {
            loop {
                match accept_with(&door, SocketFlags::CLOEXEC).map(Channel) {
                    Ok(caller) if is_own_user(&caller.0) => drop(caller.send(&reply, &[])),
                    Ok(_) => {}
                    // It has been shut down.
                    Err(Errno::INVAL | Errno::BADF | Errno::NOTSOCK) => return,
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        };
        let builder = std::thread::Builder::new().name("muster-name".into());
        let thread = muster_transport::without_signals(|| builder.spawn(serve))?;
        Ok(Self { _mark: Uninherited::mark(listener.as_fd()), listener, thread: Some(thread) })
    }
}

impl Drop for Kiosk {
    fn drop(&mut self) {
        _ = shutdown(&self.listener, Shutdown::Both);
        self.thread.take().map(JoinHandle::join);
    }
}

/// What this process has published: each service's port.
pub struct Published(BTreeMap<Vec<u8>, (Vec<u8>, Option<Kiosk>)>);

impl Published {
    pub const NONE: Self = Self(BTreeMap::new());

    pub fn publish(&mut self, job: &Membership, service: &[u8], port: &[u8]) -> io::Result<()> {
        if self.0.contains_key(service) {
            return Err(io::Error::other("this process has published it already"));
        }
        let kiosk = match (Kiosk::open(service, port), job.daemon()) {
            (Ok(kiosk), _) => Some(kiosk),
            (Err(error), _) if error.kind() != io::ErrorKind::AddrInUse => return Err(error),
            // Two runs of one program on a host must not get in each other's way.
            (Err(_), Some(_)) => None,
            (Err(_), None) => return Err(io::Error::other("another process on this host has it")),
        };
        if let Some(daemon) = job.daemon() {
            NameCall::Publish(digest(service), port.to_vec()).ask(daemon)?;
        }
        self.0.insert(service.to_vec(), (port.to_vec(), kiosk));
        Ok(())
    }

    pub fn unpublish(&mut self, job: &Membership, service: &[u8], port: &[u8]) -> io::Result<()> {
        if self.0.get(service).is_none_or(|(published, _)| published != port) {
            return Err(io::Error::other("this process has not published it with that port"));
        }
        self.0.remove(service);
        let call = NameCall::Unpublish(digest(service), port.to_vec());
        job.daemon().map(|daemon| call.ask(daemon)).transpose().map(drop)
    }

    pub fn unpublish_all(&mut self, job: &Membership) {
        while let Some((service, (port, _))) = self.0.first_key_value() {
            // With the daemon gone, so is its copy.
            _ = self.unpublish(job, &service.clone(), &port.clone());
        }
    }
}

/// The job's own names come first.
pub fn lookup(job: &Membership, service: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let call = NameCall::Lookup(digest(service));
    let known = job.daemon().map(|daemon| call.ask(daemon)).transpose()?;
    if let Some(port) = known.filter(|port| !port.is_empty()) {
        return Ok(Some(port));
    }
    let ask = || {
        let channel = Channel::connect(&socket_name(service))?;
        set_socket_timeout(&channel.0, Timeout::Recv, Some(PATIENCE))?;
        is_own_user(&channel.0).then(|| read_port(&channel)).transpose()
    };
    ask().or_else(|error| match error.kind() {
        io::ErrorKind::ConnectionRefused
        | io::ErrorKind::ConnectionReset
        | io::ErrorKind::UnexpectedEof => Ok(None),
        io::ErrorKind::WouldBlock => Err(io::Error::other("its publisher does not answer")),
        _ => Err(error),
    })
}

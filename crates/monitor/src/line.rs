//! The socket to the node daemon.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::OwnedFd;
use std::time::Duration;

use muster_watch::{MAX_PACKET, News, Question};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::fstat;
use rustix::io::retry_on_intr;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};

pub struct Line {
    /// Never closed: the number may no longer be ours.
    socket: ManuallyDrop<OwnedFd>,
    identity: (u64, u64),
}

/// The line is shut, or the daemon has gone.
pub struct Closed;

impl Line {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let stat = fstat(&socket)?;
        Ok(Self { socket: ManuallyDrop::new(socket), identity: (stat.st_dev, stat.st_ino) })
    }

    /// A program may close all descriptors, and get the number back for a socket of its own.
    fn socket(&self) -> Option<&OwnedFd> {
        let stat = fstat(&*self.socket).ok()?;
        ((stat.st_dev, stat.st_ino) == self.identity).then_some(&self.socket)
    }

    /// Waits while the daemon is behind.
    pub fn tell(&self, news: &News) {
        let packet = postcard::to_stdvec(news).expect("memory takes any message");
        if let Some(socket) = self.socket() {
            // With the daemon gone this process is about to be killed.
            _ = retry_on_intr(|| net::send(socket, &packet, SendFlags::NOSIGNAL));
        }
    }

    pub fn listen(&self, limit: Duration) -> Result<Option<Question>, Closed> {
        let mut watched = [PollFd::new(self.socket().ok_or(Closed)?, PollFlags::IN)];
        if poll(&mut watched, Timespec::try_from(limit).ok().as_ref()).unwrap_or(0) == 0 {
            return Ok(None);
        }
        let (socket, mut packet) = (self.socket().ok_or(Closed)?, vec![0; MAX_PACKET]);
        let (len, _) = net::recv(socket, &mut packet, RecvFlags::DONTWAIT).or(Err(Closed))?;
        postcard::from_bytes(&packet[..len]).map(Some).or(Err(Closed))
    }

    /// Ends [`Self::listen`]. The daemon's questions fail from now on, so it answers them itself.
    pub fn stop_listening(&self) {
        if let Some(socket) = self.socket() {
            // It fails only if the daemon has gone, which ends the listening too.
            _ = net::shutdown(socket, Shutdown::Read);
        }
    }
}

//! The Unix sockets that carry [`Message`]s, and descriptors with them.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use muster_transport::net::above_stdio;
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::Message;

const MAX_PACKET: usize = 4096;
const MAX_DESCRIPTORS: usize = 4;

pub(crate) fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    above_stdio(net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        flags | SocketFlags::CLOEXEC,
        None,
    )?)
}

pub(crate) fn socket_pair(kind: SocketType) -> io::Result<(OwnedFd, OwnedFd)> {
    let (one, other) = net::socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
    Ok((above_stdio(one)?, above_stdio(other)?))
}

/// A listener at an abstract name. It does not block.
pub fn listen(name: &str) -> io::Result<OwnedFd> {
    let listener = socket(SocketFlags::NONBLOCK)?;
    net::bind(&listener, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// One end of a connection.
#[derive(Debug)]
pub struct Channel(pub OwnedFd);

impl Channel {
    pub fn connect(name: &str) -> io::Result<Self> {
        let socket = socket(SocketFlags::empty())?;
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
        retry_on_intr(|| net::connect(&socket, &address))?;
        Ok(Self(socket))
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        let (ours, theirs) = socket_pair(SocketType::SEQPACKET)?;
        Ok((Self(ours), Self(theirs)))
    }

    /// The process id of the other end, if it is visible in our namespace. It is an error if that
    /// belongs to another user, unless one side is root: wrappers may gain or drop privileges.
    pub fn trusted_peer(&self) -> io::Result<Option<u32>> {
        let peer = peer_credentials(&self.0)?;
        let us = rustix::process::geteuid().as_raw();
        if peer.uid != us && peer.uid != 0 && us != 0 {
            let reason = format!("the other end belongs to user {}", peer.uid);
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
        }
        Ok(u32::try_from(peer.pid).ok().filter(|&pid| pid != 0))
    }

    /// Text beyond the size of a packet is cut off.
    pub fn send(&self, message: &impl Message, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let text = message.encode();
        let packet = [IoSlice::new(&text.as_bytes()[..text.floor_char_boundary(MAX_PACKET)])];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        retry_on_intr(|| net::sendmsg(&self.0, &packet, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// A closed connection is `UnexpectedEof` and a packet that makes no sense is `InvalidData`.
    pub fn receive<M: Message>(&self) -> io::Result<(M, Vec<OwnedFd>)> {
        let mut packet = [0; MAX_PACKET];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let mut parts = [IoSliceMut::new(&mut packet)];
            net::recvmsg(&self.0, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let mut descriptors = Vec::new();
        for item in control.drain() {
            if let RecvAncillaryMessage::ScmRights(passed) = item {
                descriptors.extend(passed.map(above_stdio));
            }
        }
        let descriptors = descriptors.into_iter().collect::<io::Result<_>>()?;
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let message = str::from_utf8(&packet[..received.bytes]).ok().and_then(M::decode);
        Ok((message.ok_or(io::ErrorKind::InvalidData)?, descriptors))
    }
}

/// Whether the other end of a Unix socket is this process's user.
pub fn is_own_user(socket: &impl AsFd) -> bool {
    peer_credentials(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
}

/// rustix cannot express the pid 0 that stands for a process outside our pid namespace.
pub fn peer_credentials(socket: &impl AsFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let (fd, out) = (socket.as_fd().as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `out` points to `length` writable bytes of the type that the option has.
    match unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut length) } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Request;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let (a, b) = Channel::pair().unwrap();
        a.send(&Request::Abort { code: -7, message: "é".repeat(5000) }, &[]).unwrap();
        let message = "é".repeat((MAX_PACKET - "abort -7 ".len()) / 2);
        assert_eq!(b.receive::<Request>().unwrap().0, Request::Abort { code: -7, message });
    }
}

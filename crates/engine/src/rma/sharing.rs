//! Hands one file to all members of a window on one host.
//!
//! It goes down a binary tree of datagram sockets with abstract names, so no file is left behind
//! and no member holds many descriptors in flight.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::rand::{GetRandomFlags, getrandom};
use zerocopy::IntoBytes;

use super::wire;
use crate::{Comm, Engine};

/// Where a member gets the file.
pub struct Letterbox {
    socket: OwnedFd,
    /// The socket's name, which anyone can see, and a word that only members are told.
    pub address: [u64; 2],
}

fn name(number: u64) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("muster-window-{number:x}").as_bytes())?)
}

impl Letterbox {
    pub fn open() -> io::Result<Self> {
        let (mut address, flags) = ([0_u64; 2], SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
        getrandom(address.as_mut_bytes(), GetRandomFlags::empty())?;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        rustix::net::bind(&socket, &name(address[0])?)?;
        Ok(Self { socket, address })
    }

    fn send(&self, [to, password]: [u64; 2], file: &OwnedFd) -> io::Result<()> {
        let (mut room, files) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let (text, flags) = ([IoSlice::new(password.as_bytes())], SendFlags::NOSIGNAL);
        Ok(rustix::net::sendmsg_addr(&self.socket, &name(to)?, &text, &mut control, flags)
            .map(drop)?)
    }

    /// Passes over what strangers have sent.
    fn receive(&self) -> io::Result<OwnedFd> {
        loop {
            let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let (mut control, mut password) = (RecvAncillaryBuffer::new(&mut room), 0_u64);
            let text = &mut [IoSliceMut::new(password.as_mut_bytes())];
            rustix::net::recvmsg(&self.socket, text, &mut control, RecvFlags::CMSG_CLOEXEC)
                .map_err(|_| io::Error::other("its descriptor did not arrive"))?;
            if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next()
                && let Some(file) = files.next().filter(|_| password == self.address[1])
            {
                return Ok(file);
            }
        }
    }

    /// Collective. `create` runs at rank 0, and `address_of` gives each member's.
    pub fn share(
        &self,
        (engine, comm): (&Engine, &Comm),
        address_of: impl Fn(usize) -> [u64; 2],
        create: impl FnOnce() -> io::Result<OwnedFd>,
    ) -> crate::Result<io::Result<OwnedFd>> {
        let (rank, group) = (comm.rank(), comm.group());
        let mut file = if rank == 0 {
            create()
        } else {
            let parent = group.process((rank - 1) / 2);
            engine.wait(engine.expect_signal(comm, parent, wire::PASSED_ON)?)?.into_result()?;
            self.receive()
        };
        for child in (2 * rank + 1..comm.size()).take(2) {
            file = file.and_then(|file| self.send(address_of(child), &file).map(|()| file));
            engine.signal(comm, group.process(child), wire::PASSED_ON);
        }
        Ok(file)
    }
}

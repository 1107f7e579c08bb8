//! A connection between the leaders of two groups, on which they trade a few words.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketType};
use zerocopy::IntoBytes;

use super::Vigil;
use crate::net::auth::{PREAMBLE, check_preamble};
use crate::tcp::socket::checked_read;

/// Any stream socket. Nothing blocks but in a [`Vigil`], and no byte is read beyond those asked for.
pub struct Line(pub OwnedFd);

impl Line {
    /// Of a socket of the program's.
    pub fn copy_of(socket: RawFd) -> io::Result<Self> {
        // SAFETY: the call is harmless for any number, and what it gives is a new descriptor.
        let copy = match unsafe { libc::fcntl(socket, libc::F_DUPFD_CLOEXEC, 3) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            copy => unsafe { OwnedFd::from_raw_fd(copy) },
        };
        match rustix::net::sockopt::socket_type(&copy)? {
            SocketType::STREAM => Ok(Self(copy)),
            _ => Err(Errno::PROTOTYPE.into()),
        }
    }

    /// Checks that this version of Muster is at the other end.
    pub fn greet(&self, vigil: &mut Vigil) -> io::Result<()> {
        let mut theirs = PREAMBLE;
        self.trade(&PREAMBLE, &mut theirs, vigil)?;
        check_preamble(&theirs).map_err(io::Error::other)
    }

    /// Sends `words`, and returns the `len` that the other end sends.
    pub fn swap(&self, words: &[u64], len: usize, vigil: &mut Vigil) -> io::Result<Vec<u64>> {
        let mut theirs = vec![0; len];
        self.trade(words.as_bytes(), theirs.as_mut_bytes(), vigil).map(|()| theirs)
    }

    /// Writes and reads at once, since neither may fit the kernel's buffers.
    pub fn trade(
        &self,
        mut output: &[u8],
        mut input: &mut [u8],
        vigil: &mut Vigil,
    ) -> io::Result<()> {
        loop {
            let mut flags = PollFlags::empty();
            if !output.is_empty() {
                match rustix::net::send(&self.0, output, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
                {
                    Ok(sent) => output = &output[sent..],
                    Err(Errno::AGAIN | Errno::INTR) => {}
                    Err(error) => return Err(error.into()),
                }
                flags.set(PollFlags::OUT, !output.is_empty());
            }
            if !input.is_empty() {
                let read = rustix::net::recv(&self.0, &mut *input, RecvFlags::DONTWAIT);
                input = &mut input[checked_read(read.map(|(len, _)| len))?..];
                flags.set(PollFlags::IN, !input.is_empty());
            }
            if flags.is_empty() {
                return Ok(());
            }
            vigil.wait(&[PollFd::new(&self.0, flags)])?;
        }
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

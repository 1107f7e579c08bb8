//! Reading and writing a connection, and what its kernel knows of the other host.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, sockopt};

use crate::net::auth::{MESSAGE_LEN, PREAMBLE};

/// Since Linux 6.15: the longest pause between retransmissions, or between probes of a full peer.
const TCP_RTO_MAX_MS: libc::c_int = 44;
/// The most seconds or probes that all keepalive options take.
const KEEPALIVE_LIMIT: u64 = 127;
/// Four of the kernel's packets. A write holds the socket's lock, and what comes in waits for that.
/// On Zen 5 that costs more than the further calls do, and on Zen 3 less.
const LONGEST_WRITE: usize = 252 << 10;

/// Zero if it would block.
#[inline]
fn moved(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        other => Ok(other?),
    }
}

/// Zero if it would block. The end of the stream is an error.
#[inline]
pub fn checked_read(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Ok(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")),
        other => moved(other),
    }
}

#[inline]
pub fn read(socket: impl AsFd, room: &mut [u8]) -> io::Result<usize> {
    checked_read(rustix::net::recv(socket, room, RecvFlags::empty()).map(|(len, _)| len))
}

/// Writes what fits of both parts.
#[inline]
pub fn write(socket: impl AsFd, first: &[u8], second: &[u8]) -> io::Result<usize> {
    moved(if second.is_empty() {
        rustix::net::send(socket, first, SendFlags::NOSIGNAL)
    } else {
        let (parts, mut none) = ([first, second].map(IoSlice::new), SendAncillaryBuffer::default());
        rustix::net::sendmsg(socket, &parts, &mut none, SendFlags::NOSIGNAL)
    })
}

/// [`write`] for a second part of any length.
pub fn write_long(socket: impl AsFd, first: &[u8], second: &[u8]) -> io::Result<usize> {
    if !crate::cpu::Tuning::of_this_cpu().writes_pieces {
        return write(socket, first, second);
    }
    in_pieces(first, second, |first, piece| write(&socket, first, piece))
}

fn in_pieces(
    first: &[u8],
    second: &[u8],
    mut write: impl FnMut(&[u8], &[u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    let (piece, rest) = second.split_at(second.len().min(LONGEST_WRITE));
    let (mut sent, mut offered) = (write(first, piece)?, first.len() + piece.len());
    for piece in rest.chunks(LONGEST_WRITE) {
        if sent < offered {
            break;
        }
        sent += write(&[], piece)?;
        offered += piece.len();
    }
    Ok(sent)
}

/// Writes a message of the handshake, for which a new connection always has room.
pub fn write_whole(socket: impl AsFd, message: &[u8]) -> io::Result<()> {
    let is_whole = write(socket, message, &[])? == message.len();
    if is_whole { Ok(()) } else { Err(Errno::NOBUFS.into()) }
}

/// Answers a caller of another job or version with an empty message. It then does not call again,
/// and can name both versions.
pub fn turn_away(socket: impl AsFd) {
    _ = write(socket, &PREAMBLE, &[0; MESSAGE_LEN - PREAMBLE.len()]);
}

/// Whether the process or the system has run out of descriptors.
pub fn is_exhaustion(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Whether the other end has closed the connection.
pub fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

/// Makes writes leave at once, and an idle connection fail once the other host has been silent for
/// about `patience`. That host's kernel answers for a process that is stopped.
pub fn configure(socket: impl AsFd, patience: Option<Duration>) -> io::Result<()> {
    sockopt::set_tcp_nodelay(&socket, true)?;
    let Some(patience) = patience else { return Ok(()) };
    let seconds = patience.as_secs().min(KEEPALIVE_LIMIT * KEEPALIVE_LIMIT);
    let (idle, interval) = ((seconds / 2).max(1), seconds.div_ceil(KEEPALIVE_LIMIT).max(1));
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(idle))?;
    sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(interval))?;
    sockopt::set_tcp_keepcnt(&socket, (seconds.saturating_sub(idle) / interval).max(1) as u32)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    let pause = (patience.as_millis() / 4).clamp(1000, 120_000) as libc::c_int;
    let (file, len) = (socket.as_fd().as_raw_fd(), size_of_val(&pause) as _);
    // An older kernel refuses, and then notices later that a full peer has been cut off.
    // SAFETY: the value has the given length.
    unsafe {
        libc::setsockopt(file, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, (&raw const pause).cast(), len)
    };
    Ok(())
}

/// The bytes that the other host has not acknowledged yet, sent or not.
pub fn unacknowledged(socket: impl AsFd) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request, which is also `SIOCOUTQ`, writes one `int`.
    unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes as usize
}

/// For how long the other host has said nothing, if it owes an answer. One whose process does not
/// read answers each probe and retransmission, however rare those become.
pub fn silence(socket: impl AsFd) -> Option<Duration> {
    /// More than an answer takes.
    const ROUND_TRIP_MS: u32 = 100;
    // SAFETY: the structure is made of integers, and the kernel writes at most `len` bytes.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let (file, mut len) = (socket.as_fd().as_raw_fd(), size_of_val(&info) as _);
        libc::getsockopt(file, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        info
    };
    let sent_since = info.tcpi_last_ack_recv.saturating_sub(info.tcpi_last_data_sent);
    (info.tcpi_probes > 1 || info.tcpi_unacked > 0 && sent_since > ROUND_TRIP_MS)
        .then(|| Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_write_ends_where_the_socket_was_full() {
        let bytes = Vec::from_iter((0..32 + 3 * LONGEST_WRITE + 7).map(|at| (at % 251) as u8));
        let (first, second) = bytes.split_at(32);
        let ends = [0, 32, 32 + LONGEST_WRITE, 32 + 2 * LONGEST_WRITE, bytes.len()];
        for full_at in ends.into_iter().flat_map(|end| [end.saturating_sub(1), end, end + 1]) {
            let (mut taken, mut room) = (Vec::new(), full_at);
            let sent = in_pieces(first, second, |first, piece| {
                assert!(piece.len() <= LONGEST_WRITE);
                let offered = [first, piece].concat();
                let len = offered.len().min(room);
                taken.extend_from_slice(&offered[..len]);
                // Its reader catches up at once.
                room = if len < offered.len() { usize::MAX } else { room - len };
                Ok(len)
            });
            assert_eq!(sent.unwrap(), full_at.min(bytes.len()));
            assert!(taken == bytes[..full_at.min(bytes.len())]);
        }
    }
}

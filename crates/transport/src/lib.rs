//! Moves frames in order between two processes.
//!
//! A transport knows nothing of tags, communicators or matching: a frame is an opaque header and
//! some bytes. This crate may touch shared memory, other processes' address spaces, sockets and
//! libfabric. It installs no signal handler and starts no thread.

pub mod abroad;
mod copy;
mod cpu;
mod directory;
#[doc(hidden)]
pub mod fuzzing;
pub mod net;
pub mod ofi;
pub mod shm;
mod signals;
pub mod tcp;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use abroad::Abroad;
pub use copy::{Move, copy, copy_both};
pub use directory::{Directory, MAX_CARD, create_directory};
pub use shm::cache::{LARGEST_CACHED, Lanes, copy_past, outgrows_cache, will_read};
pub use shm::{Board, Burst};
pub use signals::without_signals;

/// A process that this one can reach, itself included. In its own world it is the rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u32);

impl Process {
    /// Processes of other worlds are numbered from here, in the order in which this one hears of
    /// them. Such a number means nothing to any other process.
    pub const FIRST_FOREIGN: u32 = 1 << 27;

    #[inline]
    pub fn is_foreign(self) -> bool {
        self.0 >= Self::FIRST_FOREIGN
    }

    /// The process's place in tables of peers.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.is_foreign() {
            true => f.write_str("a process of another job"),
            false => write!(f, "rank {}", self.0),
        }
    }
}

/// The part of a frame that only the engine reads.
pub type Header = [u64; 3];

/// Every transport carries a payload of this many bytes in one frame.
pub const MIN_FRAGMENT: usize = 32;

/// What [`Transport::receive`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The next frame from a process.
    Frame { from: Process, header: Header, payload: &'a [u8] },
    /// A process is dead. This comes once, after the last frame that it delivered. Memory that was
    /// lent to it, or was being placed there, is not touched again and gets no event.
    Died(Process),
    /// All that was lent under this token has been filled, and is not touched again.
    Landed(u32),
    /// What was being placed under this token has left, and is not read again.
    Placed(u32),
}

/// What a peer needs to fill memory that has been lent to it. The transport gives it meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landing {
    /// The lender's token.
    pub token: u32,
    pub address: u64,
    pub key: u64,
}

/// A direct copy did not happen, or only in part. The bytes must travel as frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Denied;

/// Frames that have gone or come in a row, and the length of their payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub frames: u64,
    pub bytes: usize,
}

/// Reliable, ordered delivery to each peer. No method blocks.
pub trait Transport: Send {
    /// The payload size, at least [`MIN_FRAGMENT`], in which `total` bytes are best sent to `to`.
    /// None is smaller than that for no bytes to this process itself.
    fn fragment(&self, to: Process, total: usize) -> usize;

    /// Room for the payload of the next frame to `to`, or `None` until that peer has read more.
    /// `len` is at most what [`Self::fragment`] gave.
    fn reserve(&mut self, to: Process, len: usize) -> Option<&mut [u8]>;

    /// Sends the frame that was reserved last.
    fn commit(&mut self, to: Process, header: &Header);

    /// Sends a frame whose payload lies ready. False, as for [`Self::reserve`], if there is no room.
    ///
    /// # Safety
    /// `payload` is readable for `len` bytes.
    unsafe fn send(
        &mut self,
        to: Process,
        header: &Header,
        payload: *const u8,
        len: usize,
    ) -> bool {
        let Some(room) = self.reserve(to, len) else { return false };
        // SAFETY: the caller vouches for `payload`, and `room` has its length.
        unsafe { copy(payload, room.as_mut_ptr(), len) };
        self.commit(to, header);
        true
    }

    /// The next event, taking peers in turn.
    fn receive(&mut self) -> Option<Event<'_>>;

    /// A quicker way to some of the frames that [`Self::receive`] would give next.
    fn burst(&mut self) -> Option<Burst<'_>> {
        None
    }

    /// Another, for the rest of a message whose frame has just come from `peer`. Copies payloads
    /// end to end into `room`, for as long as they fit and have the header for their offset there.
    ///
    /// # Safety
    /// `room` is writable for `len` bytes.
    unsafe fn receive_parts(
        &mut self,
        _peer: Process,
        _header_at: &dyn Fn(usize) -> Header,
        _room: *mut u8,
        _len: usize,
    ) -> Parts {
        Parts::default()
    }

    /// Asks for the frames of `peer` to be looked at first.
    fn favour(&mut self, _peer: Process) {}

    /// A hint that a frame from `peer` is due, and that one to it will follow.
    fn will_trade(&mut self, _peer: Process) {}

    /// Whether [`Self::read_direct`] and [`Self::write_direct`] are worth trying on `peer`.
    fn is_direct(&mut self, peer: Process) -> bool;

    /// Whether frames reach `peer` over TCP.
    fn is_stream(&self, _peer: Process) -> bool {
        false
    }

    /// Whether many bytes mostly move faster as frames, with both ends copying at once, than directly.
    fn favours_frames(&self, _peer: Process) -> bool {
        false
    }

    /// Whether `peer` shares memory with this process, but at the moment seems to share no cache,
    /// on a processor whose ordinary copies suffer from that.
    fn is_distant(&mut self, _peer: Process) -> bool {
        false
    }

    /// This process's board, the first time that it is asked for, if it has one.
    fn take_board(&mut self) -> Option<Board> {
        None
    }

    /// Copies `len` bytes from the address `remote` in `peer` to `local`.
    ///
    /// # Safety
    /// `local` is writable, and `peer` has lent `remote` for reading, for `len` bytes.
    unsafe fn read_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied>;

    /// Copies `len` bytes from `local` to the address `remote` in `peer`.
    ///
    /// # Safety
    /// `local` is readable, and `peer` has lent `remote` for writing, for `len` bytes.
    unsafe fn write_direct(
        &mut self,
        peer: Process,
        remote: u64,
        local: *const u8,
        len: usize,
    ) -> Result<(), Denied>;

    /// Lends `len` bytes at `local`, which are not none, for `from` to fill with one
    /// [`Self::place`]. `None` if they had better come as frames.
    ///
    /// # Safety
    /// `local` stays writable until [`Event::Landed`] gives `token`, or `from` has died.
    unsafe fn lend(
        &mut self,
        _from: Process,
        _token: u32,
        _local: *mut u8,
        _len: usize,
    ) -> Option<Landing> {
        None
    }

    /// Starts to fill what `to` has lent, with no copy in between. Frames may overtake it.
    ///
    /// # Safety
    /// `len` is what was lent. `local` stays readable for as many bytes until [`Event::Placed`]
    /// gives `token`, or `to` has died.
    unsafe fn place(
        &mut self,
        _to: Process,
        _token: u32,
        _landing: Landing,
        _local: *const u8,
        _len: usize,
    ) {
        unreachable!("a transport that lends nothing is offered nothing");
    }

    /// Tells the peers that this process may end at any time now, and that this is in order.
    fn leave(&mut self) {}

    /// Whether every frame so far would reach its living peer if this process ended now.
    /// [`Self::receive`] moves towards that.
    fn is_flushed(&mut self) -> bool {
        true
    }

    /// A number that processes share exactly if they are of one world and run on one host.
    fn host(&self, _process: Process) -> u32 {
        0
    }

    /// What this process sleeps on. Events and freed room ring it.
    fn doorbell(&self) -> Arc<dyn Doorbell>;

    /// The same bell, in a form whose sleepers can wait for a network too.
    fn network_bell(&self) -> io::Result<Arc<net::NetworkBell>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Itself, if it reaches other worlds.
    fn abroad(&mut self) -> Option<&mut Abroad> {
        None
    }
}

/// Lets threads sleep until there may be something to do.
///
/// A sleeper arms the bell, looks for work once more, and then sleeps. Senders pay for no memory
/// fence, so a frame that is sent in the very instant of arming may not ring: every sleep has a
/// time limit, and the first should be short.
pub trait Doorbell: Send + Sync {
    /// Asks to be woken from now on, and returns the ticket for [`Self::sleep`].
    fn arm(&self) -> u32;

    /// Sleeps unless the bell has rung since `ticket` was taken. True if it has rung.
    fn sleep(&self, ticket: u32, limit: Duration) -> bool;

    /// Wakes every sleeper. One load if the bell is not armed.
    fn ring(&self);
}

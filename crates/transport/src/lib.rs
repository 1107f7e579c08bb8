//! Moves frames in order between two processes.
//!
//! A transport knows nothing of tags, communicators or matching: a frame is an opaque header and
//! some bytes. This crate may touch shared memory and other processes' address spaces.

mod copy;
pub mod shm;

use std::sync::Arc;
use std::time::Duration;

pub use copy::copy;

/// A process that this one can reach, itself included. In one job it is the world rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u32);

impl Process {
    /// The process's place in tables of peers.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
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
    /// A process is dead. This comes once, after the last frame that it delivered.
    Died(Process),
}

/// A direct copy did not happen, or only in part. The bytes must travel as frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Denied;

/// Reliable, ordered delivery to each peer. No method blocks.
pub trait Transport: Send {
    /// The payload size, at least [`MIN_FRAGMENT`], in which `total` bytes are best sent.
    fn fragment(&self, total: usize) -> usize;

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

    /// Whether [`Self::read_direct`] and [`Self::write_direct`] are worth trying on `peer`.
    fn is_direct(&mut self, peer: Process) -> bool;

    /// Whether `len` bytes move faster as frames, with both ends copying at once, than directly.
    fn favours_frames(&mut self, _peer: Process, _len: usize) -> bool {
        false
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

    /// What this process sleeps on. Events and freed room ring it.
    fn doorbell(&self) -> Arc<dyn Doorbell>;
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

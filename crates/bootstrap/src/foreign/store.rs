//! What PMI-1, PMI-2 and PMIx have in common.

use std::io;
use std::os::fd::BorrowedFd;

/// What the launcher tells a process about itself.
#[derive(Clone, Copy)]
pub struct Place {
    pub rank: usize,
    pub size: usize,
    pub appnum: usize,
    pub universe_size: usize,
}

impl Place {
    /// A launcher may know no program number and no universe.
    pub fn new(rank: usize, size: usize, appnum: Option<usize>, universe: Option<usize>) -> Self {
        Self {
            rank,
            size,
            appnum: appnum.unwrap_or(0),
            universe_size: universe.unwrap_or(0).max(size),
        }
    }
}

/// A connection to the launcher. Calls may block for ever: the caller sets an alarm.
pub trait Store: Send + Sync {
    /// Publishes a value of this rank's. Each key is used once, and is a short word.
    fn put(&self, key: &str, value: &[u8]) -> io::Result<()>;

    /// Waits for all ranks, after which all that they have put can be had.
    fn fence(&self) -> io::Result<()>;

    fn get(&self, rank: usize, key: &str) -> io::Result<Vec<u8>>;

    fn finalize(&self) -> io::Result<()>;

    /// Asks for the job to be killed, even while another thread is in a call.
    fn abort(&self, status: u8);

    /// Whether the launcher exits with the status given to [`Self::abort`].
    fn keeps_status(&self) -> bool;

    /// A socket that hangs up when the launcher is gone.
    fn lifeline(&self) -> BorrowedFd<'_>;
}

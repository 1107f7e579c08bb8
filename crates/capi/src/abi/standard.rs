//! What is particular to the standard ABI.

use std::ffi::c_int;

use super::*;

pub const ABI_VERSION: (c_int, c_int) = (MPI_ABI_VERSION, MPI_ABI_SUBVERSION);

/// Lets a pointer that is a constant here be read like one that MPICH's ABI makes a variable.
pub trait Sentinel {
    fn address(&self) -> usize;
}

impl Sentinel for usize {
    #[inline]
    fn address(&self) -> usize {
        *self
    }
}

/// The hidden fields hold the two halves of a byte count, then the cancelled flag.
impl MPI_Status {
    #[inline]
    pub fn bytes(&self) -> usize {
        let [low, high, ..] = self.MPI_internal.map(|field| field as u32 as usize);
        high << 32 | low
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.MPI_internal[2] != 0
    }

    #[inline]
    pub fn set_hidden(&mut self, bytes: usize, cancelled: bool) {
        self.MPI_internal = [bytes as c_int, (bytes >> 32) as c_int, cancelled.into(), 0, 0];
    }
}

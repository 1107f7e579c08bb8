//! What is particular to the ABI of MPICH.

use std::ffi::{c_int, c_void};

use super::*;

/// It is no version of the standard ABI.
pub const ABI_VERSION: (c_int, c_int) = (-1, -1);

/// The hidden fields hold a byte count and the cancelled flag as MPICH's do.
impl MPI_Status {
    #[inline]
    pub fn bytes(&self) -> usize {
        (self.count_hi_and_cancelled as u32 as usize >> 1) << 32 | self.count_lo as u32 as usize
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.count_hi_and_cancelled & 1 != 0
    }

    #[inline]
    pub fn set_hidden(&mut self, bytes: usize, cancelled: bool) {
        self.count_lo = bytes as c_int;
        self.count_hi_and_cancelled = (bytes >> 32 << 1) as c_int | c_int::from(cancelled);
    }
}

/// What `MPI_COMM_DUP_FN` and its kin stand for in programs that were built against MPICH.
#[unsafe(export_name = "MPIR_Dup_fn")]
unsafe extern "C-unwind" fn dup_fn(
    _owner: c_int,
    _key: c_int,
    _state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy function is given both pointers to write.
    unsafe { (*copy, *flag) = (value, 1) };
    MPI_SUCCESS
}

//! Addresses within a user's buffer.

/// The address `offset` bytes from `base`.
///
/// Displacements may lead from `MPI_BOTTOM`, or from one variable, to any other. Pointer arithmetic
/// would tell the compiler that the result is still in the object of `base`, so this is done on
/// integers.
#[inline(always)]
pub fn displaced(base: *const u8, offset: isize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add_signed(offset))
}

//! Memory that the engine has handed to a transport for a while.

/// What is left of a buffer that is lent or being placed.
pub(crate) struct Span {
    start: *mut u8,
    len: usize,
}

// SAFETY: the engine has promised the memory to the transport, whichever thread runs that.
unsafe impl Send for Span {}

impl Span {
    /// # Safety
    /// The memory stays readable while this value lives, and writable if it is written through.
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start: start.cast_mut(), len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `new` demands it.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: `new` demands it.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    pub fn advance(&mut self, by: usize) {
        assert!(by <= self.len);
        (self.start, self.len) = (self.start.wrapping_add(by), self.len - by);
    }
}

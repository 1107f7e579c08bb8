//! Memory for the next unexpected messages. `malloc` would give it back to the kernel each time, and
//! the page faults would take longer than the copies.

use std::collections::VecDeque;

use smallvec::SmallVec;

/// The data of an unexpected message.
pub(super) type Bytes = SmallVec<[u8; 32]>;

/// The allocator serves smaller ones well.
const SMALLEST: usize = 4 << 10;
const MOST_BYTES: usize = 1 << 20;
const MOST_BUFFERS: usize = 32;
/// In a larger job the rings take up the memory that a rank is allowed.
const MOST_RANKS: usize = 16;

pub(crate) struct Spares {
    /// The latest, which is likeliest to be in the cache, is the first.
    buffers: VecDeque<Bytes>,
    bytes: usize,
    limit: usize,
}

impl Spares {
    pub fn new(world_size: usize) -> Self {
        let limit = if world_size <= MOST_RANKS { MOST_BYTES } else { 0 };
        Self { buffers: VecDeque::new(), bytes: 0, limit }
    }

    /// An empty buffer with room for `size` bytes, and hardly more: flow control counts only those.
    #[inline]
    pub(super) fn take(&mut self, size: usize) -> Bytes {
        let fits = |it: &Bytes| (size..=size + size / 8).contains(&it.capacity());
        let place = (size >= SMALLEST).then(|| self.buffers.iter().position(fits)).flatten();
        match place.and_then(|place| self.buffers.remove(place)) {
            Some(buffer) => {
                self.bytes -= buffer.capacity();
                buffer
            }
            None => Bytes::with_capacity(size),
        }
    }

    #[inline]
    pub(super) fn keep(&mut self, mut buffer: Bytes) {
        if !(SMALLEST..=self.limit).contains(&buffer.capacity()) {
            return;
        }
        buffer.clear();
        self.bytes += buffer.capacity();
        self.buffers.push_front(buffer);
        while self.bytes > self.limit || self.buffers.len() > MOST_BUFFERS {
            self.bytes -= self.buffers.pop_back().map_or(0, |oldest| oldest.capacity());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_empty_and_only_for_a_like_size() {
        let mut spares = Spares::new(2);
        let buffer = Bytes::from_elem(7, 9000);
        let address = buffer.as_ptr();
        spares.keep(buffer);
        assert_eq!([9001, 7999].map(|size| spares.take(size).capacity()), [9001, 7999]);
        let again = spares.take(8000);
        assert_eq!((again.as_ptr(), again.len(), spares.bytes), (address, 0, 0));
    }

    #[test]
    fn what_is_kept_is_bounded() {
        for (size, kept) in [(100, 0), (SMALLEST, MOST_BUFFERS), (64 << 10, 16), (2 << 20, 0)] {
            let mut spares = Spares::new(2);
            (0..100).for_each(|_| spares.keep(Bytes::with_capacity(size)));
            assert_eq!((spares.buffers.len(), spares.bytes), (kept, kept * size));
            spares.keep(Bytes::with_capacity(MOST_BYTES + 1));
            assert_eq!(spares.buffers.len(), kept);
        }
    }
}

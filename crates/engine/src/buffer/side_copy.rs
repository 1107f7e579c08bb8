//! A copy within this process, made in the time that a message would leave idle.

use muster_transport::{Move, copy_both};

use super::Buffer;

/// So much is copied between two looks for the message.
const PIECE: usize = 4 << 10;

/// What is left of the copy, and the room for the message.
pub(crate) struct SideCopy {
    rest: Move,
    room: *mut [u8],
}

impl SideCopy {
    /// `None` unless all three are of one size, have no gaps and lie apart.
    #[inline]
    pub fn new(from: &Buffer, to: &Buffer, room: &Buffer) -> Option<Self> {
        let len = room.size();
        let start = |buffer: &Buffer| buffer.start().filter(|_| buffer.size() == len);
        let (from, to, room) = (start(from)?, start(to)?, start(room)?);
        let are_apart = |(a, b): (*mut u8, *mut u8)| a.addr().abs_diff(b.addr()) >= len;
        [(from, to), (from, room), (to, room)].into_iter().all(are_apart).then(|| Self {
            rest: Move { from, to, len },
            room: std::ptr::slice_from_raw_parts_mut(room, len),
        })
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.rest.len == 0
    }

    #[inline]
    pub fn advance(&mut self) {
        // SAFETY: both buffers were vouched for, and lie apart.
        unsafe { self.rest.take(PIECE).copy() }
    }

    pub fn finish(self) {
        // SAFETY: as for `advance`.
        unsafe { self.rest.copy() }
    }

    /// Also stores the message, which fills its room.
    #[inline]
    pub fn finish_beside(&mut self, payload: &[u8]) {
        assert_eq!(payload.len(), self.room.len());
        let message = Move { from: payload.as_ptr(), to: self.room.cast(), len: payload.len() };
        // SAFETY: all three buffers were vouched for and lie apart, and the payload is borrowed.
        unsafe { copy_both(message, self.rest.take(usize::MAX)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_is_copied_whenever_the_message_comes() {
        const LEN: usize = 3 * PIECE + 5;
        let given = Vec::from_iter((0..2 * LEN).map(|at| (1 + at % 251) as u8));
        for pieces in 0..6 {
            let (mut own, mut got) = (given[..LEN].to_vec(), vec![0; 2 * LEN]);
            let all = Buffer::bytes(got.as_mut_ptr(), 2 * LEN);
            let from = Buffer::bytes(own.as_mut_ptr(), LEN);
            let mut copy =
                SideCopy::new(&from, &all.items(0..LEN), &all.items(LEN..2 * LEN)).unwrap();
            (0..pieces).for_each(|_| copy.advance());
            assert_eq!(copy.is_done(), pieces >= 4);
            copy.finish_beside(&given[LEN..]);
            assert!(got == given && copy.is_done());
        }
    }

    #[test]
    fn buffers_that_overlap_or_differ_in_size_are_refused() {
        let mut bytes = [0; 40];
        let all = Buffer::bytes(bytes.as_mut_ptr(), 40);
        let accepts = |[from, to, room]: [_; 3]| {
            SideCopy::new(&all.items(from), &all.items(to), &all.items(room)).is_some()
        };
        assert!(accepts([0..10, 10..20, 20..30]));
        let wrong = [
            [1..11, 10..20, 20..30],
            [29..39, 10..20, 20..30],
            [0..10, 11..21, 20..30],
            [0..9, 10..20, 20..30],
            [0..10, 10..19, 20..30],
        ];
        assert_eq!(wrong.map(accepts), [false; 5]);
    }
}

//! Tells when the frames to a peer are worth a batch.

const SMALL: usize = 8 << 10;
/// So many frames start a batch.
const SHORT: u32 = 3;
/// After so many, the next run is a batch from its first frame on: programs repeat themselves.
const LONG: u32 = 8;

/// Small frames with no poll between them.
#[derive(Default)]
pub struct Run {
    /// The number of the poll before them.
    poll: u64,
    frames: u32,
}

impl Run {
    /// Counts a frame of `len` bytes. True if those that follow it should be batched.
    #[inline]
    pub fn add(&mut self, poll: u64, len: usize) -> bool {
        let was_long = self.frames >= LONG;
        let frames = if poll == self.poll && len <= SMALL { self.frames } else { 0 };
        *self = Self { poll, frames: frames.saturating_add(1) };
        len <= SMALL && (was_long || self.frames >= SHORT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_starts_with_the_third_small_frame_or_the_first_after_a_long_run() {
        let mut run = Run::default();
        let runs = [(2, 8), (7, 8), (8, SMALL), (8, 8), (1, 8), (8, 8), (8, SMALL + 1), (3, 8)];
        let starts = Vec::from_iter((1..).zip(runs).map(|(poll, (frames, len))| {
            Vec::from_iter((0..frames).map(|_| run.add(poll, len))).iter().position(|&it| it)
        }));
        assert_eq!(starts, [None, Some(2), Some(2), Some(0), Some(0), Some(2), None, Some(2)]);
    }
}

//! Which bytes of a window some rank has given. The rest must be left as they are in the file.

use std::ops::Range;

use crate::piece::Pattern;

/// One bit for each byte.
pub(crate) struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)])
    }

    pub fn add(&mut self, patterns: &[Pattern]) {
        for run in patterns.iter().flat_map(|pattern| pattern.runs()) {
            let (first, last) = (run.start / 64, (run.end - 1) / 64);
            let (head, tail) =
                (u64::MAX << (run.start % 64), u64::MAX >> (63 - (run.end - 1) % 64));
            if first == last {
                self.0[first] |= head & tail;
            } else {
                self.0[first] |= head;
                self.0[first + 1..last].fill(u64::MAX);
                self.0[last] |= tail;
            }
        }
    }

    /// The first byte from `from` on whose bit is `wanted`, or the end.
    fn find(&self, from: usize, wanted: bool) -> usize {
        let flip = if wanted { 0 } else { u64::MAX };
        let mut mask = u64::MAX << (from % 64);
        for (index, word) in self.0.iter().enumerate().skip(from / 64) {
            match (word ^ flip) & std::mem::replace(&mut mask, u64::MAX) {
                0 => {}
                bits => return 64 * index + bits.trailing_zeros() as usize,
            }
        }
        64 * self.0.len()
    }

    /// The longest runs of given bytes, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(end, true);
            end = self.find(start, false);
            (start < end).then_some(start..end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_those_of_a_plain_model() {
        for mut rng in (0..2000).map(fastrand::Rng::with_seed) {
            let (mut coverage, mut model) = (Coverage::new(512), [false; 512]);
            for _ in 0..rng.u8(..6) {
                let (offset, count) = (rng.u32(..512), rng.u32(1..4));
                let stride = (512 - offset) / count;
                let pattern = Pattern { offset, len: rng.u32(..=stride), stride, count };
                if pattern.len > 0 {
                    coverage.add(&[pattern]);
                    pattern.runs().for_each(|run| model[run].fill(true));
                }
            }
            let runs = Vec::from_iter(coverage.runs());
            assert!(runs.windows(2).all(|pair| pair[0].end < pair[1].start));
            assert!(runs.into_iter().flatten().eq((0..512).filter(|&byte| model[byte])));
        }
    }
}

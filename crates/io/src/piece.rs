//! What one rank has in one window of the file, in a form that is short enough to send.

use std::ops::Range;

use muster_datatype::{Basic, Datatype};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::view::Stretch;

/// The most patterns in a piece. What does not fit makes another.
pub(crate) const MOST_PATTERNS: usize = 2000;
/// A walk cannot stop halfway, so it goes in steps of this many bytes.
const STEP: usize = 64 << 10;

/// Evenly spaced runs of one length. Offsets count from the start of the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Pattern {
    pub offset: u32,
    pub len: u32,
    pub stride: u32,
    pub count: u32,
}

impl Pattern {
    /// False unless the run is the next of its kind.
    #[inline]
    fn extend(&mut self, offset: u32, len: u32) -> bool {
        let stride = if self.count == 1 { offset - self.offset } else { self.stride };
        let fits =
            len == self.len && offset == self.offset.wrapping_add(stride.wrapping_mul(self.count));
        if fits {
            (self.stride, self.count) = (stride, self.count + 1);
        }
        fits
    }

    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.count).map(move |run| (self.offset + run * self.stride) as usize);
        starts.map(move |start| start..start + self.len as usize)
    }
}

pub(crate) struct Piece {
    /// In the stretch.
    pub range: Range<usize>,
    pub patterns: Vec<Pattern>,
    /// Some run has found no room, so that no later one may be added.
    is_full: bool,
}

impl Piece {
    /// The first bytes of an ascending stretch that lie in `window`, from the offset `from` on.
    pub fn of(stretch: &Stretch, window: &Range<u64>, from: u64) -> Self {
        let (start, end) = (stretch.position(from), stretch.position(window.end));
        let mut piece = Self { range: start..start, patterns: Vec::new(), is_full: false };
        // The last run of a step may go on in the next.
        let (mut open, mut open_len) = (0, 0);
        for step in (start..end).step_by(STEP) {
            stretch.runs(step..end.min(step + STEP), |offset, len| {
                let offset = (offset - window.start) as u32;
                if offset != open + open_len {
                    piece.add(open, open_len);
                    (open, open_len) = (offset, 0);
                }
                open_len += len as u32;
            });
            if piece.is_full {
                break;
            }
        }
        piece.add(open, open_len);
        piece
    }

    #[inline]
    fn add(&mut self, offset: u32, len: u32) {
        if len == 0 || self.is_full {
            return;
        }
        if !self.patterns.last_mut().is_some_and(|last| last.extend(offset, len)) {
            self.is_full = self.patterns.len() == MOST_PATTERNS;
            if self.is_full {
                return;
            }
            self.patterns.push(Pattern { offset, len, stride: 0, count: 1 });
        }
        self.range.end += len as usize;
    }
}

/// The type that picks these runs out of their window.
pub(crate) fn datatype(patterns: &[Pattern]) -> Datatype {
    let (byte, valid) = (Datatype::basic(Basic::Byte), "a window is small enough for any type");
    let block = |&Pattern { len, stride, count, .. }: &Pattern| match count {
        1 => (i64::from(len), byte.clone()),
        _ => (1, Datatype::hvector(count.into(), len.into(), stride.into(), byte).expect(valid)),
    };
    let (lengths, types): (Vec<_>, Vec<_>) = patterns.iter().map(block).unzip();
    let offsets = Vec::from_iter(patterns.iter().map(|pattern| pattern.offset.into()));
    Datatype::new_struct(&lengths, &offsets, &Vec::from_iter(&types)).expect(valid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::View;

    fn stretch(lengths: &[i64], offsets: &[i64], extent: i64, len: usize) -> Stretch {
        let byte = Datatype::basic(Basic::Byte);
        let runs = Datatype::hindexed(lengths, offsets, byte).unwrap();
        let view = View::new(1000, byte, &Datatype::resized(&runs, 0, extent).unwrap());
        view.unwrap().stretch(0, len).unwrap()
    }

    #[test]
    fn regular_runs_are_one_pattern_however_many_steps_they_take() {
        let piece = Piece::of(&stretch(&[100], &[0], 300, 1 << 30), &(1050..3_001_000), 1050);
        let rest = Pattern { offset: 250, len: 100, stride: 300, count: 9999 };
        assert_eq!(piece.patterns, [Pattern { offset: 0, len: 50, stride: 0, count: 1 }, rest]);
        assert_eq!(piece.range, 50..1_000_000);
    }

    #[test]
    fn irregular_runs_fill_a_piece_and_go_on_in_the_next() {
        let (stretch, window) = (stretch(&[1, 2], &[0, 2], 5, 4500), 0..1 << 20);
        let first = Piece::of(&stretch, &window, 0);
        assert_eq!((first.patterns.len(), first.range), (MOST_PATTERNS, 0..3000));
        let second = Piece::of(&stretch, &window, stretch.offset(3000));
        assert_eq!((second.patterns[0].offset, second.range), (6000, 3000..4500));
    }
}

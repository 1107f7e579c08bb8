//! The tags of a process's partitioned sends.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;

const END: u32 = 1 << 31;

/// Gives out ranges in rotation, so that a freed send's messages are long gone when its tags return.
#[derive(Default)]
pub struct PartitionTags(Mutex<Ranges>);

#[derive(Default)]
struct Ranges {
    next: u32,
    /// The end of each that is in use, by its start.
    taken: BTreeMap<u32, u32>,
}

impl PartitionTags {
    pub(super) fn take(&self, count: u32) -> Option<Range<u32>> {
        let Ranges { next, taken } = &mut *self.0.lock();
        // From the last place, and then from the beginning.
        let start = [*next, 0].into_iter().find_map(|mut start| {
            loop {
                let end = start.checked_add(count.max(1)).filter(|&end| end <= END)?;
                match taken.range(..end).next_back() {
                    Some((_, &busy_until)) if busy_until > start => start = busy_until,
                    _ => return Some(start),
                }
            }
        })?;
        *next = start + count.max(1);
        taken.insert(start, *next);
        Some(start..*next)
    }

    pub(super) fn give_back(&self, start: u32) {
        self.0.lock().taken.remove(&start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_rotate_and_step_over_those_in_use() {
        let tags = PartitionTags::default();
        assert_eq!([4, 0, 3].map(|count| tags.take(count)), [Some(0..4), Some(4..5), Some(5..8)]);
        tags.give_back(0);
        assert_eq!(tags.take(END - 10), Some(8..END - 2));
        assert_eq!(tags.take(5), None);
        assert_eq!(tags.take(3), Some(0..3));
        tags.give_back(8);
        assert_eq!(tags.take(2), Some(8..10));
    }
}

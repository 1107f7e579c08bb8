//! Programs' buffers, which notice writes to their gaps and writes that come too late.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use muster_datatype::{Basic, Datatype};
use muster_engine::Buffer;

/// In every word that holds no data.
const UNUSED: u64 = 0xdead_dead_dead_dead;

/// How elements lie in memory. All have the same signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Dense,
    /// A gap follows each element.
    Strided,
    /// The extent is negative.
    Reversed,
    /// An item is two elements around a gap, so their number is even.
    Pairs,
}

pub(crate) struct Words {
    cells: Box<[AtomicU64]>,
    retired: AtomicBool,
}

impl Words {
    fn used(&self) -> usize {
        self.cells.iter().filter(|cell| cell.load(Relaxed) != UNUSED).count()
    }

    pub fn check_retirement(&self) {
        let late = self.retired.load(Relaxed) && self.used() > 0;
        assert!(!late, "a buffer was written after its request had ended");
    }
}

/// Some 64-bit elements, with a guard word at each end.
pub struct Memory {
    pub(crate) words: Arc<Words>,
    len: usize,
    layout: Layout,
    buffer: Buffer,
}

fn place(layout: Layout, len: usize, index: usize) -> usize {
    1 + match layout {
        Layout::Dense => index,
        Layout::Strided => 2 * index,
        Layout::Reversed => len.saturating_sub(index + 1),
        Layout::Pairs => index / 2 * 3 + index % 2 * 2,
    }
}

impl Memory {
    pub(crate) fn new(len: usize, layout: Layout, element: Basic) -> Self {
        let element = Datatype::basic(element);
        assert!(element.size() == 8 && (layout != Layout::Pairs || len.is_multiple_of(2)));
        let (datatype, count) = match layout {
            Layout::Dense => (Ok(element.clone()), len),
            Layout::Strided => (Datatype::resized(element, 0, 16), len),
            Layout::Reversed => (Datatype::resized(element, 0, -8), len),
            Layout::Pairs => (Datatype::vector(2, 1, 2, element), len / 2),
        };
        let end = place(layout, len, len).max(len + 1);
        let cells = (0..=end).map(|_| AtomicU64::new(UNUSED)).collect();
        let words = Arc::new(Words { cells, retired: false.into() });
        let base = words.cells.as_ptr().wrapping_add(place(layout, len, 0)).cast_mut().cast();
        // SAFETY: the items lie in cells, which the world keeps until no engine runs any more.
        let buffer = unsafe { Buffer::new(base, count, datatype.expect("the type is small")) };
        Self { words, len, layout, buffer }
    }

    /// All of the elements. It must not outlive the run.
    pub fn buffer(&self) -> Buffer {
        self.buffer.clone()
    }

    /// The first `count` items.
    pub fn first(&self, count: usize) -> Buffer {
        assert!(count <= self.buffer.count());
        // SAFETY: it is a part of `self.buffer`.
        unsafe { Buffer::new(self.buffer.base(), count, self.buffer.datatype().clone()) }
    }

    fn elements(&self) -> impl Iterator<Item = &AtomicU64> {
        (0..self.len).map(|index| &self.words.cells[place(self.layout, self.len, index)])
    }

    pub fn fill(&self, values: &[u64]) {
        assert_eq!(values.len(), self.len);
        self.elements().zip(values).for_each(|(cell, &value)| cell.store(value, Relaxed));
    }

    /// The elements. Fails if anything else has been written.
    pub fn values(&self) -> Vec<u64> {
        let values: Vec<_> = self.elements().map(|cell| cell.load(Relaxed)).collect();
        let used = values.iter().filter(|&&value| value != UNUSED).count();
        assert_eq!(self.words.used(), used, "a gap or a guard was written");
        values
    }

    /// Says that its requests have ended. A later read gets garbage, and a write fails the run.
    pub fn retire(self) {
        self.elements().for_each(|cell| cell.store(UNUSED, Relaxed));
        self.words.retired.store(true, Relaxed);
    }
}

/// The body of a user's reduction, for items of one element.
pub fn combine_words(left: &Buffer, right: &Buffer, combine: impl Fn(u64, u64) -> u64) {
    let datatype = right.datatype();
    assert!(datatype.size() == 8 && datatype.true_lb() == 0 && left.count() == right.count());
    for offset in (0..right.count() as isize).map(|index| index * datatype.extent()) {
        let word = |buffer: &Buffer| buffer.base().wrapping_offset(offset).cast::<u64>();
        // SAFETY: a reduction lends both buffers, which have the same type, to its function.
        unsafe { *word(right) = combine(*word(left), *word(right)) };
    }
}

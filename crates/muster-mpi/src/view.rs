//! The part of a file that a rank sees.

use std::ops::Range;

use muster_datatype::{Basic, Datatype, Order};

use crate::Plain;
use crate::data::width;

/// The items of a file that one rank sees, as if there were no others. It repeats to the end of
/// the file. Offsets in it count its items.
///
/// If its numbers make no sense, [`File::set_view`](crate::File::set_view) says so at all ranks.
#[derive(Clone, Debug)]
#[must_use]
pub struct View {
    displacement: u64,
    item: Datatype,
    pattern: Result<Datatype, muster_datatype::Error>,
}

fn signed(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl View {
    fn of<T: Plain>(
        pattern: impl FnOnce(&Datatype) -> Result<Datatype, muster_datatype::Error>,
    ) -> Self {
        let item = Datatype::new_contiguous(signed(width::<T>()), Datatype::basic(Basic::Byte));
        let item = item.expect("a type's size fits");
        Self { displacement: 0, pattern: pattern(&item), item }
    }

    /// Every item. A file begins with `View::all::<u8>()`.
    pub fn all<T: Plain>() -> Self {
        Self::of::<T>(|item| Ok(item.clone()))
    }

    /// These ranges out of every `period` items. They must rise. Ranks that take turns with
    /// records of ten have `View::ranges::<T>([10 * rank..10 * (rank + 1)], 10 * size)`.
    pub fn ranges<T: Plain>(ranges: impl IntoIterator<Item = Range<usize>>, period: usize) -> Self {
        let (lens, starts): (Vec<_>, Vec<_>) =
            ranges.into_iter().map(|range| (signed(range.len()), signed(range.start))).unzip();
        let extent = signed(period.saturating_mul(width::<T>()));
        Self::of::<T>(|item| {
            Datatype::resized(&Datatype::indexed(&lens, &starts, item)?, 0, extent)
        })
    }

    /// A box, with a range on each axis, in an array of this shape whose last index varies fastest.
    pub fn subarray<T: Plain, const AXES: usize>(
        shape: [usize; AXES],
        part: [Range<usize>; AXES],
    ) -> Self {
        let lens = part.each_ref().map(|range| signed(range.len()));
        let (shape, starts) = (shape.map(signed), part.map(|range| signed(range.start)));
        // A rank may be left with nothing, which the standard's subarray cannot say.
        Self::of::<T>(|item| match lens.contains(&0) {
            true => Datatype::new_contiguous(0, item),
            false => Datatype::subarray(&shape, &lens, &starts, Order::C, item),
        })
    }

    /// Begins so many bytes into the file, as after a header.
    pub fn after(self, bytes: u64) -> Self {
        Self { displacement: bytes, ..self }
    }

    pub(crate) fn checked(&self) -> muster_io::Result<muster_io::View> {
        let refuse = |cause: &dyn std::fmt::Display| {
            muster_io::Error::refused(muster_io::Class::Arg, format!("the view is wrong: {cause}"))
        };
        let pattern = self.pattern.as_ref().map_err(|cause| refuse(cause))?;
        if pattern.goes_back() || pattern.true_lb() + pattern.true_extent() > pattern.extent() {
            return Err(refuse(&"its ranges must rise, and end within its period"));
        } else if self.displacement > i64::MAX as u64 {
            return Err(refuse(&"it begins past the end of any file"));
        }
        muster_io::View::new(self.displacement, &self.item, pattern)
    }
}

//! The size and the bounds of a type map. Every operation gives `None` on overflow.

use crate::basic::{Basic, Form};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub size: usize,
    pub lb: isize,
    pub extent: isize,
    pub true_lb: isize,
    pub true_extent: isize,
    alignment: u8,
    /// A bound that a marker set outranks those of plain data.
    marked_lb: bool,
    marked_ub: bool,
}

impl Bounds {
    pub const EMPTY: Bounds = Bounds {
        size: 0,
        lb: 0,
        extent: 0,
        true_lb: 0,
        true_extent: 0,
        alignment: 1,
        marked_lb: false,
        marked_ub: false,
    };

    pub const fn basic(basic: Basic) -> Bounds {
        let true_extent = match basic.form() {
            Form::Pair(value, index) => value.size().next_multiple_of(index.size()) + index.size(),
            _ => basic.size(),
        };
        Bounds {
            size: basic.size(),
            extent: true_extent.next_multiple_of(basic.alignment()) as isize,
            true_extent: true_extent as isize,
            alignment: basic.alignment() as u8,
            marked_lb: matches!(basic, Basic::Lb),
            marked_ub: matches!(basic, Basic::Ub),
            ..Bounds::EMPTY
        }
    }

    fn is_empty(&self) -> bool {
        self.size == 0 && !self.marked_lb && !self.marked_ub
    }

    /// Both upper bounds must fit too; the other operations rely on it.
    fn checked(self) -> Option<Bounds> {
        isize::try_from(self.size).ok()?;
        self.lb.checked_add(self.extent)?;
        self.true_lb.checked_add(self.true_extent)?;
        Some(self)
    }

    /// `count` copies whose displacements range from `low` to `high`.
    pub fn spread(mut self, count: usize, low: isize, high: isize) -> Option<Bounds> {
        if count == 0 || self.is_empty() {
            return Some(Bounds::EMPTY);
        }
        let width = high.checked_sub(low)?;
        self.size = self.size.checked_mul(count)?;
        self.lb = self.lb.checked_add(low)?;
        self.extent = self.extent.checked_add(width)?;
        if self.size > 0 {
            self.true_lb = self.true_lb.checked_add(low)?;
            self.true_extent = self.true_extent.checked_add(width)?;
        }
        self.checked()
    }

    pub fn repeated(self, count: usize, stride: isize) -> Option<Bounds> {
        let last = stride.checked_mul(isize::try_from(count.saturating_sub(1)).ok()?)?;
        self.spread(count, last.min(0), last.max(0))
    }

    pub fn shifted(self, by: isize) -> Option<Bounds> {
        self.spread(1, by, by)
    }

    pub fn joined(self, other: Bounds) -> Option<Bounds> {
        if self.is_empty() || other.is_empty() {
            return Some(if self.is_empty() { other } else { self });
        }
        let (a, b) = (self, other);
        let lb = (!a.marked_lb, a.lb).min((!b.marked_lb, b.lb)).1;
        let ub = (a.marked_ub, a.lb + a.extent).max((b.marked_ub, b.lb + b.extent)).1;
        let true_lb = (a.size == 0, a.true_lb).min((b.size == 0, b.true_lb)).1;
        let true_ub =
            (a.size > 0, a.true_lb + a.true_extent).max((b.size > 0, b.true_lb + b.true_extent)).1;
        Bounds {
            size: a.size.checked_add(b.size)?,
            lb,
            extent: ub.checked_sub(lb)?,
            true_lb,
            true_extent: true_ub.checked_sub(true_lb)?,
            alignment: a.alignment.max(b.alignment),
            marked_lb: a.marked_lb || b.marked_lb,
            marked_ub: a.marked_ub || b.marked_ub,
        }
        .checked()
    }

    /// Rounds the extent up as a C compiler does for a struct.
    pub fn padded(mut self) -> Option<Bounds> {
        if !self.marked_ub {
            let padding = self.extent.wrapping_neg().rem_euclid(self.alignment.into());
            self.extent = self.extent.checked_add(padding)?;
        }
        self.checked()
    }

    pub fn resized(self, lb: isize, extent: isize) -> Option<Bounds> {
        Bounds { lb, extent, marked_lb: true, marked_ub: true, ..self }.checked()
    }
}

//! The data that an operation names in a window, and what operations do to it.

use std::collections::BTreeMap;
use std::ops::Range;

use muster_datatype::{Basic, Cursor, Datatype, Kernel, Op};
use parking_lot::RwLock;

use super::mapping::Mapping;
use super::{Error, Result, Window};
use crate::Buffer;
use crate::buffer::Scratch;

/// What a process's server shares with its other threads.
pub struct Exposed {
    pub mapping: Mapping,
    /// The start and end of each piece of a dynamic window.
    pub attached: Option<RwLock<BTreeMap<usize, usize>>>,
}

/// Items at an address. Their size and span do not overflow.
pub struct Place<'a> {
    pub address: usize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

impl Exposed {
    /// The place as a buffer, unless the window is dynamic and lacks some of it.
    ///
    /// # Safety
    /// In any other window, the place lies within a part that this process can load from. The
    /// buffer is not used once the window is freed.
    #[inline(always)]
    pub unsafe fn buffer(&self, place: &Place) -> Option<Buffer> {
        if self.attached.as_ref().is_some_and(|attached| !covers(&attached.read(), place)) {
            return None;
        }
        let base = std::ptr::with_exposed_provenance_mut(place.address);
        // SAFETY: the program has lent the memory to the window, and its epochs keep others off.
        Some(unsafe { Buffer::new(base, place.count, place.datatype.clone()) })
    }
}

fn covers(attached: &BTreeMap<usize, usize>, place: &Place) -> bool {
    let holds = |offsets: Range<isize>| {
        let [mut start, end] =
            [offsets.start, offsets.end].map(|offset| place.address.wrapping_add_signed(offset));
        // Pieces may adjoin.
        while let Some((_, &next)) =
            attached.range(..=start).next_back().filter(|(_, next)| **next > start && start < end)
        {
            start = next;
        }
        start >= end
    };
    place.datatype.span(place.count).is_some_and(holds) || {
        let (mut cursor, mut all) = (Cursor::new(place.datatype, place.count), true);
        cursor.runs(cursor.remaining(), |at, len| all &= holds(at..at + len as isize));
        all
    }
}

impl Window {
    /// # Safety
    /// The memory stays readable and writable until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        let mut attached = self.attachments()?.write();
        let start = base.expose_provenance();
        let end = start.saturating_add(size);
        if size == 0 {
            return Ok(());
        }
        if let Some((&other, _)) = attached.range(..end).next_back().filter(|it| *it.1 > start) {
            return Err(Error::Overlap(other));
        }
        attached.insert(start, end);
        Ok(())
    }

    /// Attaching no bytes leaves no record, so detaching what is unknown is no error.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.attachments()?.write().remove(&base.addr());
        Ok(())
    }

    fn attachments(&self) -> Result<&RwLock<BTreeMap<usize, usize>>> {
        self.exposed.attached.as_ref().ok_or(Error::NotDynamic)
    }
}

/// The first `count` elements of a buffer, if they are an array of `basic` as they lie.
#[inline(always)]
pub fn as_array(buffer: &Buffer, basic: Basic, count: usize) -> Option<Buffer> {
    let element = Datatype::basic(basic);
    let base = match buffer.datatype().predefined() {
        Some(own) if own == basic => buffer.base(),
        _ if element.extent() == element.size() as isize => buffer.as_bytes()?.base(),
        _ => return None,
    };
    assert!(count * element.size() <= buffer.size());
    // SAFETY: these are the same bytes.
    Some(unsafe { Buffer::new(base, count, element.clone()) })
}

/// Combines the origin's elements into the first of the target's. `op` is defined for them.
#[inline(always)]
pub fn combine(target: &Buffer, origin: &Buffer, op: Op) -> crate::Result<()> {
    let basic = match (op, target.datatype().uniform()) {
        (Op::Replace, _) => {
            target.copy_from(origin);
            return Ok(());
        }
        (Op::NoOp, _) | (_, None) => return Ok(()),
        (_, Some(basic)) => basic,
    };
    let kernel =
        Kernel::accumulating(op, Datatype::basic(basic)).expect("the origin has checked it");
    let count = match origin.datatype().predefined() {
        Some(own) if own == basic => origin.count(),
        _ => origin.size() / basic.size(),
    };
    match (as_array(target, basic, count), as_array(origin, basic, count)) {
        (Some(target), Some(origin)) => target.reduce(kernel, &target, &origin),
        _ => combine_staged(target, origin, kernel, basic, count)?,
    }
    Ok(())
}

#[inline(never)]
fn combine_staged(
    target: &Buffer,
    origin: &Buffer,
    kernel: Kernel,
    basic: Basic,
    count: usize,
) -> crate::Result<()> {
    let mut scratch = Scratch::default();
    // SAFETY: it has no items.
    let model = unsafe { Buffer::new(std::ptr::null_mut(), 0, Datatype::basic(basic).clone()) };
    let mut stage = |data| scratch.like(&model, count).inspect(|copy| copy.copy_from(data));
    let right = as_array(origin, basic, count).map_or_else(|| stage(origin), Ok)?;
    match as_array(target, basic, count) {
        Some(left) => left.reduce(kernel, &left, &right),
        None => {
            let left = stage(target)?;
            left.reduce(kernel, &left, &right);
            target.copy_from(&left);
        }
    }
    Ok(())
}

/// The largest element that can be compared and swapped.
pub const MAX_SWAPPED: usize = 16;

/// Stores `new` if the target equals `expected`. All three have one size.
pub fn swap_if_equal(target: &Buffer, new: &Buffer, expected: &Buffer, result: &Buffer) {
    let len = target.size();
    let [old, new, expected] = [target, new, expected].map(|buffer| {
        let mut bytes = [0; MAX_SWAPPED];
        buffer.read(&mut bytes[..len]);
        bytes
    });
    if old == expected {
        target.write(&new[..len]);
    }
    result.write(&old[..len]);
}

//! Copies in two halves side by side, so that two of the CPU's prefetchers are at work. More lanes
//! crowd the sets of its nearest cache.

use super::Move;

const LINE: usize = 64;
const STEP: usize = 128;

/// Copies up to the start of a line of the target.
///
/// # Safety
/// As for [`copy`].
#[inline(always)]
unsafe fn align(all: &mut Move) {
    // SAFETY: the caller's promise is the same.
    unsafe { all.from.copy_to_nonoverlapping(all.to, LINE) };
    all.take(all.to.addr().wrapping_neg() % LINE);
}

/// # Safety
/// As for `copy_nonoverlapping`, and the step is within `all`.
#[inline(always)]
unsafe fn step(all: Move, at: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe { all.from.add(at).copy_to_nonoverlapping(all.to.add(at), STEP) }
}

/// # Safety
/// As for `copy_nonoverlapping`, for at least a line. The CPU has AVX2.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    let mut rest = Move { from, to, len };
    // SAFETY: the head, the lanes and the rest make up the range.
    unsafe {
        align(&mut rest);
        let lane = rest.len / (2 * STEP) * STEP;
        let lanes = rest.take(2 * lane);
        for at in (0..lane).step_by(STEP) {
            step(lanes, at);
            step(lanes, lane + at);
        }
        rest.from.copy_to_nonoverlapping(rest.to, rest.len);
    }
}

/// [`copy`] of `far`, with as much of `near` as a third lane.
///
/// # Safety
/// As for [`super::copy_both`], and as for [`copy`] for each.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn copy_both(mut far: Move, mut near: Move) {
    // SAFETY: the head, the lanes and the rest make up each range.
    unsafe {
        align(&mut far);
        align(&mut near);
        let lane = far.len.min(near.len) / (2 * STEP) * STEP;
        let (lanes, third) = (far.take(2 * lane), near.take(2 * lane));
        for at in (0..lane).step_by(STEP) {
            step(lanes, at);
            step(third, 2 * at);
            step(lanes, lane + at);
            step(third, 2 * at + STEP);
        }
        far.copy();
        near.copy();
    }
}

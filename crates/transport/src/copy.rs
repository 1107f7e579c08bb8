//! Copies of payloads.

/// `copy_nonoverlapping`, with no call for the commonest sizes.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        match len {
            8 => from.copy_to_nonoverlapping(to, 8),
            4 => from.copy_to_nonoverlapping(to, 4),
            0 => {}
            _ if len > PIECE => copy_long(from, to, len),
            _ => from.copy_to_nonoverlapping(to, len),
        }
    }
}

/// Up to this size glibc copies with vector instructions, and not with `rep movsb`.
const PIECE: usize = 2048;

/// On AMD's Zen 3, `rep movsb` is ten times slower if the two addresses lie almost, but not quite,
/// at the same place in their pages, as a buffer from `malloc` and a page do.
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    let is_awkward = (1..64).contains(&(to.addr().wrapping_sub(from.addr()) % 4096));
    let piece = if is_awkward { PIECE } else { len };
    for at in (0..len).step_by(piece) {
        // SAFETY: the piece lies inside both ranges.
        unsafe { from.add(at).copy_to_nonoverlapping(to.add(at), piece.min(len - at)) };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_distance_copies_exactly_its_bytes() {
        let source: Vec<u8> = (0..5 * 4096).map(|index| (index % 251) as u8).collect();
        for len in [0, 1, 4, 8, 9, 2048, 2049, 4096, 10_000] {
            for shift in 0..4096 {
                let mut target = vec![255; 4096 + len + 1];
                // SAFETY: both have `len` bytes there.
                unsafe { super::copy(source.as_ptr(), target[shift..].as_mut_ptr(), len) };
                assert_eq!(target[shift..shift + len], source[..len]);
                assert_eq!(target[shift + len], 255);
            }
        }
    }
}

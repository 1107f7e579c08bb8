use super::Move;

fn check(lengths: impl IntoIterator<Item = usize>, copy: unsafe fn(*const u8, *mut u8, usize)) {
    let source: Vec<u8> = (0..5 * 4096).map(|index| (1 + index % 251) as u8).collect();
    for len in lengths {
        for shift in 0..4096 {
            let mut target = vec![255; 4096 + len + 1];
            // SAFETY: both have `len` bytes there.
            unsafe { copy(source.as_ptr(), target[shift..].as_mut_ptr(), len) };
            assert_eq!(target[shift..shift + len], source[..len]);
            assert_eq!(target[shift + len], 255);
            assert!(target[..shift].last().is_none_or(|&before| before == 255));
        }
    }
}

#[test]
fn every_length_and_distance_copies_exactly_its_bytes() {
    check((0..=33).chain([2048, 2049, 4096, 10_000]), super::copy);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn so_do_the_ways_that_other_processors_take() {
    check([0, 1, 2049, 4096, 10_000], super::copy_string);
    if std::arch::is_x86_feature_detected!("avx2") {
        check([2049, 4096, 10_000], super::lanes::copy);
    }
}

fn check_both(copy_both: unsafe fn(Move, Move), lengths: &[usize]) {
    let source: Vec<u8> = (0..12_000).map(|index| (1 + index % 251) as u8).collect();
    let pairs = lengths.iter().flat_map(|&far| lengths.iter().map(move |&near| (far, near)));
    for ((far, near), shift) in pairs.flat_map(|pair| (0..64).map(move |shift| (pair, shift))) {
        let (mut target, mut expected) = (vec![255; 24_000], vec![255; 24_000]);
        let base = target.as_mut_ptr();
        let mut plan = |from: usize, to: usize, len| {
            expected[to..to + len].copy_from_slice(&source[from..from + len]);
            Move { from: source[from..].as_ptr(), to: base.wrapping_add(to), len }
        };
        // SAFETY: both are inside the vectors, and their targets lie apart.
        unsafe { copy_both(plan(0, shift, far), plan(7, 12_000 + 3 * shift, near)) };
        assert!(target == expected, "{far} and {near} bytes at {shift}");
    }
}

#[test]
fn two_copies_side_by_side_are_exact_whatever_their_lengths() {
    check_both(super::copy_both, &[0, 1, 63, 2048, 2049, 10_000]);
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        check_both(super::lanes::copy_both, &[64, 2049, 4096, 10_000]);
    }
}

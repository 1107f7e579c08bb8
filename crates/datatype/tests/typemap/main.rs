//! Random datatypes against the written-out type map.

mod model;

use fastrand::Rng;
use muster_datatype::{Basic, Cursor, Datatype, copy};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Random memory that covers some offsets, with a margin.
#[derive(Clone, Debug, PartialEq)]
struct Memory {
    bytes: Vec<u8>,
    low: isize,
}

impl Memory {
    fn around(offsets: &[isize], rng: &mut Rng) -> Memory {
        let low = offsets.iter().min().unwrap_or(&0) - 33;
        let mut bytes = vec![0; (offsets.iter().max().unwrap_or(&0) + 33 - low) as usize];
        rng.fill(&mut bytes);
        Memory { bytes, low }
    }

    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.low)
    }

    fn at(&mut self, offset: isize) -> &mut u8 {
        &mut self.bytes[(offset - self.low) as usize]
    }
}

fn overlaps(offsets: &[isize]) -> bool {
    let mut sorted = offsets.to_vec();
    sorted.sort();
    sorted.windows(2).any(|pair| pair[0] == pair[1])
}

/// A datatype, a count, and the offset of each packed byte.
fn buffer(rng: &mut Rng) -> (Datatype, usize, Vec<isize>) {
    let (datatype, map) = model::random(rng, 3);
    let count = rng.usize(0..if datatype.size() < 100 { 12 } else { 3 });
    (datatype, count, map.bytes(count))
}

/// Cuts `0..total` into ranges, in random order.
fn pieces(total: usize, rng: &mut Rng) -> Vec<std::ops::Range<usize>> {
    let mut cuts: Vec<_> = (0..rng.u8(..6)).map(|_| rng.usize(0..=total)).collect();
    cuts.extend([0, total]);
    cuts.sort();
    let mut pieces: Vec<_> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
    rng.shuffle(&mut pieces);
    pieces
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bounds(seed: u64) {
        let (datatype, map) = model::random(&mut Rng::with_seed(seed), 3);
        let bytes = map.bytes(1);
        prop_assert_eq!(datatype.size(), bytes.len());
        prop_assert_eq!((datatype.lb() as i64, datatype.ub() as i64), (map.lb(), map.ub()));
        let span = |bytes: &[isize]| {
            *bytes.iter().min().unwrap_or(&0)..bytes.iter().max().map_or(0, |last| last + 1)
        };
        prop_assert_eq!(datatype.true_lb()..datatype.true_lb() + datatype.true_extent(), span(&bytes));
        for count in 1..3 {
            let bytes = map.bytes(count);
            prop_assert_eq!(datatype.span(count), Some(span(&bytes)));
            let gapless = bytes.windows(2).all(|pair| pair[1] == pair[0] + 1);
            prop_assert_eq!(datatype.contiguous(count), gapless.then_some(span(&bytes).start));
        }
    }

    #[test]
    fn pack_and_unpack_in_pieces(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (datatype, count, offsets) = buffer(rng);
        let (mut source, mut target) = (Memory::around(&offsets, rng), Memory::around(&offsets, rng));
        let mut cursor = Cursor::new(&datatype, count);
        let mut expected = target.clone();
        for piece in pieces(offsets.len(), rng) {
            let mut packed = vec![7; piece.len() + 1];
            cursor.seek(piece.start);
            // SAFETY: the memory covers the type map, and `packed` holds the piece.
            unsafe { cursor.pack(source.base(), packed.as_mut_ptr(), piece.len()) };
            prop_assert_eq!(cursor.position(), piece.end);
            let wanted = offsets[piece.clone()].iter().map(|&at| *source.at(at)).chain([7]);
            prop_assert_eq!(&packed, &wanted.collect::<Vec<_>>());

            cursor.seek(piece.start);
            // SAFETY: as above.
            unsafe { cursor.unpack(target.base(), packed.as_ptr(), piece.len()) };
            offsets[piece].iter().for_each(|&at| *expected.at(at) = *source.at(at));
            prop_assert!(target == expected);
        }
    }

    #[test]
    fn a_layout_gives_the_same_bytes(seed: u64) {
        let (datatype, count, offsets) = buffer(&mut Rng::with_seed(seed));
        let words = datatype.layout();
        let copy = Datatype::from_layout(&words, Basic::Byte).unwrap();
        let mut bytes = Vec::new();
        Cursor::new(&copy, count).runs(offsets.len(), |at, len| bytes.extend(at..at + len as isize));
        prop_assert_eq!((bytes, copy.span(count)), (offsets, datatype.span(count)));
        prop_assert!(Datatype::from_layout(&words[..words.len() - 1], Basic::Byte).is_none());
    }

    #[test]
    fn runs(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (datatype, count, offsets) = buffer(rng);
        let mut cursor = Cursor::new(&datatype, count);
        for piece in pieces(offsets.len(), rng) {
            let longest = offsets[piece.clone()].chunk_by(|a, b| a + 1 == *b);
            let mut runs = Vec::new();
            cursor.seek(piece.start);
            cursor.runs(piece.len(), |at, len| runs.push((at, len)));
            prop_assert_eq!(runs, longest.map(|run| (run[0], run.len())).collect::<Vec<_>>());
        }
        cursor.seek(0);
        let stepped = std::iter::from_fn(|| cursor.next_run(rng.usize(1..40)));
        let stepped: Vec<_> = stepped.flat_map(|(at, len)| at..at + len as isize).collect();
        prop_assert_eq!(stepped, offsets);
    }

    #[test]
    fn typed_copy(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (from, from_count, reads) = buffer(rng);
        let (to, to_count, writes) =
            std::iter::repeat_with(|| buffer(rng)).find(|buffer| !overlaps(&buffer.2)).unwrap();
        let (mut source, mut target) = (Memory::around(&reads, rng), Memory::around(&writes, rng));
        let mut expected = target.clone();
        reads.iter().zip(&writes).for_each(|(&read, &write)| *expected.at(write) = *source.at(read));
        // SAFETY: each memory covers its type map.
        let copied = unsafe { copy(source.base(), &from, from_count, target.base(), &to, to_count) };
        prop_assert_eq!(copied, reads.len().min(writes.len()));
        prop_assert!(target == expected);
    }

    #[test]
    fn elements(seed: u64) {
        let (datatype, map) = model::random(&mut Rng::with_seed(seed), 3);
        let mut bytes = 0;
        for (count, &(_, size)) in map.elements.iter().chain(&map.elements).enumerate() {
            prop_assert_eq!(datatype.elements(bytes), Some(count));
            prop_assert_eq!(datatype.bytes_of_elements(count), Some(bytes));
            prop_assert!(size == 1 || datatype.elements(bytes + 1).is_none());
            bytes += size as usize;
        }
    }

    #[test]
    fn external32_reverses_each_element(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let mut types = std::iter::repeat_with(|| model::random(rng, 3));
        // A long double changes its format too.
        let (datatype, map) = types.find(|(_, map)| map.elements.iter().all(|e| e.1 < 16)).unwrap();
        let offsets = map.bytes(2);
        let (mut source, mut target) = (Memory::around(&offsets, rng), Memory::around(&offsets, rng));
        let mut wanted: Vec<_> = offsets.iter().map(|&at| *source.at(at)).collect();
        map.elements.iter().chain(&map.elements).fold(0, |start, &(_, size)| {
            wanted[start..][..size as usize].reverse();
            start + size as usize
        });
        let mut expected = target.clone();
        offsets.iter().for_each(|&at| *expected.at(at) = *source.at(at));
        let mut packed = vec![0; 2 * datatype.external32_size()];
        // SAFETY: each memory covers the type map, and `packed` holds both items.
        unsafe {
            datatype.pack_external32(source.base(), 2, packed.as_mut_ptr());
            datatype.unpack_external32(target.base(), 2, packed.as_ptr());
        }
        prop_assert_eq!(packed, wanted);
        prop_assert!(target == expected);
    }
}

/// Each block length has its own loop, and long copies go in batches.
#[test]
fn long_copies_of_every_block_length() {
    let rng = &mut Rng::with_seed(1);
    let byte = Datatype::basic(Basic::Byte);
    for len in 1..=70 {
        let record = Datatype::hindexed(&[len, 3], &[0, len + 1], byte).unwrap();
        let strided = Datatype::vector(1001, len + 3, len + 5, byte).unwrap();
        let len = len as isize;
        let reads = (0..1001 * (len + 4)).filter(|at| at % (len + 4) != len).collect::<Vec<_>>();
        let writes =
            (0..1001 * (len + 5)).filter(|at| at % (len + 5) < len + 3).collect::<Vec<_>>();
        let (mut source, mut target) = (Memory::around(&reads, rng), Memory::around(&writes, rng));
        let mut expected = target.clone();
        reads.iter().zip(&writes).for_each(|(&r, &w)| *expected.at(w) = *source.at(r));
        // SAFETY: each memory covers its type map.
        unsafe { copy(source.base(), &record, 1001, target.base(), &strided, 1) };
        assert!(target == expected, "blocks of {len}");
    }
}

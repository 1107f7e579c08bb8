//! The bytes come from structures with the fields of `lustre_user.h`, not from the offsets in use.

use zerocopy::{Immutable, IntoBytes};

use super::*;

#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct LovUserMd {
    magic: u32,
    pattern: u32,
    object_id: [u64; 2],
    stripe_size: u32,
    stripe_count: u16,
    stripe_offset: u16,
}

#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct LovCompMd {
    magic: u32,
    size: u32,
    layout_gen: u32,
    flags: u16,
    entry_count: u16,
    mirror_count: u16,
    padding: [u16; 7],
}

#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct LovCompMdEntry {
    id: u32,
    flags: u32,
    extent: [u64; 2],
    offset: u32,
    size: u32,
    layout_gen: u32,
    timestamp: u64,
    padding: u32,
}

const MIB: u64 = 1 << 20;

/// With room for two objects.
fn plain_bytes(magic: u32, stripe_size: u64, stripe_count: u16) -> Vec<u8> {
    let stripe_size = stripe_size as u32;
    let head = LovUserMd { magic, pattern: 1, stripe_size, stripe_count, ..Default::default() };
    [head.as_bytes(), &[7; 48]].concat()
}

fn composite_bytes(parts: &[([u64; 2], u64, u16)]) -> Vec<u8> {
    let entry_count = parts.len() as u16;
    let head = LovCompMd { magic: 0x0BD6_0BD0, entry_count, ..Default::default() };
    let (mut bytes, mut blobs) = (head.as_bytes().to_vec(), Vec::new());
    for &(extent, size, count) in parts {
        let offset = size_of_val(&head) + parts.len() * size_of::<LovCompMdEntry>() + blobs.len();
        let entry = LovCompMdEntry { extent, offset: offset as u32, ..Default::default() };
        bytes.extend(entry.as_bytes());
        blobs.extend(plain_bytes(0x0BD1_0BD0, size, count));
    }
    [bytes, blobs].concat()
}

fn component(end: u64, size: u64, count: u64) -> Component {
    Component { end, stripes: Stripes { size, count } }
}

#[test]
fn a_plain_layout_covers_the_file() {
    for magic in [0x0BD1_0BD0, 0x0BD3_0BD0] {
        assert_eq!(parse(&plain_bytes(magic, MIB, 2)), Some(vec![component(u64::MAX, MIB, 2)]));
    }
}

#[test]
fn a_composite_layout_gives_the_parts_of_its_first_mirror() {
    let bytes = composite_bytes(&[
        ([0, MIB], MIB, 0),
        ([MIB, 64 * MIB], MIB, 4),
        ([64 * MIB, u64::MAX], 4 * MIB, 0xffff),
        ([0, u64::MAX], 2 * MIB, 8),
    ]);
    let expected =
        [component(MIB, MIB, 0), component(64 * MIB, MIB, 4), component(u64::MAX, 4 * MIB, 0)];
    assert_eq!(parse(&bytes).unwrap(), expected);
}

#[test]
fn a_foreign_or_cut_layout_is_unknown() {
    assert_eq!(parse(&plain_bytes(0x0BD7_0BD0, MIB, 2)), None);
    assert_eq!(parse(&composite_bytes(&[])), None);
    let bytes = composite_bytes(&[([0, u64::MAX], MIB, 2)]);
    assert!((0..32 + 48 + 30).all(|len| parse(&bytes[..len]).is_none()));
}

#[test]
fn a_request_is_a_plain_layout_with_any_first_target() {
    let expected = LovUserMd {
        magic: 0x0BD1_0BD0,
        pattern: 1,
        stripe_size: 2 << 20,
        stripe_count: 6,
        stripe_offset: 0xffff,
        ..Default::default()
    };
    assert_eq!(request(Stripes { size: 2 * MIB, count: 6 }), expected.as_bytes());
}

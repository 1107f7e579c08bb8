//! Displacements that leave the object at the base, where the optimiser can see that base.

use muster_datatype::{Basic, Cursor, Datatype, Kernel, Op, copy};
use std::ptr::{null, null_mut};

fn word() -> &'static Datatype {
    Datatype::basic(Basic::Uint64)
}

fn address(place: *mut u64) -> i64 {
    place.expose_provenance() as i64
}

fn words_at(displacements: &[i64]) -> Datatype {
    Datatype::hindexed_block(1, displacements, word()).unwrap()
}

#[test]
fn a_copy_reaches_absolute_addresses_from_a_null_base() {
    let (mut from, mut to) = (7, 0);
    let (source, target) = (words_at(&[address(&raw mut from)]), words_at(&[address(&raw mut to)]));
    // SAFETY: the displacements are the addresses of the two variables.
    let copied = unsafe { copy(null(), &source, 1, null_mut(), &target, 1) };
    assert_eq!((copied, to), (8, 7));
}

#[test]
fn a_copy_reaches_one_variable_from_another() {
    let (mut base, mut other) = (1, 2);
    let target = words_at(&[address(&raw mut other) - address(&raw mut base)]);
    // SAFETY: the displacement leads from `base` to `other`.
    unsafe { copy([7u64].as_ptr().cast(), word(), 1, (&raw mut base).cast(), &target, 1) };
    assert_eq!((base, other), (1, 7));
}

#[test]
fn every_copy_loop_reaches_separate_variables() {
    let mut cells = [(); 5].map(|()| Box::new(0u64));
    let addresses = cells.each_mut().map(|cell| address(&raw mut **cell));
    // Two blocks make a strided loop, and more an indexed one.
    for count in [2, 5] {
        let values = [1, 2, 3, 4, 5].map(|value| value * count as u64);
        let mut cursor = Cursor::new(&words_at(&addresses[..count]), 1);
        // SAFETY: the displacements are the addresses of the cells.
        unsafe { cursor.unpack(null_mut(), values.as_ptr().cast(), 8 * count) };
        assert_eq!(cells.each_ref().map(|cell| **cell)[..count], values[..count]);
    }
}

#[test]
fn a_reduction_reaches_absolute_addresses_from_a_null_base() {
    let (mut one, mut other) = (3, 4);
    let both = words_at(&[address(&raw mut one), address(&raw mut other)]);
    // SAFETY: the displacements are the addresses of the two variables.
    unsafe { Kernel::new(Op::Prod, &both).unwrap().apply(&both, null(), null(), null_mut(), 1) };
    assert_eq!((one, other), (9, 16));
}

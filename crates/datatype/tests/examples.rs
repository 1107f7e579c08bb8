//! Known answers, limits and refusals.

use muster_datatype::Basic::*;
use muster_datatype::{
    Basic, Cursor, Datatype, Distribution, Error, Kernel, MAX_DEPTH, Op, Order, TypeClass,
};

fn of(basic: Basic) -> &'static Datatype {
    Datatype::basic(basic)
}

#[test]
fn pairs_are_laid_out_as_c_structs() {
    for (pair, size, true_extent, extent) in
        [(ShortInt, 6, 8, 8), (DoubleInt, 12, 12, 16), (LongDoubleInt, 20, 20, 32)]
    {
        let pair = of(pair);
        assert_eq!((pair.size(), pair.true_extent(), pair.extent()), (size, true_extent, extent));
    }
}

#[test]
fn markers_outrank_data_and_padding() {
    let marked = Datatype::new_struct(&[1; 3], &[-3, 0, 6], &[of(Lb), of(Int), of(Ub)]).unwrap();
    let two = Datatype::new_contiguous(2, &marked).unwrap();
    assert_eq!((two.lb(), two.ub(), two.true_lb(), two.true_extent()), (-3, 15, 0, 13));
    let outer = Datatype::new_struct(&[1, 1], &[0, 100], &[&marked, of(Double)]).unwrap();
    assert_eq!((outer.lb(), outer.extent()), (-3, 9));
    let padded = Datatype::new_struct(&[1, 1], &[0, 8], &[of(Double), of(Char)]).unwrap();
    assert_eq!(padded.extent(), 16);
}

#[test]
fn choices_of_predefined_types() {
    assert!(Basic::ALL.iter().all(|&basic| Basic::from_name(basic.name()) == Some(basic)));
    assert_eq!(Basic::f90_real(Some(7), None), Ok(Real8));
    assert_eq!(Basic::f90_complex(Some(6), Some(37)), Ok(Complex8));
    assert_eq!(Basic::f90_real(Some(33), Some(308)), Ok(Real16));
    assert_eq!(Basic::f90_real(None, None), Err(Error::NoPrecisionOrRange));
    assert_eq!(Basic::f90_integer(10), Ok(Integer8));
    assert_eq!(Basic::match_size(TypeClass::Complex, 16), Ok(Complex16));
    assert_eq!(Basic::match_size(TypeClass::Real, 3), Err(Error::NoSuchSize { size: 3 }));
    assert_eq!(Basic::value_index(Double, Int), Some(DoubleInt));
    assert_eq!(Basic::value_index(Int, Double), None);
}

#[test]
fn refusals_name_their_cause() {
    let (int, block) = (of(Int), [Distribution::Block(Some(2))]);
    for (refused, message) in [
        (Datatype::new_contiguous(-1, int), "count is -1, but must not be negative"),
        (Datatype::indexed(&[1, -2], &[0, 0], int), "array_of_blocklengths[1] is -2, but"),
        (Datatype::hindexed(&[1], &[], int), "array_of_displacements has 0 entries"),
        (Datatype::subarray(&[4], &[3], &[2], Order::C, int), "array_of_starts[0] is 2, but"),
        (Datatype::subarray(&[], &[], &[], Order::C, int), "ndims is 0"),
        (Datatype::darray(2, 0, &[5], &block, &[2], Order::C, int), "array_of_dargs[0] is 2"),
        (Datatype::darray(4, 0, &[4], &block, &[2], Order::C, int), "array_of_psizes is not"),
        (Datatype::new_contiguous(1 << 61, int), "64 bits"),
        (Datatype::hvector(1 << 62, 1, 0, int), "64 bits"),
        (Datatype::vector(2, 1, i64::MAX, int), "64 bits"),
        (Datatype::hindexed(&[1, 2], &[i64::MIN, 1 << 62], int), "64 bits"),
        (Datatype::resized(int, 1, i64::MAX), "64 bits"),
    ] {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    let error = Kernel::new(Op::Band, of(Double)).unwrap_err();
    assert_eq!(error.to_string(), "MPI_BAND is not defined on MPI_DOUBLE");
    let mixed = Datatype::new_struct(&[1, 1], &[0, 4], &[int, of(Float)]).unwrap();
    assert_eq!(Kernel::new(Op::Sum, &mixed).unwrap_err(), Error::MixedOp { op: Op::Sum });
}

#[test]
fn the_deepest_type_works_on_a_small_stack() {
    let test = || {
        let mut deep = Datatype::vector(2, 1, 2, of(Byte)).unwrap();
        let mut levels = 1;
        let refusal = loop {
            match Datatype::new_struct(&[1, 1], &[0, 2 + 2 * levels], &[&deep, of(Char)]) {
                Ok(deeper) => (deep, levels) = (deeper, levels + 1),
                Err(error) => break error,
            }
        };
        assert_eq!((refusal, levels as usize), (Error::TooDeep, MAX_DEPTH));
        let source: Vec<_> = (0..1024).map(|at| (at / 2) as u8).collect();
        let mut packed = vec![0; deep.size()];
        // SAFETY: both buffers hold one item.
        unsafe { deep.pack_external32(source.as_ptr(), 1, packed.as_mut_ptr()) };
        assert!(packed.iter().enumerate().all(|(i, &byte)| byte == i as u8));
        assert_eq!(deep.elements(1), Some(1));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_reused_child_is_not_unrolled() {
    let mut tree = of(Int).clone();
    for _ in 0..50 {
        let at = tree.extent() as i64;
        let types = [&tree, of(Char), &tree];
        tree = Datatype::new_struct(&[1; 3], &[0, at, at + 4], &types).unwrap();
    }
    let mut cursor = Cursor::new(&tree, 1);
    cursor.seek(tree.size() - 9);
    let mut runs = Vec::new();
    cursor.runs(9, |at, len| runs.push((tree.extent() - at, len)));
    assert_eq!(runs, [(12, 5), (4, 4)]);
    assert_eq!(tree.elements(tree.size() - 4), Some((1 << 51) - 2));
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let values = [1u32, 2, 3];
    let address = values.as_ptr().expose_provenance() as i64;
    let absolute = Datatype::hindexed_block(1, &[address + 8, address], of(Uint32)).unwrap();
    let mut packed = [0u32; 2];
    // SAFETY: the displacements are addresses within `values`.
    unsafe { Cursor::new(&absolute, 1).pack(std::ptr::null(), packed.as_mut_ptr().cast(), 8) };
    assert_eq!(packed, [3, 1]);
}

#[test]
fn external32_has_the_standard_bytes() {
    // One more than 2^-63 above 1, which a double cannot hold.
    let quad = 0x3fff_0000_0000_0000_0002_0000_0000_0000_u128;
    let native = if cfg!(target_arch = "x86_64") { 0x3fff_8000_0000_0000_0001 } else { quad };
    let cases: [(Basic, &[u8], &[u8]); 8] = [
        (Long, &(-2i64).to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]),
        (UnsignedLong, &0x8000_0001u64.to_ne_bytes(), &[0x80, 0, 0, 1]),
        (Wchar, &0xfb01u32.to_ne_bytes(), &[0xfb, 1]),
        (Aint, &1isize.to_ne_bytes(), &[0, 0, 0, 0, 0, 0, 0, 1]),
        (Complex, &[0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0], &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]),
        (LongInt, &[1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0], &[0, 0, 0, 1, 0, 0, 0, 2]),
        (LongDouble, &native.to_ne_bytes(), &quad.to_be_bytes()),
        (Real16, &quad.to_ne_bytes(), &quad.to_be_bytes()),
    ];
    for (basic, native, external) in cases {
        // Enough items to need several batches.
        let item = Datatype::resized(of(basic), 0, native.len() as i64).unwrap();
        let (native, external) = (native.repeat(3000), external.repeat(3000));
        let (mut packed, mut back) =
            (vec![9; 3000 * item.external32_size()], vec![9; native.len()]);
        // SAFETY: each buffer holds 3000 items.
        unsafe {
            item.pack_external32(native.as_ptr(), 3000, packed.as_mut_ptr());
            item.unpack_external32(back.as_mut_ptr(), 3000, packed.as_ptr());
        }
        assert!(packed == external && back == native, "{basic:?}");
    }
}

#[test]
fn shared_parts_are_looked_at_once_to_see_if_a_type_ascends() {
    let byte = Datatype::basic(Basic::Byte);
    let double = |half: &Datatype, gap: i64| {
        let places = [0, half.extent() as i64 + gap, half.extent() as i64 + 4];
        Datatype::new_struct(&[1, 1, 1], &places, &[half, byte, half]).unwrap()
    };
    let nested = (0..50).fold(byte.clone(), |half, _| double(&half, 1));
    assert_eq!(nested.ascending_runs(), Some((1 << 51) - 1));
    assert_eq!(double(&nested, -1).ascending_runs(), None);
}

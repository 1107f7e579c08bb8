//! The portable representation: big-endian, IEEE 754, with sizes that the standard fixes.

use crate::Datatype;
use crate::basic::{Basic, Form, Scalar};
use crate::cursor::{STAGE, pack, unpack};

impl Basic {
    pub(crate) const fn external32_size(self) -> usize {
        match (self, self.form()) {
            (Basic::Long | Basic::UnsignedLong, _) => 4,
            (Basic::Wchar, _) => 2,
            (_, Form::Pair(value, index)) => value.external32_size() + index.external32_size(),
            _ => self.size(),
        }
    }
}

/// Converts the numbers of one predefined type that is not a pair.
#[derive(Clone, Copy)]
struct Codec {
    scalar: Scalar,
    /// Bytes of a number in external32.
    width: usize,
}

impl Codec {
    /// With the numbers in one element.
    fn of(basic: Basic) -> (Codec, usize) {
        let (scalar, numbers) = match basic.form() {
            Form::Integer(s) | Form::Real(s) | Form::Logical(s) | Form::Opaque(s) => (s, 1),
            Form::Complex(s) => (s, 2),
            Form::Pair(..) | Form::Marker => unreachable!("a signature yields only elements"),
        };
        (Codec { scalar, width: basic.external32_size() / numbers }, numbers)
    }

    /// An integer that is too wide keeps its low bytes, as the standard says.
    fn encode(self, native: &[u8], external: &mut [u8]) {
        let size = self.scalar.size();
        for (from, to) in native.chunks_exact(size).zip(external.chunks_exact_mut(self.width)) {
            to.copy_from_slice(&from[..self.width]);
            #[cfg(target_arch = "x86_64")]
            if self.scalar == Scalar::X87 {
                x87::to_binary128(to);
            }
            to.reverse();
        }
    }

    fn decode(self, external: &[u8], native: &mut [u8]) {
        let size = self.scalar.size();
        for (from, to) in external.chunks_exact(self.width).zip(native.chunks_exact_mut(size)) {
            let (low, high) = to.split_at_mut(self.width);
            low.copy_from_slice(from);
            low.reverse();
            high.fill(if self.scalar == Scalar::I64 && from[0] >= 0x80 { 0xff } else { 0 });
            #[cfg(target_arch = "x86_64")]
            if self.scalar == Scalar::X87 {
                x87::from_binary128(to);
            }
        }
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "the codec reverses bytes");

#[cfg(target_arch = "x86_64")]
mod x87 {
    use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
    use rustc_apfloat::{Float, FloatConvert};

    fn convert<A: FloatConvert<B>, B: Float>(number: &mut [u8]) {
        let mut bytes = [0; 16];
        bytes[..A::BITS / 8].copy_from_slice(&number[..A::BITS / 8]);
        let converted: B = A::from_bits(u128::from_le_bytes(bytes)).convert(&mut false).value;
        number.copy_from_slice(&converted.to_bits().to_le_bytes());
    }

    pub fn to_binary128(number: &mut [u8]) {
        convert::<X87DoubleExtended, Quad>(number);
    }

    pub fn from_binary128(number: &mut [u8]) {
        convert::<Quad, X87DoubleExtended>(number);
    }
}

impl Datatype {
    /// The bytes of one item in external32; never more than [`size`](Self::size).
    pub fn external32_size(&self) -> usize {
        let period = self.0.signature.period();
        self.size() / period.bytes * period.external32
    }

    /// Splits `count` items into batches of like numbers that fit the stage. Calls `each` with the
    /// codec, the packed offset and length, and the offset and length in external32.
    fn batches(&self, count: usize, mut each: impl FnMut(Codec, usize, usize, usize, usize)) {
        let (mut native, mut external) = (0, 0);
        let periods = self.size() / self.0.signature.period().bytes * count;
        self.0.signature.for_each(periods, &mut |basic, elements| {
            let (codec, numbers) = Codec::of(basic);
            let (size, mut left) = (codec.scalar.size(), elements * numbers);
            while left > 0 {
                let taken = left.min(STAGE / size);
                each(codec, native, taken * size, external, taken * codec.width);
                native += taken * size;
                external += taken * codec.width;
                left -= taken;
            }
        });
    }

    /// # Safety
    /// The data of `count` items must be readable at `base`, and `count * external32_size()` bytes
    /// must be writable at `out`.
    pub unsafe fn pack_external32(&self, base: *const u8, count: usize, out: *mut u8) {
        let (mut native, mut external) = ([0; STAGE], [0; STAGE]);
        self.batches(count, |codec, skip, len, at, width| {
            // SAFETY: the caller's contract; a batch fits the stage.
            unsafe { pack(self, base, skip, native.as_mut_ptr(), len) };
            codec.encode(&native[..len], &mut external);
            // SAFETY: as above.
            unsafe { out.add(at).copy_from_nonoverlapping(external.as_ptr(), width) };
        });
    }

    /// # Safety
    /// The data of `count` items must be writable at `base`, and `count * external32_size()` bytes
    /// must be readable at `input`.
    pub unsafe fn unpack_external32(&self, base: *mut u8, count: usize, input: *const u8) {
        let (mut native, mut external) = ([0; STAGE], [0; STAGE]);
        self.batches(count, |codec, skip, len, at, width| {
            // SAFETY: the caller's contract; a batch fits the stage.
            unsafe { input.add(at).copy_to_nonoverlapping(external.as_mut_ptr(), width) };
            codec.decode(&external[..width], &mut native);
            // SAFETY: as above.
            unsafe { unpack(self, base, skip, native.as_ptr(), len) };
        });
    }
}

//! The predefined datatypes, as they are on 64-bit Linux with GNU Fortran's default kinds.

use crate::Error;
use crate::error::within;

/// A machine number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    F128,
    /// The 80-bit format, stored in 16 bytes.
    #[cfg(target_arch = "x86_64")]
    X87,
}

use Scalar::*;

const CHAR: Scalar = if std::ffi::c_char::MIN == 0 { U8 } else { I8 };
#[cfg(target_arch = "x86_64")]
const LONG_DOUBLE: Scalar = X87;
#[cfg(not(target_arch = "x86_64"))]
const LONG_DOUBLE: Scalar = F128;

impl Scalar {
    /// Also its alignment.
    pub(crate) const fn size(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | F128 => 16,
            #[cfg(target_arch = "x86_64")]
            X87 => 16,
        }
    }
}

/// What a predefined datatype holds, which decides the operations on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    /// Data with no arithmetic.
    Opaque(Scalar),
    /// A value and an index, laid out as a C struct.
    Pair(Basic, Basic),
    Marker,
}

macro_rules! predefined {
    ($($variant:ident $name:literal $form:ident $(($($part:expr),+))?,)+) => {
        /// A predefined datatype. A variant is its MPI name in camel case, without `_T`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Basic { $(#[doc = $name] $variant,)+ }

        impl Basic {
            /// In the order of the discriminants.
            pub const ALL: &[Basic] = &[$(Basic::$variant,)+];

            pub const fn name(self) -> &'static str {
                match self { $(Basic::$variant => $name,)+ }
            }

            #[inline]
            pub(crate) const fn form(self) -> Form {
                const FORMS: &[Form] = &[$(Form::$form $(($($part),+))?,)+];
                FORMS[self as usize]
            }
        }
    };
}

predefined! {
    Char "MPI_CHAR" Integer(CHAR),
    SignedChar "MPI_SIGNED_CHAR" Integer(I8),
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8),
    Short "MPI_SHORT" Integer(I16),
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16),
    Int "MPI_INT" Integer(I32),
    Unsigned "MPI_UNSIGNED" Integer(U32),
    Long "MPI_LONG" Integer(I64),
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64),
    LongLongInt "MPI_LONG_LONG_INT" Integer(I64),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64),
    Int8 "MPI_INT8_T" Integer(I8),
    Int16 "MPI_INT16_T" Integer(I16),
    Int32 "MPI_INT32_T" Integer(I32),
    Int64 "MPI_INT64_T" Integer(I64),
    Uint8 "MPI_UINT8_T" Integer(U8),
    Uint16 "MPI_UINT16_T" Integer(U16),
    Uint32 "MPI_UINT32_T" Integer(U32),
    Uint64 "MPI_UINT64_T" Integer(U64),
    Aint "MPI_AINT" Integer(I64),
    Offset "MPI_OFFSET" Integer(I64),
    Count "MPI_COUNT" Integer(I64),
    Character "MPI_CHARACTER" Integer(CHAR),
    Integer "MPI_INTEGER" Integer(I32),
    Integer1 "MPI_INTEGER1" Integer(I8),
    Integer2 "MPI_INTEGER2" Integer(I16),
    Integer4 "MPI_INTEGER4" Integer(I32),
    Integer8 "MPI_INTEGER8" Integer(I64),
    Integer16 "MPI_INTEGER16" Integer(I128),
    Byte "MPI_BYTE" Integer(U8),
    Float "MPI_FLOAT" Real(F32),
    Double "MPI_DOUBLE" Real(F64),
    LongDouble "MPI_LONG_DOUBLE" Real(LONG_DOUBLE),
    CFloat16 "MPIX_C_FLOAT16" Real(F16),
    Bfloat16 "MPIX_BFLOAT16" Real(BF16),
    Real "MPI_REAL" Real(F32),
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64),
    Real2 "MPI_REAL2" Real(F16),
    Real4 "MPI_REAL4" Real(F32),
    Real8 "MPI_REAL8" Real(F64),
    Real16 "MPI_REAL16" Real(F128),
    CFloatComplex "MPI_C_COMPLEX" Complex(F32),
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64),
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(LONG_DOUBLE),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(LONG_DOUBLE),
    Complex "MPI_COMPLEX" Complex(F32),
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64),
    Complex4 "MPI_COMPLEX4" Complex(F16),
    Complex8 "MPI_COMPLEX8" Complex(F32),
    Complex16 "MPI_COMPLEX16" Complex(F64),
    Complex32 "MPI_COMPLEX32" Complex(F128),
    CBool "MPI_C_BOOL" Logical(U8),
    CxxBool "MPI_CXX_BOOL" Logical(U8),
    Logical "MPI_LOGICAL" Logical(I32),
    Logical1 "MPI_LOGICAL1" Logical(I8),
    Logical2 "MPI_LOGICAL2" Logical(I16),
    Logical4 "MPI_LOGICAL4" Logical(I32),
    Logical8 "MPI_LOGICAL8" Logical(I64),
    Logical16 "MPI_LOGICAL16" Logical(I128),
    FloatInt "MPI_FLOAT_INT" Pair(Basic::Float, Basic::Int),
    DoubleInt "MPI_DOUBLE_INT" Pair(Basic::Double, Basic::Int),
    LongInt "MPI_LONG_INT" Pair(Basic::Long, Basic::Int),
    ShortInt "MPI_SHORT_INT" Pair(Basic::Short, Basic::Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Basic::LongDouble, Basic::Int),
    TwoInt "MPI_2INT" Pair(Basic::Int, Basic::Int),
    TwoInteger "MPI_2INTEGER" Pair(Basic::Integer, Basic::Integer),
    TwoReal "MPI_2REAL" Pair(Basic::Real, Basic::Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Basic::DoublePrecision, Basic::DoublePrecision),
    Wchar "MPI_WCHAR" Opaque(U32),
    Packed "MPI_PACKED" Opaque(U8),
    Lb "MPI_LB" Marker,
    Ub "MPI_UB" Marker,
}

/// The first argument of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
    Logical,
}

/// Decimal precision, decimal exponent range, and the real and complex types that have them.
const REAL_KINDS: &[(i64, i64, Basic, Basic)] = &[
    (6, 37, Basic::Real4, Basic::Complex8),
    (15, 307, Basic::Real8, Basic::Complex16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, Basic::LongDouble, Basic::CLongDoubleComplex),
    (33, 4931, Basic::Real16, Basic::Complex32),
];

impl Basic {
    /// The inverse of [`name`](Self::name), for building tables of handles at compile time.
    pub const fn from_name(name: &str) -> Option<Basic> {
        let mut i = 0;
        while i < Self::ALL.len() {
            if Self::ALL[i].name().eq_ignore_ascii_case(name) {
                return Some(Self::ALL[i]);
            }
            i += 1;
        }
        None
    }

    /// Bytes of data, without the padding of a pair.
    pub const fn size(self) -> usize {
        match self.form() {
            Form::Integer(s) | Form::Real(s) | Form::Logical(s) | Form::Opaque(s) => s.size(),
            Form::Complex(s) => 2 * s.size(),
            Form::Pair(value, index) => value.size() + index.size(),
            Form::Marker => 0,
        }
    }

    /// Whether an array of it has no gaps.
    pub const fn is_dense(self) -> bool {
        crate::bounds::Bounds::basic(self).extent == self.size() as isize
    }

    pub(crate) const fn alignment(self) -> usize {
        match self.form() {
            Form::Complex(s) => s.size(),
            Form::Pair(value, index) if value.size() > index.size() => value.size(),
            Form::Pair(_, index) => index.size(),
            Form::Marker => 1,
            _ => self.size(),
        }
    }

    /// `MPI_Type_get_value_index`: the predefined pair of these two, if there is one.
    pub fn value_index(value: Basic, index: Basic) -> Option<Basic> {
        Self::ALL.iter().copied().find(|pair| pair.form() == Form::Pair(value, index))
    }

    /// `MPI_Type_match_size`.
    pub fn match_size(class: TypeClass, size: i64) -> Result<Basic, Error> {
        use Basic::*;
        let choices: &[Basic] = match class {
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
            TypeClass::Logical => &[Logical1, Logical2, Logical4, Logical8, Logical16],
        };
        choices.iter().copied().find(|c| c.size() as i64 == size).ok_or(Error::NoSuchSize { size })
    }

    /// The type of `selected_int_kind(r)`.
    pub fn f90_integer(r: i64) -> Result<Basic, Error> {
        Ok(match within("r", None, r, 0, 38)? {
            ..=2 => Basic::Integer1,
            3..=4 => Basic::Integer2,
            5..=9 => Basic::Integer4,
            10..=18 => Basic::Integer8,
            _ => Basic::Integer16,
        })
    }

    /// The real type of `selected_real_kind(p, r)`. `None` is `MPI_UNDEFINED`.
    pub fn f90_real(p: Option<i64>, r: Option<i64>) -> Result<Basic, Error> {
        Ok(real_kind(p, r)?.0)
    }

    /// The complex type of `selected_real_kind(p, r)`. `None` is `MPI_UNDEFINED`.
    pub fn f90_complex(p: Option<i64>, r: Option<i64>) -> Result<Basic, Error> {
        Ok(real_kind(p, r)?.1)
    }
}

fn real_kind(p: Option<i64>, r: Option<i64>) -> Result<(Basic, Basic), Error> {
    if p.is_none() && r.is_none() {
        return Err(Error::NoPrecisionOrRange);
    }
    let widest = &REAL_KINDS[REAL_KINDS.len() - 1];
    let p = within("p", None, p.unwrap_or(0), 0, widest.0)?;
    let r = within("r", None, r.unwrap_or(0), 0, widest.1)?;
    let kind = REAL_KINDS.iter().find(|kind| p <= kind.0 && r <= kind.1).unwrap_or(widest);
    Ok((kind.2, kind.3))
}

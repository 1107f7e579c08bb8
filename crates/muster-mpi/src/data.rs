//! The types that messages are made of.

use muster_datatype::Basic;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Result, ensure};

/// A type that travels as its bytes: it has no padding, and any bytes are a value of it.
///
/// Numbers and arrays of them are plain. So is a `#[repr(C)]` struct with
/// `#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]`, whose last three come from
/// [`zerocopy`]. To a rank in C it is the struct with the same fields.
///
/// A type that some bytes would not be a value of is refused:
///
/// ```compile_fail,E0277
/// muster_mpi::run(2, |world| Ok(world.recv_one::<bool>(0, 0)?));
/// ```
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static> Plain for T {}

/// A type that the built-in [reductions](crate::Op) work on.
pub trait Number: Plain + sealed::Predefined {}

/// A [`Number`] that the bitwise reductions work on too.
pub trait Integer: Number {}

mod sealed {
    /// Only this crate can say which datatype has a type's size.
    pub trait Predefined {
        const BASIC: muster_datatype::Basic;
    }
}

macro_rules! numbers {
    ($($type:ty => $basic:ident $(+ $also:ident)?),+) => {$(
        impl sealed::Predefined for $type {
            const BASIC: Basic = {
                assert!(Basic::$basic.size() == size_of::<$type>());
                Basic::$basic
            };
        }
        impl Number for $type {}
        $(impl $also for $type {})?
    )+};
}

numbers! {
    i8 => Int8 + Integer, i16 => Int16 + Integer, i32 => Int32 + Integer, i64 => Int64 + Integer,
    u8 => Uint8 + Integer, u16 => Uint16 + Integer, u32 => Uint32 + Integer,
    u64 => Uint64 + Integer, isize => Int64 + Integer, usize => Uint64 + Integer,
    i128 => Integer16 + Integer, f32 => Float, f64 => Double
}

#[inline(always)]
pub(crate) const fn basic<T: Number>() -> Basic {
    T::BASIC
}

/// The bytes of one item. With none, a message could not say how many items it holds.
#[inline(always)]
pub(crate) const fn width<T>() -> usize {
    const { assert!(size_of::<T>() > 0, "a type with no bytes cannot be sent") };
    size_of::<T>()
}

/// The items in a message of so many bytes.
#[inline(always)]
pub(crate) fn count<T>(bytes: usize) -> Result<usize> {
    ensure!(
        bytes.is_multiple_of(width::<T>()),
        WrongType,
        "a message of {bytes} bytes is no whole number of {}, which has {}",
        std::any::type_name::<T>(),
        width::<T>()
    );
    Ok(bytes / width::<T>())
}

/// Room for items whose number a peer has chosen.
pub(crate) fn zeroed<T: Plain>(count: usize) -> Result<Vec<T>> {
    let refuse = |_| muster_engine::Error::NoMemory(count.saturating_mul(width::<T>())).into();
    T::new_vec_zeroed(count).map_err(refuse)
}

//! Handles as integers, which is how other languages hold them.

use super::prelude::*;
use crate::table::Bits;

pub fn to_int(handle: impl Bits) -> c_int {
    handle.bits() as c_int
}

pub fn from_int<H: Bits>(number: c_int) -> H {
    H::from_bits(number as u32)
}

macro_rules! conversions {
    ($($to:ident $from:ident;)+) => {
        pub use crate::api::convert::{$(to_int as $to, from_int as $from),+};
    };
}

#[cfg(abi = "mpich")]
pub(super) use conversions;

conversions! {
    comm_toint comm_fromint;
    errhandler_toint errhandler_fromint;
    file_toint file_fromint;
    group_toint group_fromint;
    info_toint info_fromint;
    message_toint message_fromint;
    op_toint op_fromint;
    request_toint request_fromint;
    session_toint session_fromint;
    type_toint type_fromint;
    win_toint win_fromint;
}

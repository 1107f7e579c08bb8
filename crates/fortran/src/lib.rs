//! The Fortran bindings: a layer over the C library's public functions, and nothing else of it.
//!
//! `exports` is generated from the table in `spec/`. The other modules convert one kind of argument
//! each. Their `unsafe` functions are given what a Fortran program passed for a parameter of that
//! kind, which lives until the call returns; the `SAFETY` notes call this *the call's promise*.

mod argument;
mod attribute;
mod closure;
mod datarep;
mod descriptor;
mod grequest;
mod intrinsic;
mod pending;
mod section;
mod sentinel;
mod text;

mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

use exports::c;

#[allow(
    dead_code,
    non_snake_case,
    unused_mut,
    unused_variables,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]
mod exports {
    use std::ffi::c_int;
    use std::ptr::null_mut;

    use crate::abi::*;
    use crate::argument::*;
    use crate::attribute::{self, Found};
    use crate::closure::Closure;
    use crate::descriptor::{Descriptor, Layout};
    use crate::intrinsic::{comparison, predefined, sizeof};
    use crate::pending::{Completed, Step, Watch};
    use crate::section::{Fallback, Hearer, Sections};
    use crate::text::{self, Length, Table, TextOut, Words};
    use crate::{datarep, grequest, sentinel};

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

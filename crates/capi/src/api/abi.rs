//! What a program can learn of the ABI.
//!
//! The Fortran types are those of GNU Fortran's defaults. Since they are known, they cannot be set.

use muster_datatype::{Basic, Datatype};

use super::prelude::*;
use crate::memory::Base;
use crate::object::info::{self, INFOS, Info};

pub fn abi_get_version(major: Out<c_int>, minor: Out<c_int>) -> Result {
    major.set(ABI_VERSION.0);
    minor.put(ABI_VERSION.1)
}

/// How the info keys spell a type.
fn key(basic: Basic, suffix: &str) -> String {
    format!("{}_{suffix}", basic.name().to_lowercase())
}

fn sizes(types: &[Basic]) -> Info {
    let mut info = Info::default();
    types.iter().for_each(|&basic| info.set(key(basic, "size"), basic.size().to_string()));
    info
}

pub fn abi_get_info(info: Out<MPI_Info>) -> Result {
    info.put(INFOS.insert(sizes(&[Basic::Aint, Basic::Count, Basic::Offset]).into())?)
}

pub fn abi_get_fortran_info(info: Out<MPI_Info>) -> Result {
    use Basic::*;
    let mut known = sizes(&[Logical, Integer, Real, DoublePrecision]);
    let optional: [&[Basic]; 4] = [
        &[Logical1, Logical2, Logical4, Logical8, Logical16],
        &[Integer1, Integer2, Integer4, Integer8, Integer16],
        &[Real2, Real4, Real8, Real16],
        &[Complex4, Complex8, Complex16, Complex32, DoubleComplex],
    ];
    optional.concat().into_iter().for_each(|basic| known.set(key(basic, "supported"), "true"));
    info.put(INFOS.insert(known.into())?)
}

pub fn abi_set_fortran_info(info: Arg<MPI_Info>) -> Result {
    info::get(info)?;
    Err(error!(MPI_ERR_ABI, "the Fortran types are set already; see MPI_Abi_get_fortran_info"))
}

fn logical_bytes(logical_size: Arg<c_int>) -> Result<usize> {
    let size = logical_size.get();
    let exists = [1, 2, 4, 8, 16].contains(&size);
    ensure!(exists, MPI_ERR_ARG, "logical_size is {size}, not 1, 2, 4, 8 or 16");
    Ok(size as usize)
}

pub fn abi_get_fortran_booleans(
    logical_size: Arg<c_int>,
    logical_true: Output,
    logical_false: Output,
    is_set: Out<c_int>,
) -> Result {
    let size = logical_bytes(logical_size)?;
    for (out, value) in [(logical_true, 1u128), (logical_false, 0)] {
        let out = Base::from(out).items(0, size, Datatype::basic(Basic::Byte))?;
        out.write(&value.to_le_bytes()[..size]);
    }
    is_set.put(1)
}

pub fn abi_set_fortran_booleans(logical_size: Arg<c_int>, _true: Output, _false: Output) -> Result {
    logical_bytes(logical_size)?;
    Err(error!(MPI_ERR_ABI, "the Fortran booleans are set already, to 1 and 0"))
}

//! Packing and unpacking, natively and in external32.

use muster_datatype::{Basic, Datatype};
use muster_engine::Buffer;

use super::prelude::*;
use crate::memory::{Base, Format, buffer};
use crate::object::{comm, datatype};

fn external(datarep: Text) -> Result<Format> {
    let name = datarep.bytes()?;
    ensure!(
        name == b"external32",
        MPI_ERR_UNSUPPORTED_DATAREP,
        "datarep is \"{}\", not \"external32\"",
        name.escape_ascii()
    );
    Ok(Format::External32)
}

/// Runs `copy` on the bytes at `position` that `data` takes when it is packed, and steps past them.
fn transfer(
    format: Format,
    copy: fn(Format, &Buffer, &Buffer),
    data: Buffer,
    (packed, size, position): (Base, Count, Out<impl Int>),
) -> Result {
    let (start, limit) = (position.get().natural(MPI_ERR_ARG)?, size.natural(MPI_ERR_ARG)?);
    let (len, name) = (data.count().saturating_mul(format.item_size(data.datatype())), size.name());
    let end = start.saturating_add(len);
    ensure!(
        end <= limit,
        MPI_ERR_TRUNCATE,
        "{len} bytes at position {start} exceed {name}, which is {limit}"
    );
    if len > 0 {
        let byte = Datatype::basic(Basic::Byte);
        // Only seen from its start is a null buffer unlike `MPI_BOTTOM`.
        packed.items(0, end, byte)?;
        copy(format, &data, &packed.items(start as isize, len, byte)?);
    }
    position.put_checked(end as i64)
}

fn packed_size(format: Format, count: Count, datatype: TypeArg) -> Result<Option<i64>> {
    let size =
        count.natural(MPI_ERR_COUNT)?.checked_mul(format.item_size(&*datatype::map(datatype)?));
    Ok(size.and_then(|size| size.try_into().ok()))
}

pub fn pack(
    inbuf: Input,
    incount: Count,
    datatype: TypeArg,
    outbuf: Output,
    outsize: Count,
    position: Out<impl Int>,
    comm: CommArg,
) -> Result {
    comm::get(comm)?;
    transfer(
        Format::Native,
        Format::pack,
        buffer(inbuf, incount, datatype)?,
        (outbuf.into(), outsize, position),
    )
}

pub fn unpack(
    inbuf: Input,
    insize: Count,
    position: Out<impl Int>,
    outbuf: Output,
    outcount: Count,
    datatype: TypeArg,
    comm: CommArg,
) -> Result {
    comm::get(comm)?;
    transfer(
        Format::Native,
        Format::unpack,
        buffer(outbuf, outcount, datatype)?,
        (inbuf.into(), insize, position),
    )
}

pub fn pack_size(incount: Count, datatype: TypeArg, comm: CommArg, size: Out<impl Int>) -> Result {
    comm::get(comm)?;
    size.put_or_undefined(packed_size(Format::Native, incount, datatype)?)
}

pub fn pack_external(
    datarep: Text,
    inbuf: Input,
    incount: Count,
    datatype: TypeArg,
    outbuf: Output,
    outsize: Count,
    position: Out<impl Int>,
) -> Result {
    transfer(
        external(datarep)?,
        Format::pack,
        buffer(inbuf, incount, datatype)?,
        (outbuf.into(), outsize, position),
    )
}

pub fn unpack_external(
    datarep: Text,
    inbuf: Input,
    insize: Count,
    position: Out<impl Int>,
    outbuf: Output,
    outcount: Count,
    datatype: TypeArg,
) -> Result {
    transfer(
        external(datarep)?,
        Format::unpack,
        buffer(outbuf, outcount, datatype)?,
        (inbuf.into(), insize, position),
    )
}

pub fn pack_external_size(
    datarep: Text,
    incount: Count,
    datatype: TypeArg,
    size: Out<impl Int>,
) -> Result {
    size.put_or_undefined(packed_size(external(datarep)?, incount, datatype)?)
}

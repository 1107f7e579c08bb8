//! Reading and writing statuses.

use super::prelude::*;
use crate::object::datatype;

type StatusIn = Arg<*const MPI_Status>;

#[inline]
fn read(status: StatusIn) -> Result<MPI_Status> {
    ensure!(
        status.get().addr() != MPI_STATUS_IGNORE,
        MPI_ERR_ARG,
        "{} is MPI_STATUS_IGNORE",
        status.name()
    );
    Ok(status.array(1)?.get(0).get())
}

fn update(status: StatusArg, change: impl FnOnce(&mut MPI_Status)) -> Result {
    let mut value = read(status.cast_const())?;
    change(&mut value);
    status.array(1)?.at(0).put(value)
}

#[inline]
pub fn get_count(status: StatusIn, datatype: TypeArg, count: Out<impl Int>) -> Result {
    let (bytes, size) = (read(status)?.bytes(), datatype::map(datatype)?.size());
    count.put_or_undefined(bytes.is_multiple_of(size).then(|| (bytes / size.max(1)) as i64))
}

pub fn get_elements(status: StatusIn, datatype: TypeArg, count: Out<impl Int>) -> Result {
    let elements = datatype::map(datatype)?.elements(read(status)?.bytes());
    count.put_or_undefined(elements.map(|elements| elements as i64))
}

pub fn status_set_elements(status: StatusArg, datatype: TypeArg, count: Count) -> Result {
    let (map, count) = (datatype::map(datatype)?, count.natural(MPI_ERR_COUNT)?);
    let bytes = map.bytes_of_elements(count).filter(|&bytes| bytes <= isize::MAX as usize);
    let bytes = bytes
        .ok_or_else(|| error!(MPI_ERR_COUNT, "no message of datatype has {count} elements"))?;
    update(status, |status| status.set_hidden(bytes, status.is_cancelled()))
}

pub fn test_cancelled(status: StatusIn, flag: Out<c_int>) -> Result {
    flag.put(read(status)?.is_cancelled().into())
}

pub fn status_set_cancelled(status: StatusArg, flag: Arg<c_int>) -> Result {
    update(status, |status| status.set_hidden(status.bytes(), flag.get() != 0))
}

pub fn status_get_source(status: StatusIn, source: Out<c_int>) -> Result {
    source.put(read(status)?.MPI_SOURCE)
}

pub fn status_get_tag(status: StatusIn, tag: Out<c_int>) -> Result {
    tag.put(read(status)?.MPI_TAG)
}

pub fn status_get_error(status: StatusIn, error: Out<c_int>) -> Result {
    error.put(read(status)?.MPI_ERROR)
}

pub fn status_set_source(status: StatusArg, source: Arg<c_int>) -> Result {
    update(status, |status| status.MPI_SOURCE = source.get())
}

pub fn status_set_tag(status: StatusArg, tag: Arg<c_int>) -> Result {
    update(status, |status| status.MPI_TAG = tag.get())
}

pub fn status_set_error(status: StatusArg, error: Arg<c_int>) -> Result {
    update(status, |status| status.MPI_ERROR = error.get())
}

//! Info objects.

use super::prelude::*;
use crate::object::info::{self, INFOS, Info};

/// The standard ABI's `MPI_MAX_INFO_KEY` counts the terminator, and MPICH's does not.
const LONGEST_KEY: c_int = 255;

fn checked_key(key: Text) -> Result<Vec<u8>> {
    let (text, limit) = (
        key.bytes().map_err(|_| error!(MPI_ERR_INFO_KEY, "key is a null pointer"))?,
        LONGEST_KEY as usize,
    );
    let len = text.len();
    ensure!(
        (1..=limit).contains(&len),
        MPI_ERR_INFO_KEY,
        "key has {len} characters, not 1 to {limit}"
    );
    Ok(text)
}

/// The value under `key`. `flag` tells the program whether there is one.
fn lookup(info: Arg<MPI_Info>, key: Text, flag: Out<c_int>) -> Result<Option<Vec<u8>>> {
    let value = info::get(info)?.lock().get(checked_key(key)?).map(<[u8]>::to_vec);
    flag.set(value.is_some().into());
    Ok(value)
}

pub fn info_create(info: Out<MPI_Info>) -> Result {
    info.put(INFOS.insert(Info::default().into())?)
}

pub fn info_create_env(
    _argc: Arg<c_int>,
    _argv: Arg<*mut *mut c_char>,
    info: Out<MPI_Info>,
) -> Result {
    info.put(INFOS.insert(info::environment().into())?)
}

pub fn info_dup(info: Arg<MPI_Info>, newinfo: Out<MPI_Info>) -> Result {
    let copy = info::get(info)?.lock().clone();
    newinfo.put(INFOS.insert(copy.into())?)
}

pub fn info_free(info: Out<MPI_Info>) -> Result {
    INFOS.get(info.get())?;
    INFOS.release(info.get().get());
    info.put(MPI_INFO_NULL)
}

pub fn info_set(info: Arg<MPI_Info>, key: Text, value: Text) -> Result {
    let (info, key, limit) = (info::get(info)?, checked_key(key)?, MPI_MAX_INFO_VAL as usize);
    let value = value.bytes().map_err(|_| error!(MPI_ERR_INFO_VALUE, "value is a null pointer"))?;
    ensure!(value.len() <= limit, MPI_ERR_INFO_VALUE, "value is longer than {limit} characters");
    info.lock().set(key, value);
    Ok(())
}

pub fn info_delete(info: Arg<MPI_Info>, key: Text) -> Result {
    let (info, key) = (info::get(info)?, checked_key(key)?);
    let removed = info.lock().0.extract_if(.., |entry| entry.0 == key).next();
    ensure!(removed.is_some(), MPI_ERR_INFO_NOKEY, "info has no key \"{}\"", key.escape_ascii());
    Ok(())
}

pub fn info_get(
    info: Arg<MPI_Info>,
    key: Text,
    valuelen: Arg<c_int>,
    value: Arg<*mut c_char>,
    flag: Out<c_int>,
) -> Result {
    valuelen.natural(MPI_ERR_ARG)?;
    if let Some(text) = lookup(info, key, flag)? {
        value.write_text(&text, valuelen.get().saturating_add(1))?;
    }
    Ok(())
}

pub fn info_get_string(
    info: Arg<MPI_Info>,
    key: Text,
    buflen: Out<c_int>,
    value: Arg<*mut c_char>,
    flag: Out<c_int>,
) -> Result {
    let Some(text) = lookup(info, key, flag)? else { return Ok(()) };
    if buflen.get().natural(MPI_ERR_ARG)? > 0 {
        value.write_text(&text, buflen.get().get())?;
    }
    buflen.put(text.len() as c_int + 1)
}

pub fn info_get_valuelen(
    info: Arg<MPI_Info>,
    key: Text,
    valuelen: Out<c_int>,
    flag: Out<c_int>,
) -> Result {
    lookup(info, key, flag)?.map_or(Ok(()), |text| valuelen.put(text.len() as c_int))
}

pub fn info_get_nkeys(info: Arg<MPI_Info>, nkeys: Out<c_int>) -> Result {
    nkeys.put(info::get(info)?.lock().0.len() as c_int)
}

pub fn info_get_nthkey(info: Arg<MPI_Info>, n: Arg<c_int>, key: Arg<*mut c_char>) -> Result {
    let (info, n) = (info::get(info)?, n.natural(MPI_ERR_ARG)?);
    let entries = &info.lock().0;
    ensure!(n < entries.len(), MPI_ERR_ARG, "n is {n}, but info has {} keys", entries.len());
    key.write_text(&entries[n].0, LONGEST_KEY + 1).map(drop)
}

//! Attributes of communicators, datatypes and windows.

use std::sync::{Arc, OnceLock};

use super::prelude::*;
use crate::callback::{KeyFunctions, Opaque};
use crate::object::attribute::{self, Owner};
use crate::object::{comm, datatype, window};
use crate::{code, runtime};

type Copy = Arg<MPI_Copy_function>;
type Delete = Arg<MPI_Delete_function>;

fn create_key(owner: Owner, copy: Copy, delete: Delete, state: Output) -> Result<c_int> {
    let (copy, delete, state) = (copy.get(), delete.get(), Opaque(state.get()));
    attribute::create_key(owner, KeyFunctions { copy, delete, state })
}

fn report(found: Option<Opaque>, value: Out<*mut c_void>, flag: Out<c_int>) -> Result {
    flag.set(found.is_some().into());
    found.map_or(Ok(()), |found| value.put(found.0))
}

/// The attributes that describe the job. Every communicator answers for them, as in MPICH.
fn predefined(key: c_int) -> Option<Opaque> {
    static VALUES: OnceLock<[(c_int, c_int); 7]> = OnceLock::new();
    if key == MPI_LASTUSEDCODE {
        return Some(Opaque(code::LAST_USED.as_ptr().cast()));
    }
    let values = VALUES.get_or_init(|| {
        let membership = &runtime::get().membership;
        [
            (MPI_TAG_UB, muster_engine::TAG_UB),
            (MPI_HOST, MPI_PROC_NULL),
            (MPI_IO, MPI_ANY_SOURCE),
            (MPI_WTIME_IS_GLOBAL, 0),
            (MPI_UNIVERSE_SIZE, membership.universe_size as c_int),
            (MPI_APPNUM, membership.appnum as c_int),
            (MPIX_FT, membership.fault_tolerant.into()),
        ]
    });
    values
        .iter()
        .find(|entry| entry.0 == key)
        .map(|entry| Opaque((&raw const entry.1).cast_mut().cast()))
}

pub fn comm_create_keyval(copy: Copy, delete: Delete, keyval: Out<c_int>, state: Output) -> Result {
    keyval.put(create_key(Owner::Comm, copy, delete, state)?)
}

pub fn comm_free_keyval(keyval: Out<c_int>) -> Result {
    attribute::free_key(keyval.get(), Owner::Comm)?;
    keyval.put(MPI_KEYVAL_INVALID)
}

pub fn comm_set_attr(comm: CommArg, keyval: Arg<c_int>, value: Output) -> Result {
    let (held, key) = (Arc::clone(&*comm::local(comm)?), attribute::key(keyval, Owner::Comm)?);
    comm::extras(&held).attributes.set(comm.get(), key, Opaque(value.get()))
}

pub fn comm_get_attr(
    comm: CommArg,
    keyval: Arg<c_int>,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result {
    let comm = comm::local(comm)?;
    let found = match predefined(keyval.get()) {
        Some(found) => Some(found),
        None => comm::extras(&comm).attributes.get(&attribute::key(keyval, Owner::Comm)?),
    };
    report(found, value, flag)
}

pub fn comm_delete_attr(comm: CommArg, keyval: Arg<c_int>) -> Result {
    let (held, key) = (Arc::clone(&*comm::local(comm)?), attribute::key(keyval, Owner::Comm)?);
    comm::extras(&held).attributes.delete(comm.get(), &key)
}

pub fn type_create_keyval(copy: Copy, delete: Delete, keyval: Out<c_int>, state: Output) -> Result {
    keyval.put(create_key(Owner::Datatype, copy, delete, state)?)
}

pub fn type_free_keyval(keyval: Out<c_int>) -> Result {
    attribute::free_key(keyval.get(), Owner::Datatype)?;
    keyval.put(MPI_KEYVAL_INVALID)
}

pub fn type_set_attr(datatype: TypeArg, keyval: Arg<c_int>, value: Output) -> Result {
    let (object, key) = (datatype::get(datatype)?, attribute::key(keyval, Owner::Datatype)?);
    object.attributes.set(datatype.get(), key, Opaque(value.get()))
}

pub fn type_get_attr(
    datatype: TypeArg,
    keyval: Arg<c_int>,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result {
    let (object, key) = (datatype::get(datatype)?, attribute::key(keyval, Owner::Datatype)?);
    report(object.attributes.get(&key), value, flag)
}

pub fn type_delete_attr(datatype: TypeArg, keyval: Arg<c_int>) -> Result {
    let (object, key) = (datatype::get(datatype)?, attribute::key(keyval, Owner::Datatype)?);
    object.attributes.delete(datatype.get(), &key)
}

pub fn win_create_keyval(copy: Copy, delete: Delete, keyval: Out<c_int>, state: Output) -> Result {
    keyval.put(create_key(Owner::Window, copy, delete, state)?)
}

pub fn win_free_keyval(keyval: Out<c_int>) -> Result {
    attribute::free_key(keyval.get(), Owner::Window)?;
    keyval.put(MPI_KEYVAL_INVALID)
}

pub fn win_set_attr(win: Arg<MPI_Win>, keyval: Arg<c_int>, value: Output) -> Result {
    let (held, key) = (Arc::clone(&*window::get(win)?), attribute::key(keyval, Owner::Window)?);
    window::extras(&held).attributes.set(win.get(), key, Opaque(value.get()))
}

pub fn win_get_attr(
    win: Arg<MPI_Win>,
    keyval: Arg<c_int>,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result {
    let window = window::get(win)?;
    let found = match window::extras(&window).predefined(keyval.get()) {
        Some(found) => Some(found),
        None => window::extras(&window).attributes.get(&attribute::key(keyval, Owner::Window)?),
    };
    report(found, value, flag)
}

pub fn win_delete_attr(win: Arg<MPI_Win>, keyval: Arg<c_int>) -> Result {
    let (held, key) = (Arc::clone(&*window::get(win)?), attribute::key(keyval, Owner::Window)?);
    window::extras(&held).attributes.delete(win.get(), &key)
}

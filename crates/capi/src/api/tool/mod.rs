//! The tool information interface. Its calls return their errors, and call no handler.

mod category;
mod control;
mod event;
mod performance;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::prelude::*;
pub use {category::*, control::*, event::*, performance::*};

/// A string that is returned, and the room for it.
type TextOut = Arg<*mut c_char>;
/// An output that the program may have no use for.
type Optional<T = c_int> = Arg<*mut T>;

/// The calls of `MPI_T_init_thread` that no `MPI_T_finalize` has matched.
static USERS: AtomicUsize = AtomicUsize::new(0);

pub fn t_init_thread(required: Arg<c_int>, provided: Out<c_int>) -> Result {
    USERS.fetch_add(1, Relaxed);
    let is_multiple = required.get() >= MPI_THREAD_MULTIPLE && crate::runtime::admit_tool_threads();
    let most = if is_multiple { MPI_THREAD_MULTIPLE } else { MPI_THREAD_SERIALIZED };
    provided.put(required.get().clamp(MPI_THREAD_SINGLE, most))
}

pub fn t_finalize() -> Result {
    let left = USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1));
    left.map(drop).map_err(|_| refuse(MPI_T_ERR_NOT_INITIALIZED))
}

/// The class is all that the program hears.
fn refuse(class: c_int) -> Error {
    error!(class, "")
}

fn check_initialized() -> Result {
    if USERS.load(Relaxed) > 0 { Ok(()) } else { Err(refuse(MPI_T_ERR_NOT_INITIALIZED)) }
}

fn at<T>(list: &[T], index: Arg<c_int>) -> Result<&T> {
    check_initialized()?;
    list.get(index.get() as usize).ok_or_else(|| refuse(MPI_T_ERR_INVALID_INDEX))
}

fn count<T>(list: &[T], count: Out<c_int>) -> Result {
    check_initialized()?;
    count.put(list.len() as c_int)
}

/// Finds the entry that has the name. One with none is passed over.
fn find<'a>(
    mut names: impl Iterator<Item = Option<&'a str>>,
    name: Text,
    index: Out<c_int>,
) -> Result {
    check_initialized()?;
    let name = name.bytes()?;
    let found = names.position(|known| known.is_some_and(|known| known.as_bytes() == name));
    index.put(found.ok_or_else(|| refuse(MPI_T_ERR_INVALID_NAME))? as c_int)
}

fn offer<T: Copy>(out: Optional<T>, value: T) {
    out.array(1).into_iter().for_each(|out| out.set(0, value));
}

/// Returns a string as this interface does: with no room, only its length.
fn offer_text(text: &str, out: TextOut, len: Optional) -> Result {
    let Ok(len) = len.array(1).map(|len| len.at(0)) else { return Ok(()) };
    len.put(match len.get().get() {
        room @ 1.. if !out.get().is_null() => out.write_text(text.as_bytes(), room)? + 1,
        _ => text.len() as c_int + 1,
    })
}

/// No variable has an enumeration.
pub fn t_enum_get_info(
    _enumtype: Arg<MPI_T_enum>,
    _num: Optional,
    _name: TextOut,
    _len: Optional,
) -> Result {
    check_initialized().and(Err(refuse(MPI_T_ERR_INVALID_HANDLE)))
}

pub fn t_enum_get_item(
    enumtype: Arg<MPI_T_enum>,
    _index: Arg<c_int>,
    value: Optional,
    name: TextOut,
    len: Optional,
) -> Result {
    t_enum_get_info(enumtype, value, name, len)
}

//! Control variables: the settings, as the text that their environment variables take.

use muster_bootstrap::settings::DECLARATIONS;

use super::*;
use crate::runtime::{self, Phase};
use crate::table::{Kind, Table};

/// The room that a program needs for a value.
const MAX_VALUE: c_int = 4096;
/// The launcher has read these before the program runs.
const OF_LAUNCHER: [&str; 2] = ["MUSTER_FAILURE_TIME", "MUSTER_GRACE_TIME"];

/// Each holds its variable's index.
static HANDLES: Table<usize, MPI_T_cvar_handle> = Table::new(Kind {
    number: 12,
    noun: "a control variable",
    class: MPI_T_ERR_INVALID_HANDLE,
    null: MPI_T_CVAR_HANDLE_NULL,
});

fn index_of(handle: Arg<MPI_T_cvar_handle>) -> Result<usize> {
    check_initialized()?;
    Ok(**HANDLES.get(handle)?)
}

pub fn t_cvar_get_num(num_cvar: Out<c_int>) -> Result {
    count(DECLARATIONS, num_cvar)
}

pub fn t_cvar_get_index(name: Text, index: Out<c_int>) -> Result {
    find(DECLARATIONS.iter().map(|it| Some(it.name)), name, index)
}

pub fn t_cvar_get_info(
    index: Arg<c_int>,
    name: TextOut,
    name_len: Optional,
    verbosity: Optional,
    datatype: Optional<MPI_Datatype>,
    enumtype: Optional<MPI_T_enum>,
    desc: TextOut,
    desc_len: Optional,
    bind: Optional,
    scope: Optional,
) -> Result {
    let setting = at(DECLARATIONS, index)?;
    let is_fixed = OF_LAUNCHER.contains(&setting.name);
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(datatype, MPI_CHAR);
    offer(enumtype, MPI_T_ENUM_NULL);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    offer(scope, if is_fixed { MPI_T_SCOPE_READONLY } else { MPI_T_SCOPE_ALL_EQ });
    let help = format!("{} It takes {}.", setting.help, setting.accepts);
    offer_text(setting.name, name, name_len).and(offer_text(&help, desc, desc_len))
}

pub fn t_cvar_handle_alloc(
    index: Arg<c_int>,
    _object: Output,
    handle: Out<MPI_T_cvar_handle>,
    count: Out<c_int>,
) -> Result {
    at(DECLARATIONS, index)?;
    count.set(MAX_VALUE);
    handle.put(HANDLES.insert(index.get() as usize).or(Err(refuse(MPI_T_ERR_OUT_OF_HANDLES)))?)
}

pub fn t_cvar_handle_free(handle: Out<MPI_T_cvar_handle>) -> Result {
    index_of(handle.get())?;
    HANDLES.release(handle.get().get());
    handle.put(MPI_T_CVAR_HANDLE_NULL)
}

pub fn t_cvar_read(handle: Arg<MPI_T_cvar_handle>, buf: Output) -> Result {
    let index = index_of(handle)?;
    let settings = runtime::try_get().map(|it| Ok(it.settings.clone()));
    let settings = settings.unwrap_or_else(crate::settings::read);
    let values = settings.or(Err(refuse(MPI_T_ERR_NOT_ACCESSIBLE)))?.values();
    buf.cast::<c_char>().write_text(values[index].as_bytes(), MAX_VALUE).map(drop)
}

pub fn t_cvar_write(handle: Arg<MPI_T_cvar_handle>, buf: Input) -> Result {
    let name = DECLARATIONS[index_of(handle)?].name;
    if OF_LAUNCHER.contains(&name) || runtime::has_reached(Phase::Starting) {
        return Err(refuse(MPI_T_ERR_CVAR_SET_NEVER));
    }
    crate::settings::write(name, buf.cast::<c_char>().bytes()?).or(Err(refuse(MPI_T_ERR_INVALID)))
}

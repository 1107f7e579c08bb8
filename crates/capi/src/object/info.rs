//! Info objects.

use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, LazyLock};

pub use muster_runtime::Info;
use parking_lot::Mutex;

use crate::abi::*;
use crate::arg::Arg;
use crate::error::Result;
use crate::table::{Kind, Ref, Table};
use crate::{model, runtime};

pub static INFOS: Table<Mutex<Info>> = Table::new(Kind {
    number: 7,
    noun: "an info object",
    class: MPI_ERR_INFO,
    null: MPI_INFO_NULL,
});

/// `MPI_INFO_ENV`, which `MPI_Init` completes.
pub static ENV: LazyLock<Arc<Mutex<Info>>> = LazyLock::new(|| Arc::new(environment().into()));

/// How this process was started. It is the same before and after `MPI_Init`.
pub fn environment() -> Info {
    let (mut info, system) = (Info::default(), rustix::system::uname());
    let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
    info.set("command", arguments.next().unwrap_or_default());
    info.set("argv", arguments.collect::<Vec<_>>().join(&b' '));
    info.set("host", system.nodename().to_bytes());
    info.set("arch", system.machine().to_bytes());
    info.set("wdir", std::env::current_dir().unwrap_or_default().into_os_string().into_vec());
    info.set("maxprocs", std::env::var_os("PMI_SIZE").unwrap_or_default().into_vec());
    info.0.retain(|(_, value)| (1..=MPI_MAX_INFO_VAL as usize).contains(&value.len()));
    info
}

/// The environment, with what `MPI_Init` has settled.
pub fn initialized_environment() -> Info {
    let mut info = environment();
    if let Some(runtime) = runtime::try_get() {
        let level = model::thread_level();
        info.set("maxprocs", runtime.membership.size.to_string());
        info.set("thread_level", model::thread_level_name(level));
        info.set("mpi_initial_errhandler", runtime.membership.initial_errhandler.name());
        runtime.parents.keys.0.iter().for_each(|(key, value)| info.set(&key[..], &value[..]));
    }
    info
}

pub fn get(handle: Arg<MPI_Info>) -> Result<Ref<Mutex<Info>>> {
    if handle.get() == MPI_INFO_ENV { Ok(Ref::of(&ENV)) } else { INFOS.get(handle) }
}

/// A copy of an argument that may be `MPI_INFO_NULL`.
pub fn hints(handle: Arg<MPI_Info>) -> Result<Info> {
    if handle.get() == MPI_INFO_NULL {
        Ok(Info::default())
    } else {
        Ok(get(handle)?.lock().clone())
    }
}

/// Gives a handle to the hints that an object uses, with those that hold for every object.
pub fn adopt_used(mut used: Info) -> Result<MPI_Info> {
    used.set("mpi_memory_alloc_kinds", "mpi,system");
    INFOS.insert(used.into())
}

//! Starting and ending, and what a process can ask of its surroundings.

use rustix::time::{ClockId, Timespec};

use super::prelude::*;
use crate::memory;
use crate::object::{comm, info};
use crate::{model, runtime};

type Argv = Arg<*mut *mut *mut c_char>;

pub fn init(_argc: Arg<*mut c_int>, _argv: Argv) -> Result {
    model::start_world(MPI_THREAD_SINGLE)
}

pub fn init_thread(
    _argc: Arg<*mut c_int>,
    _argv: Argv,
    required: Arg<c_int>,
    provided: Out<c_int>,
) -> Result {
    let level = required.get();
    let is_level = model::THREAD_LEVELS.iter().any(|known| known.0 == level);
    ensure!(is_level, MPI_ERR_ARG, "required is {level}, which is no thread level");
    model::start_world(level)?;
    provided.put(level)
}

pub fn finalize() -> Result {
    let (world, engine) = (model::open_world()?, engine());
    for predefined in [engine.own(), engine.world()] {
        let extras = comm::extras(predefined);
        extras.attributes.clear(extras.handle)?;
    }
    model::end_world(world);
    Ok(())
}

pub fn abort(_comm: CommArg, errorcode: Arg<c_int>) -> Result {
    let code = errorcode.get();
    runtime::abort(code, &format!("MPI_Abort was called with code {code}"))
}

pub fn initialized(flag: Out<c_int>) -> Result {
    flag.put(model::world().is_some().into())
}

pub fn finalized(flag: Out<c_int>) -> Result {
    flag.put(model::is_finalized().into())
}

pub fn query_thread(provided: Out<c_int>) -> Result {
    provided.put(model::thread_level())
}

pub fn is_thread_main(flag: Out<c_int>) -> Result {
    flag.put((std::thread::current().id() == model::open_world()?.main_thread).into())
}

pub fn get_version(version: Out<c_int>, subversion: Out<c_int>) -> Result {
    version.set(MPI_VERSION);
    subversion.put(MPI_SUBVERSION)
}

pub fn get_library_version(version: Arg<*mut c_char>, resultlen: Out<c_int>) -> Result {
    let text = format!("{IDENTITY}Muster {}\n", env!("CARGO_PKG_VERSION"));
    resultlen.put(version.write_text(text.as_bytes(), MPI_MAX_LIBRARY_VERSION_STRING)?)
}

pub fn get_processor_name(name: Arg<*mut c_char>, resultlen: Out<c_int>) -> Result {
    let system = rustix::system::uname();
    resultlen.put(name.write_text(system.nodename().to_bytes(), MPI_MAX_PROCESSOR_NAME)?)
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(rustix::time::clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(rustix::time::clock_getres(ClockId::Monotonic))
}

/// Only a profiling library gives this a meaning.
pub fn pcontrol(_level: Arg<c_int>) -> Result {
    Ok(())
}

pub fn alloc_mem(size: Arg<MPI_Aint>, hints: Arg<MPI_Info>, baseptr: Out<*mut c_void>) -> Result {
    baseptr.put(memory::allocate(size.natural(MPI_ERR_ARG)?, info::hints(hints)?.alignment())?)
}

pub fn free_mem(base: Output) -> Result {
    memory::free(base.into())
}

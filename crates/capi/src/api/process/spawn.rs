//! The arguments of a spawn.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use muster_runtime::{Request, Spawned, Wish};

use crate::api::prelude::*;
use crate::object::{comm, info};
use crate::{check, runtime};

type Argv = Arg<*mut *mut c_char>;

/// The root's arguments for one program.
struct Arguments {
    command: Text,
    argv: Option<Argv>,
    maxprocs: Arg<c_int>,
    info: Arg<MPI_Info>,
}

impl Arguments {
    fn read(&self) -> Result<Request> {
        let mut words = vec![self.command.bytes()?];
        while let Some(argv) = self.argv.filter(|argv| !argv.get().is_null()) {
            let word = argv.array(words.len())?.0.get(words.len() - 1);
            if word.get().is_null() {
                break;
            }
            words.push(word.cast_const().bytes()?);
        }
        let command = words.into_iter().map(OsString::from_vec).collect();
        Ok(Request::new(command, self.maxprocs.natural(MPI_ERR_ARG)?, info::hints(self.info)?)?)
    }
}

pub fn comm_spawn(
    command: Text,
    argv: Argv,
    maxprocs: Arg<c_int>,
    info: Arg<MPI_Info>,
    root: Arg<c_int>,
    comm: CommArg,
    intercomm: Out<MPI_Comm>,
    errcodes: Arg<*mut c_int>,
) -> Result {
    let arguments = || Ok(vec![Arguments { command, argv: Some(argv), maxprocs, info }]);
    spawn(arguments, root, comm, intercomm, errcodes)
}

pub fn comm_spawn_multiple(
    count: Arg<c_int>,
    commands: Argv,
    argvs: Arg<*const *mut *mut c_char>,
    maxprocs: Arg<*const c_int>,
    infos: Arg<*const MPI_Info>,
    root: Arg<c_int>,
    comm: CommArg,
    intercomm: Out<MPI_Comm>,
    errcodes: Arg<*mut c_int>,
) -> Result {
    let arguments = || {
        let count = count.natural(MPI_ERR_ARG)?;
        let argvs = (!argvs.get().is_null()).then(|| argvs.array(count)).transpose()?;
        let (commands, maxprocs, infos) =
            (commands.array(count)?.0, maxprocs.array(count)?, infos.array(count)?);
        let one = |index| Arguments {
            command: commands.get(index).cast_const(),
            argv: argvs.map(|argvs| argvs.get(index)),
            maxprocs: maxprocs.get(index),
            info: infos.get(index),
        };
        Ok((0..count).map(one).collect())
    };
    spawn(arguments, root, comm, intercomm, errcodes)
}

/// Only the root calls `arguments`.
fn spawn(
    arguments: impl FnOnce() -> Result<Vec<Arguments>>,
    root: Arg<c_int>,
    comm: CommArg,
    intercomm: Out<MPI_Comm>,
    errcodes: Arg<*mut c_int>,
) -> Result {
    let local = comm::intra(comm)?;
    let root = check::rank(root, local.group(), MPI_ERR_ROOT)?;
    intercomm.set(MPI_COMM_NULL);
    let wish = |it: &Arguments| Wish {
        maxprocs: it.maxprocs.get().max(0) as usize,
        request: it.read().map_err(Into::into),
    };
    let Spawned { counts, children } =
        runtime::get().spawn(&local, root, || Ok(arguments()?.iter().map(wish).collect()));
    if errcodes.get().addr() != MPI_ERRCODES_IGNORE {
        let started = counts.iter().flat_map(|it| (0..it.maxprocs).map(|index| index < it.ranks));
        let codes = errcodes.array(counts.iter().map(|it| it.maxprocs).sum())?;
        for (index, is_started) in started.enumerate() {
            let is_running = is_started && children.is_ok();
            codes.set(index, if is_running { MPI_SUCCESS } else { MPI_ERR_SPAWN });
        }
    }
    intercomm.put(comm::adopt(Some(children?), &local)?)
}

//! A spawn, as the parents see it.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::time::Duration;

use muster_bootstrap::abroad::{Line, Port, Vigil};
use muster_bootstrap::spawn::{Note, Order, pack};
use muster_engine::Comm;

use super::keys::Request;
use super::meeting::{at_root, meet, share, vigil};
use crate::api::prelude::*;
use crate::object::{comm, info};
use crate::{check, runtime};

type Argv = Arg<*mut *mut c_char>;

/// How long `mpiexec` gets to say why the children have not come.
const LAST_WORD: Duration = Duration::from_secs(1);

/// The root's arguments for one program.
struct Arguments {
    command: Arg<*const c_char>,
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
        Request::new(command, self.maxprocs.natural(MPI_ERR_ARG)?, info::hints(self.info)?)
    }
}

pub fn comm_spawn(
    command: Arg<*const c_char>,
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
    // For each program, how many processes are asked for and how many are to start.
    let mut counts = Vec::new();
    let launch = at_root(engine(), &local, root, || {
        let arguments = arguments()?;
        counts.extend(arguments.iter().map(|it| [it.maxprocs.get().max(0), 0]));
        let requests = arguments.iter().map(Arguments::read).collect::<Result<Vec<_>>>()?;
        counts.iter_mut().zip(&requests).for_each(|(it, one)| it[1] = one.program.ranks as c_int);
        Launch::start(requests, &local)
    });
    let counts = Vec::from_iter(counts.into_iter().flatten().flat_map(c_int::to_le_bytes));
    let counts = share(engine(), &local, root, &counts);
    let met = launch.and_then(|launch| meet_children(launch, &local, root));
    if errcodes.get().addr() != MPI_ERRCODES_IGNORE {
        let counts = counts.unwrap_or_default();
        let counts = Vec::from_iter(counts.as_chunks().0.iter().copied().map(c_int::from_le_bytes));
        let programs = counts.as_chunks().0;
        let started =
            programs.iter().flat_map(|&[most, ranks]| (0..most).map(move |it| it < ranks));
        let codes = errcodes.array(programs.iter().map(|[most, _]| *most as usize).sum())?;
        for (index, is_started) in started.enumerate() {
            codes.set(index, if is_started && met.is_ok() { MPI_SUCCESS } else { MPI_ERR_SPAWN });
        }
    }
    intercomm.put(comm::adopt(Some(met?), &local)?)
}

fn meet_children(launch: Option<Launch>, local: &Comm, root: usize) -> Result<Arc<Comm>> {
    let line = launch.as_ref().map(|launch| &launch.children);
    let met = meet(engine(), local, root, line, &mut patient(local));
    let committed = at_root(engine(), local, root, || {
        let Launch { mpiexec, children, for_children } = launch.expect("the root has it");
        let commit = |vigil: &mut Vigil| {
            met.as_ref().map_err(|error| io::Error::other(error.0.message.clone()))?;
            let Note::Committed = mpiexec.ask(&Note::Commit, vigil)? else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            children.swap(&[for_children.len() as u64], 0, vigil)?;
            children.trade(&for_children, &mut [], vigil)
        };
        commit(&mut patient(local)).map_err(|cause| mpiexec.explain(cause, local))
    });
    match committed {
        Ok(_) => met,
        Err(error) => {
            if let Ok(met) = met {
                // After a commit the children run, and would wait for these parents.
                engine().revoke(&met);
                engine().free(met);
            }
            Err(error)
        }
    }
}

fn patient(local: &Comm) -> Vigil<'_> {
    let mut vigil = vigil(engine(), local);
    vigil.limit(runtime::get().settings.join_time, "MUSTER_JOIN_TIME");
    vigil
}

/// A spawn whose first child has called. Dropping it before the commit ends the children.
struct Launch {
    mpiexec: Mpiexec,
    children: Line,
    for_children: Vec<u8>,
}

impl Launch {
    fn start(requests: Vec<Request>, local: &Comm) -> Result<Self> {
        let runtime = runtime::get();
        let (membership, ranks) = (&runtime.membership, requests.iter().map(|it| it.program.ranks));
        let ranks: usize = ranks.sum();
        ensure!(ranks > 0, MPI_ERR_SPAWN, "there is no process to start");
        runtime.expect_peers()?;
        let names = requests.iter().map(|it| it.program.command[0].to_string_lossy());
        let names = Vec::from_iter(names).join(", ");
        let socket = membership.start_mpiexec(ranks);
        let line =
            Line(socket.map_err(|cause| error!(MPI_ERR_SPAWN, "cannot spawn {names}: {cause}"))?);
        let (mpiexec, for_children) =
            (Mpiexec { line, names }, pack(requests.iter().map(|it| &it.for_children)));
        let start = || {
            let assign = |(name, value)| OsString::from_iter([name, "=".into(), value]);
            let order = Order {
                programs: requests.into_iter().map(|request| request.program).collect(),
                directory: std::env::current_dir()?.into(),
                environment: std::env::vars_os().map(assign).collect(),
                world_size: membership.size,
                universe_size: membership.universe_size,
            };
            let mut vigil = patient(local);
            let Note::Placed { is_here, key } = mpiexec.ask(&Note::Order(order), &mut vigil)?
            else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            let mut port = Port::open(&runtime.terms, key, !is_here)?;
            let address = Note::Address(port.name.address.clone());
            mpiexec.line.trade(&address.encode(), &mut [], &mut vigil)?;
            vigil.alarm = Some(mpiexec.line.as_fd());
            loop {
                if let Some(line) = port.try_accept(&mut vigil)? {
                    return Ok(line);
                }
            }
        };
        let children = start().map_err(|cause| mpiexec.explain(cause, local))?;
        Ok(Self { mpiexec, children, for_children })
    }
}

/// That of one spawn.
struct Mpiexec {
    line: Line,
    /// Of its programs.
    names: String,
}

impl Mpiexec {
    fn ask(&self, note: &Note, vigil: &mut Vigil) -> io::Result<Note> {
        self.line.trade(&note.encode(), &mut [], vigil)?;
        match self.read(vigil)? {
            Note::Failed(cause) => Err(io::Error::other(cause)),
            answer => Ok(answer),
        }
    }

    fn read(&self, vigil: &mut Vigil) -> io::Result<Note> {
        Note::read(|room| self.line.trade(&[], room, vigil))
    }

    /// What the root has seen may be only the echo of what `mpiexec` knows.
    fn explain(&self, seen: io::Error, local: &Comm) -> Error {
        let mut vigil = vigil(engine(), local);
        vigil.limit(LAST_WORD, "");
        let cause = match self.read(&mut vigil) {
            Ok(Note::Failed(cause)) => cause,
            _ if seen.kind() == io::ErrorKind::TimedOut => {
                format!("waiting for it to call MPI_Init: {seen}")
            }
            _ => seen.to_string(),
        };
        error!(MPI_ERR_SPAWN, "cannot spawn {}: {cause}", self.names)
    }
}

//! A spawn, as the parents see it.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use muster_bootstrap::abroad::{Line, Port, Vigil};
use muster_bootstrap::spawn::{Note, Order, pack};
use muster_engine::Comm;

use crate::error::failed;
use crate::meeting::{at_root, meet, share, vigil};
use crate::{Error, Request, Result, Runtime};

/// How long `mpiexec` gets to say why the children have not come.
const LAST_WORD: Duration = Duration::from_secs(1);

/// One program that the root asks for. Its count is known even if its other arguments are wrong.
pub struct Wish {
    pub maxprocs: usize,
    pub request: Result<Request>,
}

/// The processes of one program.
#[derive(Clone, Copy)]
pub struct Count {
    pub maxprocs: usize,
    /// Those that were to start, which the key `soft` may make fewer.
    pub ranks: usize,
}

/// What every parent gets.
pub struct Spawned {
    /// For each program, unless the root could not tell.
    pub counts: Vec<Count>,
    pub children: Result<Arc<Comm>>,
}

impl Runtime {
    /// Collective over the intracommunicator `local`. Only the root calls `wishes`.
    pub fn spawn(
        &self,
        local: &Comm,
        root: usize,
        wishes: impl FnOnce() -> Result<Vec<Wish>>,
    ) -> Spawned {
        let (side, mut counts) = (Side { runtime: self, local }, Vec::new());
        let launch = at_root(&self.engine, local, root, || {
            let wishes = wishes()?;
            let ranks = |wish: &Wish| wish.request.as_ref().map_or(0, |it| it.program.ranks);
            counts.extend(wishes.iter().flat_map(|wish| [wish.maxprocs, ranks(wish)]));
            Launch::start(wishes.into_iter().map(|wish| wish.request).collect::<Result<_>>()?, side)
        });
        let counts = Vec::from_iter(counts.into_iter().flat_map(usize::to_le_bytes));
        let counts = share(&self.engine, local, root, &counts).unwrap_or_default();
        let counts = Vec::from_iter(counts.as_chunks().0.iter().copied().map(usize::from_le_bytes));
        let counts =
            counts.as_chunks().0.iter().map(|&[maxprocs, ranks]| Count { maxprocs, ranks });
        let children = launch.and_then(|launch| meet_children(side, launch, root));
        Spawned { counts: counts.collect(), children }
    }
}

/// The parents.
#[derive(Clone, Copy)]
struct Side<'a> {
    runtime: &'a Runtime,
    local: &'a Comm,
}

impl<'a> Side<'a> {
    fn vigil(self) -> Vigil<'a> {
        vigil(&self.runtime.engine, self.local)
    }

    fn patient(self) -> Vigil<'a> {
        let mut vigil = self.vigil();
        vigil.limit(self.runtime.settings.join_time, "MUSTER_JOIN_TIME");
        vigil
    }
}

fn meet_children(side: Side, launch: Option<Launch>, root: usize) -> Result<Arc<Comm>> {
    let (engine, local) = (&side.runtime.engine, side.local);
    let line = launch.as_ref().map(|launch| &launch.children);
    let met = meet(engine, local, root, line, &mut side.patient());
    let committed = at_root(engine, local, root, || {
        let Launch { mpiexec, children, for_children } = launch.expect("the root has it");
        let commit = |vigil: &mut Vigil| {
            met.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
            let Note::Committed = mpiexec.ask(&Note::Commit, vigil)? else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            children.swap(&[for_children.len() as u64], 0, vigil)?;
            children.trade(&for_children, &mut [], vigil)
        };
        commit(&mut side.patient()).map_err(|cause| mpiexec.explain(cause, side))
    });
    match committed {
        Ok(_) => met,
        Err(error) => {
            if let Ok(met) = met {
                // After a commit the children run, and would wait for these parents.
                engine.revoke(&met);
                engine.free(met);
            }
            Err(error)
        }
    }
}

/// A spawn whose first child has called. Dropping it before the commit ends the children.
struct Launch {
    mpiexec: Mpiexec,
    children: Line,
    for_children: Vec<u8>,
}

impl Launch {
    fn start(requests: Vec<Request>, side: Side) -> Result<Self> {
        let runtime = side.runtime;
        let (membership, ranks) = (&runtime.membership, requests.iter().map(|it| it.program.ranks));
        let ranks: usize = ranks.sum();
        if ranks == 0 {
            return Err(failed!(Spawn, "there is no process to start"));
        }
        runtime.expect_peers()?;
        let names = requests.iter().map(|it| it.program.command[0].to_string_lossy());
        let names = Vec::from_iter(names).join(", ");
        let socket = membership.start_mpiexec(ranks);
        let line = Line(socket.map_err(|cause| failed!(Spawn, "cannot spawn {names}: {cause}"))?);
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
            let mut vigil = side.patient();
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
        let children = start().map_err(|cause| mpiexec.explain(cause, side))?;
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
    fn explain(&self, seen: io::Error, side: Side) -> Error {
        let mut vigil = side.vigil();
        vigil.limit(LAST_WORD, "");
        let cause = match self.read(&mut vigil) {
            Ok(Note::Failed(cause)) => cause,
            _ if seen.kind() == io::ErrorKind::TimedOut => {
                format!("waiting for it to call MPI_Init: {seen}")
            }
            _ => seen.to_string(),
        };
        failed!(Spawn, "cannot spawn {}: {cause}", self.names)
    }
}

//! Starting more processes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use muster_runtime::{Class, Info, Request, Wish};

use crate::group::check_rank;
use crate::process::{enter, runtime};
use crate::tracking::Call;
use crate::{Comm, Result};

/// A program for [`Comm::spawn`] to start, in any language. It inherits the root's directory and
/// environment.
#[derive(Clone)]
#[must_use = "a program does nothing until it is spawned"]
pub struct Program {
    /// `None` for this one.
    path: Option<OsString>,
    arguments: Vec<OsString>,
    ranks: usize,
    environment: Vec<OsString>,
    keys: Info,
}

impl Program {
    /// So many ranks of a program, which is looked for as `mpiexec` would.
    pub fn new(path: impl AsRef<OsStr>, ranks: usize) -> Self {
        let (arguments, environment, keys) = Default::default();
        Self { path: Some(path.as_ref().into()), arguments, ranks, environment, keys }
    }

    /// So many more ranks of this program or test, with its arguments.
    pub fn current(ranks: usize) -> Self {
        Self { path: None, ..Self::new("", ranks) }.args(std::env::args_os().skip(1))
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment.push(OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_ref()]));
        self
    }

    /// Runs it in this directory.
    pub fn current_dir(self, directory: impl AsRef<Path>) -> Self {
        self.key("wdir", directory.as_ref())
    }

    /// Sets an info key of `MPI_Comm_spawn`, such as `host`, `hostfile`, `path` or `soft`.
    pub fn key(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.keys.set(key, value.as_ref().as_bytes());
        self
    }

    fn request(&self) -> muster_runtime::Result<Request> {
        let lost = |cause| muster_runtime::Error::Failed {
            class: Class::Spawn,
            message: format!("cannot find this program: {cause}"),
        };
        let own = || std::env::current_exe().map(Into::into).map_err(lost);
        let command = [vec![self.path.clone().map_or_else(own, Ok)?], self.arguments.clone()];
        let request = Request::new(command.concat(), self.ranks, self.keys.clone())?;
        Ok(request.with_environment(self.environment.iter().cloned()))
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut shown = f.debug_struct("Program");
        shown.field("path", &self.path).field("arguments", &self.arguments);
        shown.field("ranks", &self.ranks).finish_non_exhaustive()
    }
}

/// # Spawning
impl Comm {
    /// Starts the root's programs as one new world, and gives the intercommunicator to it. It is
    /// collective, and all ranks get the root's error.
    ///
    /// ```
    /// use muster_mpi::{Op, Program};
    ///
    /// muster_mpi::run(1, |world| {
    ///     let all = match world.take_parents() {
    ///         None => world.spawn(&[Program::current(2)], 0)?.merge(false)?,
    ///         Some(parents) => parents.merge(true)?,
    ///     };
    ///     assert_eq!(all.allreduce_one(1, Op::SUM)?, 3);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn spawn(&self, programs: &[Program], root: usize) -> Result<Self> {
        let _visit = self.visit(Call::Comm_spawn);
        self.check_intra("spawn")?;
        let root = enter().and(check_rank(root, self.size()))?;
        let wish = |program: &Program| Wish { maxprocs: program.ranks, request: program.request() };
        let spawned = runtime().spawn(&self.raw, root, || Ok(programs.iter().map(wish).collect()));
        Ok(Self::adopt(spawned.children?))
    }

    /// The intercommunicator to those that spawned this process, if any did. Only the first call
    /// in a process gets it.
    pub fn take_parents(&self) -> Option<Self> {
        runtime().parents.take().map(Self::adopt).inspect(|it| it.set_name("MPI_COMM_PARENT"))
    }

    /// Waits for all members, and drops this clone. Once two worlds have no communicator in common,
    /// each can end without the other.
    #[track_caller]
    pub fn disconnect(self) -> Result {
        let _visit = self.visit(Call::Comm_disconnect);
        Ok(enter()?.quiesce(&self.raw)?)
    }
}

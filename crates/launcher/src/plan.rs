//! A host's share of the job: as the head assigns it, and as the host resolves it with its own
//! files and CPUs. All that can be checked before a rank starts is checked here.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use muster_bootstrap::InitialErrhandler;
use rustix::fs::Access;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::environment::Variables;
use crate::placement::{Binding, Cpus, Topology};
use crate::spawned::Heritage;
use crate::swap::Swap;

/// What is the same on all hosts. Paths are `OsString`s, which travel even if they are not UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub programs: Vec<ProgramSpec>,
    pub current_directory: Option<OsString>,
    pub binding: Binding,
    pub initial_errhandler: InitialErrhandler,
    /// The job goes on when a rank dies.
    pub fault_tolerant: bool,
    pub merge_output: bool,
    pub report_bindings: bool,
    pub verbose: bool,
    pub trace: bool,
    pub profile: bool,
    pub swap: Swap,
    pub lib_dir: OsString,
    pub heritage: Heritage,
    /// Where the root waits, if this job is a spawn.
    pub parent: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramSpec {
    pub command: Vec<OsString>,
    pub environment: Variables,
    /// Variables for which a host may have values of its own.
    pub host_variables: Vec<OsString>,
    pub directory: Option<OsString>,
    pub search_path: Option<OsString>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub spec: Spec,
    pub host: String,
    pub size: usize,
    /// Rising world ranks, each with its program.
    pub ranks: Vec<(u32, usize)>,
    /// `None` leaves it to the number of CPUs.
    pub universe_size: Option<usize>,
    /// If it is on this host.
    pub stdin_rank: Option<u32>,
    /// For output, if the daemon opens them itself.
    pub files_per_rank: usize,
}

pub struct Plan {
    pub spec: Spec,
    pub host: String,
    pub size: usize,
    /// Those that run here, by their numbers.
    pub programs: BTreeMap<usize, Program>,
    /// By local index.
    pub ranks: Vec<RankPlan>,
    pub universe_size: usize,
    pub usable_cpus: usize,
    pub stdin_rank: Option<u32>,
    pub files_per_rank: usize,
    /// Lines for the user.
    pub notes: Vec<String>,
}

pub struct Program {
    pub executable: PathBuf,
    /// With the program's name as the user gave it.
    pub command: Vec<OsString>,
    pub environment: Variables,
    pub directory: Option<PathBuf>,
}

pub struct RankPlan {
    /// In the world.
    pub number: u32,
    pub appnum: usize,
    /// `None` leaves the inherited mask alone.
    pub cpus: Option<Cpus>,
}

impl Assignment {
    /// Adapts it to a daemon that is not in mpiexec's own process, and enters mpiexec's directory.
    pub fn move_here(&mut self) -> Result<(), Error> {
        self.files_per_rank = 0;
        for program in &mut self.spec.programs {
            let own = |name: &OsString| Some((name.clone(), std::env::var_os(name)?));
            program.environment.extend(program.host_variables.iter().filter_map(own));
        }
        let has_its_own = |&(_, appnum): &(u32, usize)| {
            let directory = self.spec.programs[appnum].directory.as_ref();
            directory.is_some_and(|directory| Path::new(directory).is_absolute())
        };
        let Some(directory) = &self.spec.current_directory else { return Ok(()) };
        match std::env::set_current_dir(directory) {
            Err(_) if self.ranks.iter().all(has_its_own) => Ok(()),
            result => result.map_err(Error::system(format!("enter {}", directory.display()))),
        }
    }
}

impl Plan {
    pub fn new(assignment: Assignment) -> Result<Self, Error> {
        let Assignment { spec, host, size, ranks, universe_size, stdin_rank, files_per_rank } =
            assignment;
        let topology = spec.binding.narrow(Topology::inherited()?)?;
        let mut programs = BTreeMap::new();
        for &(_, appnum) in &ranks {
            if let Entry::Vacant(entry) = programs.entry(appnum) {
                let Program { environment, executable, .. } =
                    entry.insert(Program::new(&spec.programs[appnum])?);
                spec.swap.apply(environment, executable, spec.lib_dir.as_ref(), size)?;
            }
        }
        let (masks, bound) = (spec.binding.assign(&topology, ranks.len()), !spec.binding.is_free());
        let how = if bound { "is bound to" } else { "is not bound and may use" };
        let note = |((rank, _), cpus)| format!("rank {rank} on {host} {how} CPUs {cpus}");
        let notes =
            ranks.iter().copied().zip(&masks).filter(|_| spec.report_bindings).map(note).collect();
        let cpus_in_use = masks.iter().flat_map(|cpus| &cpus.0).collect::<BTreeSet<_>>().len();
        let usable_cpus = muster_bootstrap::usable_cpus();
        let rank_plan =
            |((number, appnum), cpus)| RankPlan { number, appnum, cpus: bound.then_some(cpus) };
        Ok(Self {
            spec,
            host,
            size,
            programs,
            ranks: ranks.into_iter().zip(masks).map(rank_plan).collect(),
            universe_size: universe_size
                .unwrap_or(usable_cpus.min(topology.allowed.0.len()).max(size)),
            usable_cpus: usable_cpus.min(cpus_in_use),
            stdin_rank,
            files_per_rank,
            notes,
        })
    }

    /// Where a world rank is among this host's.
    pub fn local_index(&self, rank: usize) -> Option<usize> {
        self.ranks.binary_search_by_key(&rank, |rank| rank.number as usize).ok()
    }
}

impl Program {
    fn new(app: &ProgramSpec) -> Result<Self, Error> {
        let mut environment = app.environment.clone();
        let enter = |path: &Path| {
            let directory = path.canonicalize().and_then(|directory| {
                rustix::fs::access(directory.join("."), Access::EXEC_OK)?;
                Ok(directory)
            });
            directory.map_err(Error::system(format!("enter {}", path.display())))
        };
        let directory = app.directory.as_ref().map(Path::new).map(enter).transpose()?;
        environment.extend(directory.clone().map(|directory| ("PWD".into(), directory.into())));

        let name = &app.command[0];
        let mut places = Vec::new();
        if !name.as_encoded_bytes().contains(&b'/') {
            let path =
                environment.get(OsStr::new("PATH")).cloned().or_else(|| std::env::var_os("PATH"));
            let path = path.unwrap_or_else(|| "/usr/bin:/bin".into());
            places.extend(app.search_path.iter().chain([&path]).flat_map(std::env::split_paths));
        }
        // Unlike a shell, both dialects find a bare name in the working directory.
        places.extend(directory.clone().into_iter().chain([PathBuf::from(".")]));
        let executable =
            find(name, &places).map_err(|cause| Error::Program { program: name.clone(), cause })?;
        Ok(Self { executable, command: app.command.clone(), environment, directory })
    }
}

fn find(name: &OsStr, places: &[PathBuf]) -> io::Result<PathBuf> {
    let mut failure = Errno::NOENT;
    for candidate in places.iter().map(|place| place.join(name)).filter(|path| path.exists()) {
        match rustix::fs::access(&candidate, Access::EXEC_OK) {
            Ok(()) if candidate.is_dir() => failure = Errno::ISDIR,
            Ok(()) => return std::path::absolute(candidate),
            Err(error) => failure = error,
        }
    }
    Err(failure.into())
}

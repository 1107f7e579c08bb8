//! Turns what the user asked for into what the daemon does. All that can be checked before a rank
//! starts is checked here.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_bootstrap::settings::UnknownSetting;
use muster_bootstrap::{InitialErrhandler, Settings};
use rustix::fs::Access;
use rustix::io::Errno;

use crate::environment::{self, Variables};
use crate::options::{self, App, Options};
use crate::output::OutputOptions;
use crate::placement::{Cpus, Topology, this_host};
use crate::{Error, say};

const MAX_RANKS: usize = 4096;

pub struct Plan {
    pub host: String,
    pub programs: Vec<Program>,
    pub ranks: Vec<RankPlan>,
    pub universe_size: usize,
    pub usable_cpus: usize,
    pub initial_errhandler: InitialErrhandler,
    /// The job goes on when a rank dies.
    pub fault_tolerant: bool,
    pub stdin_rank: Option<usize>,
    pub output: OutputOptions,
    pub timeout: Option<Duration>,
    pub grace_time: Duration,
    pub print_exit_codes: bool,
    pub quiet: bool,
    pub verbose: bool,
}

pub struct Program {
    pub executable: PathBuf,
    /// With the program's name as the user gave it.
    pub command: Vec<OsString>,
    pub environment: Variables,
    pub directory: Option<PathBuf>,
}

pub struct RankPlan {
    pub appnum: usize,
    /// `None` leaves the inherited mask alone.
    pub cpus: Option<Cpus>,
}

impl Plan {
    pub fn new(options: Options, lib_dir: &Path) -> Result<Self, Error> {
        let topology = options.binding.narrow(Topology::inherited()?)?;
        let appnums = appnums(&options, &topology)?;
        let size = appnums.len();
        if let Some(rank) = options.stdin.0.filter(|&rank| rank >= size) {
            return Err(Error::bad_value(
                "--stdin",
                &rank.to_string(),
                &format!("a rank below {size}"),
            ));
        }
        let programs = options.apps.iter().map(|app| Program::new(app, &options, lib_dir));
        let programs = programs.collect::<Result<Vec<_>, _>>()?;
        let settings = check_settings(&programs)?;
        let timeout = match (options.timeout, std::env::var("MPIEXEC_TIMEOUT")) {
            (None, Ok(value)) if !value.is_empty() => {
                options::time_limit("MPIEXEC_TIMEOUT", &value)?
            }
            (timeout, _) => timeout,
        };

        let host = this_host();
        let masks = options.binding.assign(&topology, size);
        if options.report_bindings {
            let how =
                if options.binding.is_free() { "is not bound and may use" } else { "is bound to" };
            for (rank, cpus) in masks.iter().enumerate() {
                say(&format_args!("rank {rank} on {host} {how} CPUs {cpus}"));
            }
        }
        let cpus_in_use = masks.iter().flat_map(|cpus| &cpus.0).collect::<BTreeSet<_>>().len();
        let usable_cpus = muster_bootstrap::usable_cpus();
        let slots = options.hosts.slots().unwrap_or(usable_cpus.min(topology.allowed.0.len()));
        let bound = !options.binding.is_free();
        let rank_plan = |(appnum, cpus)| RankPlan { appnum, cpus: bound.then_some(cpus) };
        Ok(Self {
            host,
            programs,
            ranks: appnums.into_iter().zip(masks).map(rank_plan).collect(),
            universe_size: options.universe_size.unwrap_or(slots.clamp(size, i32::MAX as usize)),
            usable_cpus: usable_cpus.min(cpus_in_use),
            initial_errhandler: options.initial_errhandler,
            fault_tolerant: options.fault_tolerant,
            stdin_rank: options.stdin.0,
            output: options.output,
            timeout,
            grace_time: settings.grace_time,
            print_exit_codes: options.print_exit_codes,
            quiet: options.quiet,
            verbose: options.verbose,
        })
    }
}

/// The program that each rank runs.
fn appnums(options: &Options, topology: &Topology) -> Result<Vec<usize>, Error> {
    let capacity = options.binding.capacity(topology);
    let default = match options.apps.len() {
        1 => capacity.or(options.hosts.slots()).unwrap_or(1),
        _ => 1,
    };
    let counts: Vec<_> = options.apps.iter().map(|app| app.ranks.unwrap_or(default)).collect();
    let ranks = counts.iter().copied().fold(0, usize::saturating_add);
    for (limit, source) in [
        (Some(MAX_RANKS), "one host takes"),
        (options.hosts.max_slots(), "max_slots allows"),
        (capacity, "-N or -map-by ppr allows"),
    ] {
        if let Some(limit) = limit.filter(|&limit| ranks > limit) {
            return Err(Error::TooManyRanks { ranks, limit: format!("{source} at most {limit}") });
        }
    }
    Ok(counts
        .iter()
        .enumerate()
        .flat_map(|(appnum, &count)| std::iter::repeat_n(appnum, count))
        .collect())
}

/// Checks the settings as each program will see them, and returns the first program's.
fn check_settings(programs: &[Program]) -> Result<Settings, Error> {
    let read = |program: &Program| {
        Settings::from_lookup(|name| program.environment.get(OsStr::new(name)).cloned())
    };
    let mut settings = programs.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let names = programs.iter().flat_map(|program| program.environment.keys());
    for unknown in names.filter_map(|name| UnknownSetting::check(name)).collect::<BTreeSet<_>>() {
        say(&unknown);
    }
    Ok(settings.swap_remove(0))
}

impl Program {
    fn new(app: &App, options: &Options, lib_dir: &Path) -> Result<Self, Error> {
        let mut environment = environment::for_app(&options.environment, &app.environment, lib_dir);
        let enter = |path: &PathBuf| {
            let directory = path.canonicalize().and_then(|directory| {
                rustix::fs::access(directory.join("."), Access::EXEC_OK)?;
                Ok(directory)
            });
            directory.map_err(Error::system(format!("enter {}", path.display())))
        };
        let directory = app.directory.as_ref().map(enter).transpose()?;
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

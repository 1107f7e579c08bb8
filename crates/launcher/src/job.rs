//! Turns what the user asked for into ranks on hosts. What depends on a host is left to it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::mem::take;
use std::path::{Path, PathBuf};

use muster_bootstrap::Settings;
use muster_bootstrap::settings::UnknownSetting;
use muster_bootstrap::wire::Secret;

use crate::error::positive;
use crate::head::Policy;
use crate::options::{self, App, Options};
use crate::output::Routes;
use crate::placement::{Cpus, Entry, HostTable, Mapping, Topology, slurm};
use crate::plan::{Assignment, ProgramSpec, Spec};
use crate::protocol::Timing;
use crate::spawned::{Commission, Heritage};
use crate::start::Launcher;
use crate::{Error, environment, say};

const UNIVERSE_SIZE: &str = "MPIEXEC_UNIVERSE_SIZE";

pub struct Job {
    pub options: Options,
    /// As the first program sees them.
    pub settings: Settings,
    pub hosts: HostTable,
    pub launcher: Launcher,
    pub secret: [u8; 32],
    /// If it is a spawn.
    pub commission: Option<Commission>,
    pub spec: Spec,
    /// Open already, so that no rank runs if it cannot be made.
    pub trace: Option<(PathBuf, File)>,
}

pub struct Layout {
    /// The world ranks of each host. Hosts with none come last, and are left out.
    pub ranks: Vec<Vec<u32>>,
    /// The program that each rank runs.
    pub appnums: Vec<usize>,
}

impl Job {
    pub fn new(mut options: Options, lib_dir: &Path) -> Result<Self, Error> {
        let program = |app: &App| ProgramSpec {
            command: app.command.clone(),
            environment: environment::for_app(&options.environment, &app.environment, lib_dir),
            host_variables: environment::host_variables(&options.environment, &app.environment),
            directory: app.directory.clone().map(Into::into),
            search_path: app.search_path.clone(),
        };
        let programs = Vec::from_iter(options.apps.iter().map(program));
        let settings = check_settings(&programs, !options.output.is_spawned)?;
        if let (None, Ok(value)) = (options.timeout, std::env::var("MPIEXEC_TIMEOUT"))
            && !value.is_empty()
            && !options.output.is_spawned
        {
            options.timeout = Some(options::time_limit("MPIEXEC_TIMEOUT", &value)?);
        }
        if let (None, Ok(value)) = (options.universe_size, std::env::var(UNIVERSE_SIZE))
            && !value.is_empty()
        {
            options.universe_size = Some(positive(UNIVERSE_SIZE, &value)?);
        }
        place_each_program(&mut options)?;
        let (hosts, launcher) = choose_hosts(&options)?;
        let random = || Secret::random().map_err(Error::system("make the job's secret"));
        let fate = u64::from_le_bytes(*random()?.0.first_chunk().expect("it has 32 bytes")) | 1;
        let spec = Spec {
            heritage: Heritage::new(&options, slots(&options, &hosts), launcher, fate),
            parent: None,
            swap: options.swap,
            lib_dir: lib_dir.into(),
            programs,
            current_directory: std::env::current_dir().ok().map(Into::into),
            binding: options.binding.clone(),
            initial_errhandler: options.initial_errhandler,
            fault_tolerant: options.fault_tolerant,
            merge_output: options.output.merge,
            report_bindings: options.report_bindings,
            verbose: options.verbose,
            trace: options.trace.is_some(),
            profile: options.profile,
        };
        let create = |path: PathBuf| {
            let action = format!("write the trace to {}", path.display());
            File::create(&path).map(|file| (path, file)).map_err(Error::system(action))
        };
        let trace = options.trace.clone().filter(|_| !options.dry_run).map(create).transpose()?;
        let secret = random()?.0;
        Ok(Self { options, settings, hosts, launcher, secret, commission: None, spec, trace })
    }

    /// Whether the layout depends on the topology of hosts other than this one.
    pub fn needs_survey(&self) -> bool {
        self.options.binding.counts_objects() && self.hosts.all.iter().any(|host| !host.is_here)
    }

    /// `capacities` are those that the hosts have given. Without them, all count as like this one.
    pub fn lay_out(&self, capacities: Option<&[usize]>) -> Result<Layout, Error> {
        let Options { binding, apps, .. } = &self.options;
        let own = match capacities {
            None if binding.counts_objects() => {
                binding.capacity(&binding.narrow(Topology::inherited()?)?)
            }
            _ => binding.fixed_capacity(),
        };
        let assumed = own.map(|capacity| vec![capacity; self.hosts.all.len()]);
        let mapping = Mapping { capacities: capacities.or(assumed.as_deref()), ..self.mapping() };
        let default = if apps.len() == 1 { mapping.slots(&self.hosts) } else { 1 };
        let counts = Vec::from_iter(apps.iter().map(|app| app.ranks.unwrap_or(default)));
        let size = counts.iter().copied().fold(0, usize::saturating_add);
        let ranks = mapping.deal(&self.hosts, size)?;
        if let Some(rank) = self.options.stdin.0.filter(|&rank| rank >= size) {
            let expected = format!("a rank below {size}");
            return Err(Error::bad_value("--stdin", &rank.to_string(), &expected));
        }
        let appnums = (0..).zip(counts).flat_map(|(appnum, n)| std::iter::repeat_n(appnum, n));
        Ok(Layout { ranks, appnums: appnums.collect() })
    }

    fn mapping(&self) -> Mapping<'static> {
        let Options { hosts, binding, .. } = &self.options;
        Mapping { slots_per_host: hosts.ranks_per_host, capacities: None, by_node: binding.by_node }
    }

    pub fn is_on_this_host(&self, layout: &Layout) -> bool {
        layout.ranks.len() == 1 && self.hosts.all[0].is_here
    }

    pub fn routes(&self, layout: &Layout) -> Result<Routes, Error> {
        let hosts = self.hosts.all[..layout.ranks.len()].iter();
        let daemons = Vec::from_iter(hosts.map(|host| host.name.as_str()));
        Routes::open(&self.options.output, &self.host_of_each_rank(layout), &daemons)
    }

    fn host_of_each_rank(&self, layout: &Layout) -> Vec<&str> {
        let mut names = vec![""; layout.appnums.len()];
        for (host, ranks) in self.hosts.all.iter().zip(&layout.ranks) {
            ranks.iter().for_each(|&rank| names[rank as usize] = &host.name);
        }
        names
    }

    pub fn assignment(&self, layout: &Layout, host: usize) -> Assignment {
        let (ranks, size) = (&layout.ranks[host], layout.appnums.len());
        let has_slots = self.hosts.are_given || self.options.hosts.ranks_per_host.is_some();
        let slots =
            has_slots.then(|| self.mapping().slots(&self.hosts).clamp(size, i32::MAX as usize));
        Assignment {
            spec: self.spec.clone(),
            host: self.hosts.all[host].name.clone(),
            size,
            ranks: ranks.iter().map(|&rank| (rank, layout.appnums[rank as usize])).collect(),
            universe_size: self.options.universe_size.or(slots),
            stdin_rank: self
                .options
                .stdin
                .0
                .map(|rank| rank as u32)
                .filter(|it| ranks.contains(it)),
            files_per_rank: self.options.output.files_per_rank(),
        }
    }

    /// `remote` says that the daemons are other processes.
    pub fn policy(&self, remote: bool) -> Policy {
        let Options { fault_tolerant, timeout, print_exit_codes, quiet, profile, .. } =
            self.options;
        let (timing, grace_time) = (Timing(self.settings.failure_time), self.settings.grace_time);
        Policy {
            fault_tolerant,
            remote,
            timing,
            timeout: timeout.filter(|limit| !limit.is_zero()),
            grace_time,
            print_exit_codes,
            quiet,
            profile,
        }
    }

    /// What `--dry-run` prints: a line for each program on each host.
    pub fn describe(&self, layout: &Layout) -> String {
        let mut text = String::new();
        for (host, ranks) in self.hosts.all.iter().zip(&layout.ranks) {
            let appnum = |rank: &u32| layout.appnums[*rank as usize];
            for ranks in ranks.chunk_by(|a, b| appnum(a) == appnum(b)) {
                let program = self.options.apps[appnum(&ranks[0])].command[0].display();
                let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
                let list = Cpus(ranks.iter().map(|&rank| rank as usize).collect());
                let user = host.user.as_ref().map_or(String::new(), |user| format!("{user}@"));
                text += &format!("{user}{}: {noun} {list}: {program}\n", host.name);
            }
        }
        text
    }
}

/// The hosts that were given, by names that mean the same on any of them.
fn slots(options: &Options, hosts: &HostTable) -> Vec<Entry> {
    let mapping = Mapping { slots_per_host: options.hosts.ranks_per_host, ..Mapping::default() };
    let mut limits = Vec::from_iter(hosts.all.iter().map(|host| host.max_slots));
    let entry = |(index, slots): (usize, usize)| {
        // The limits of a host's mentions add up, so the first takes the whole.
        let max_slots = limits[index].as_mut().map(std::mem::take);
        Entry { max_slots, ..hosts.all[index].entry(slots) }
    };
    mapping.runs(hosts).into_iter().filter(|_| hosts.are_given).map(entry).collect()
}

/// If a later program names hosts, each gets those that it has named, or else the whole list. The
/// job's hosts are then one slot for each rank.
fn place_each_program(options: &mut Options) -> Result<(), Error> {
    let Options { apps, hosts, binding, .. } = options;
    if apps.iter().skip(1).all(|app| app.hosts.is_empty()) {
        return Ok(());
    }
    if binding.fixed_capacity().is_some() {
        let (flag, reason) = ("-N or -map-by ppr".into(), "its programs name hosts of their own");
        return Err(Error::Unsupported { flag, reason });
    }
    let (slots_per_host, by_node) = (hosts.ranks_per_host.take(), take(&mut binding.by_node));
    let mapping = Mapping { slots_per_host, capacities: None, by_node };
    let place = |app: &App| {
        let own = if app.hosts.is_empty() { 0..hosts.entries.len() } else { app.hosts.clone() };
        mapping.slot_of_each(&hosts.entries[own], app.ranks.unwrap_or(1))
    };
    hosts.entries = apps.iter().map(place).collect::<Result<Vec<_>, _>>()?.concat();
    Ok(())
}

/// Slurm starts the daemons if it holds all the hosts, unless the user has said otherwise.
fn choose_hosts(options: &Options) -> Result<(HostTable, Launcher), Error> {
    let (given, chosen) = (&options.hosts.entries, options.remote.launcher);
    let allocation = match chosen {
        Some(Launcher::Fork) => None,
        _ => slurm::allocation(|name| std::env::var(name).ok())?,
    };
    let allocation = allocation.unwrap_or_default();
    let hosts = HostTable::new(if given.is_empty() { &allocation } else { given });
    let allocated = BTreeSet::from_iter(allocation.iter().map(|entry| &entry.name));
    let all_allocated =
        hosts.all.iter().all(|it| it.user.is_none() && allocated.contains(&it.name));
    let by_slurm = all_allocated && options.remote.program.is_none();
    Ok((hosts, chosen.unwrap_or(if by_slurm { Launcher::Slurm } else { Launcher::Ssh })))
}

/// Checks the settings as each program will see them, and returns the first program's.
fn check_settings(programs: &[ProgramSpec], warns: bool) -> Result<Settings, Error> {
    let read = |program: &ProgramSpec| {
        Settings::from_lookup(|name| program.environment.get(OsStr::new(name)).cloned())
    };
    let mut settings = programs.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let names = programs.iter().flat_map(|program| program.environment.keys()).filter(|_| warns);
    for unknown in names.filter_map(|name| UnknownSetting::check(name)).collect::<BTreeSet<_>>() {
        say(&unknown);
    }
    Ok(settings.swap_remove(0))
}

//! The environment that ranks start with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub type Variables = BTreeMap<OsString, OsString>;

/// What flags ask for, for the job or for one program.
#[derive(Debug, Default)]
pub struct Changes {
    pub set: Vec<(OsString, OsString)>,
    inherit: Option<Inherit>,
}

#[derive(Debug)]
enum Inherit {
    All,
    Only(Vec<OsString>),
}

impl Changes {
    pub fn inherit_all(&mut self) {
        self.inherit = Some(Inherit::All);
    }

    /// `names` are separated by commas, and add to an earlier list.
    pub fn inherit_only(&mut self, names: &str) {
        let mut list = match self.inherit.take() {
            Some(Inherit::Only(list)) => list,
            _ => Vec::new(),
        };
        list.extend(names.split(',').map(|name| name.trim().into()));
        self.inherit = Some(Inherit::Only(list));
    }
}

/// What all ranks of one program share.
pub fn for_app(job: &Changes, app: &Changes, lib_dir: &Path) -> Variables {
    let mut variables: Variables = std::env::vars_os().collect();
    if let Some(Inherit::Only(names)) = app.inherit.as_ref().or(job.inherit.as_ref()) {
        variables.retain(|name, _| names.contains(name));
    }
    for marker in muster_bootstrap::LAUNCHER_MARKERS {
        variables.remove(OsStr::new(marker));
    }
    variables.extend(job.set.iter().chain(&app.set).cloned());

    if !crate::swap::has_library(lib_dir) {
        return variables;
    }
    // This is what makes a program that was built for MPICH load Muster.
    let search_path = variables.entry("LD_LIBRARY_PATH".into()).or_default();
    let inherited = std::mem::replace(search_path, lib_dir.into());
    if std::env::split_paths(&inherited).next().as_deref() == Some(lib_dir) {
        // Or it would grow with each generation of spawned jobs.
        *search_path = inherited;
    } else if !inherited.is_empty() {
        // An empty entry would mean the current directory.
        search_path.push(":");
        search_path.push(inherited);
    }
    variables
}

/// Variables that describe a host and that no flag sets. A daemon's own values replace these.
pub fn host_variables(job: &Changes, app: &Changes) -> Vec<OsString> {
    let names = [
        "HOSTNAME",
        "SLURMD_NODENAME",
        "SLURM_NODEID",
        "SLURM_CPUS_ON_NODE",
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
    ];
    let is_set = |name: &OsString| job.set.iter().chain(&app.set).any(|(set, _)| set == name);
    let is_inherited = |name: &OsString| match app.inherit.as_ref().or(job.inherit.as_ref()) {
        Some(Inherit::Only(names)) => names.contains(name),
        _ => true,
    };
    names.into_iter().map(OsString::from).filter(|it| is_inherited(it) && !is_set(it)).collect()
}

/// The variables from which programs learn their place before `MPI_Init`.
pub fn for_rank(
    rank: usize,
    size: usize,
    local_rank: usize,
    local_size: usize,
) -> [(&'static str, String); 8] {
    [
        ("PMI_RANK", rank),
        ("PMI_SIZE", size),
        ("MPI_LOCALRANKID", local_rank),
        ("MPI_LOCALNRANKS", local_size),
        ("OMPI_COMM_WORLD_RANK", rank),
        ("OMPI_COMM_WORLD_SIZE", size),
        ("OMPI_COMM_WORLD_LOCAL_RANK", local_rank),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", local_size),
    ]
    .map(|(name, number)| (name, number.to_string()))
}

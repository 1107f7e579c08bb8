//! The CPUs that the job may use, and how the hardware groups them.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use crate::Error;

/// CPUs by the kernel's numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cpus(pub BTreeSet<usize>);

impl Cpus {
    /// Reads the kernel's list format, as in `0-3,8`.
    pub fn parse(list: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for range in list.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (usize, usize) =
                (first.trim().parse().ok()?, last.trim().parse().ok()?);
            if first > last || last >= CpuSet::MAX_CPU {
                return None;
            }
            cpus.extend(first..=last);
        }
        Some(Self(cpus))
    }

    pub fn mask(&self) -> CpuSet {
        let mut mask = CpuSet::new();
        self.0.iter().for_each(|&cpu| mask.set(cpu));
        mask
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<_> = self.0.iter().copied().collect();
        let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

/// A kind of group of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Object {
    Hwthread,
    Core,
    Cache(u8),
    Numa,
    Socket,
    Node,
}

impl Object {
    pub const NAMES: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, socket, node or none";

    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "hwthread" | "rr" => Self::Hwthread,
            "core" => Self::Core,
            "l1cache" => Self::Cache(1),
            "l2cache" => Self::Cache(2),
            "l3cache" => Self::Cache(3),
            "numa" => Self::Numa,
            "socket" | "package" => Self::Socket,
            "node" | "board" | "machine" | "slot" | "none" => Self::Node,
            _ => return None,
        })
    }
}

pub struct Topology {
    pub allowed: Cpus,
    /// Where the kernel describes each CPU.
    pub sysfs: PathBuf,
}

impl Topology {
    pub fn inherited() -> Result<Self, Error> {
        let mask = sched_getaffinity(None).map_err(Error::system("read the affinity mask"))?;
        let allowed = Cpus((0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect());
        Ok(Self { allowed, sysfs: "/sys/devices/system/cpu".into() })
    }

    /// The allowed part of each such object, in the order of their first CPUs.
    pub fn groups(&self, object: Object) -> Vec<Cpus> {
        let mut left = self.allowed.0.clone();
        let mut groups = Vec::new();
        while let Some(cpu) = left.pop_first() {
            let sharers = self.sharers(cpu, object);
            let others = left.extract_if(.., |other| sharers.0.contains(other));
            groups.push(Cpus(others.chain([cpu]).collect()));
        }
        groups
    }

    /// Without `/sys`, each CPU counts as a core, and all are in one socket.
    fn sharers(&self, cpu: usize, object: Object) -> Cpus {
        let directory = self.sysfs.join(format!("cpu{cpu}"));
        let found = match object {
            Object::Hwthread | Object::Node => None,
            Object::Core => read_list(&directory.join("topology/thread_siblings_list")),
            Object::Socket => read_list(&directory.join("topology/core_siblings_list")),
            Object::Numa => {
                entries(&directory, "node").find_map(|node| read_list(&node.join("cpulist")))
            }
            Object::Cache(level) => entries(&directory.join("cache"), "index")
                .find(|cache| {
                    fs::read_to_string(cache.join("level"))
                        .is_ok_and(|text| text.trim().parse() == Ok(level))
                })
                .and_then(|cache| read_list(&cache.join("shared_cpu_list"))),
        };
        found.unwrap_or_else(|| match object {
            Object::Hwthread | Object::Core | Object::Cache(1 | 2) => Cpus::default(),
            _ => self.allowed.clone(),
        })
    }
}

fn read_list(path: &Path) -> Option<Cpus> {
    Cpus::parse(&fs::read_to_string(path).ok()?)
}

fn entries(directory: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(directory).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

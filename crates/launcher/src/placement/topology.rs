//! The CPUs that the job may use, and how the hardware groups them.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use muster_bootstrap::sysfs::{self, Part};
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
        Ok(Self { allowed, sysfs: sysfs::CPUS.into() })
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
        let read = |part| Cpus::parse(&sysfs::sharers(&self.sysfs, cpu, part)?);
        let found = match object {
            Object::Hwthread | Object::Node => None,
            Object::Core => read(Part::Core),
            Object::Cache(level) => read(Part::Cache(level)),
            Object::Numa => read(Part::NumaNode),
            Object::Socket => read(Part::Package),
        };
        found.unwrap_or_else(|| match object {
            Object::Hwthread | Object::Core | Object::Cache(1 | 2) => Cpus::default(),
            _ => self.allowed.clone(),
        })
    }
}

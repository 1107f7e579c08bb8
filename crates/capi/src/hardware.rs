//! The parts of a host that this process is confined to, as Linux describes them.

use muster_bootstrap::sysfs::{self, Part};
use rustix::thread::{CpuSet, sched_getaffinity};

/// Programs know the kinds of resource by the names that hwloc gives them.
pub const PROVIDER: &str = "hwloc://";

#[derive(Clone, Copy, PartialEq)]
pub enum Resource {
    Machine,
    Package,
    NumaNode,
    Cache(u8),
    Core,
    Hwthread,
}

use Resource::*;

/// From large to small, each with its name and those that MPICH and Open MPI also take.
pub const RESOURCES: [(Resource, &[&str]); 8] = [
    (Machine, &["Machine", "mpi_shared_memory", "node", "host"]),
    (Package, &["Package", "socket"]),
    (NumaNode, &["NUMANode", "numa"]),
    (Cache(3), &["L3Cache", "l3ucache"]),
    (Cache(2), &["L2Cache", "l2ucache"]),
    (Cache(1), &["L1Cache", "l1dcache"]),
    (Core, &["Core"]),
    (Hwthread, &["PU", "hwthread"]),
];

impl Resource {
    pub fn named(name: &[u8]) -> Option<Self> {
        let name = name.strip_prefix(PROVIDER.as_bytes()).unwrap_or(name);
        let is_it = |known: &&str| name.eq_ignore_ascii_case(known.as_bytes());
        RESOURCES.iter().find(|(_, names)| names.iter().any(is_it)).map(|entry| entry.0)
    }

    /// Each one that holds a CPU that this thread may run on. Empty if Linux knows of none.
    fn in_use(self) -> Vec<u32> {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let mut found = Vec::from_iter(cpus.filter_map(|cpu| self.around(cpu)));
        found.dedup();
        found
    }

    pub fn exists(self) -> bool {
        !self.in_use().is_empty()
    }

    /// A number for the one on its host that this thread is confined to, if it is.
    pub fn instance(self) -> Option<u32> {
        match self.in_use()[..] {
            _ if self == Machine => Some(0),
            [only] => Some(only),
            _ => None,
        }
    }

    /// The first CPU of the one that holds `cpu`.
    fn around(self, cpu: usize) -> Option<u32> {
        let part = match self {
            Machine => return Some(0),
            Hwthread => return Some(cpu as u32),
            Package => Part::Package,
            NumaNode => Part::NumaNode,
            Cache(level) => Part::Cache(level),
            Core => Part::Core,
        };
        let list = sysfs::sharers(sysfs::CPUS.as_ref(), cpu, part)?;
        list.split([',', '-', '\n']).next()?.parse().ok()
    }
}

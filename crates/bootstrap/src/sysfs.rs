//! What `/sys` says of the hardware that CPUs share.

use std::fs;
use std::path::{Path, PathBuf};

/// Holds a directory for each CPU.
pub const CPUS: &str = "/sys/devices/system/cpu";

#[derive(Clone, Copy)]
pub enum Part {
    Core,
    Cache(u8),
    NumaNode,
    Package,
}

/// The CPUs that share this part with `cpu`, in the kernel's list format, as in `0-3,8`. `cpus` is
/// [`CPUS`], except in tests.
pub fn sharers(cpus: &Path, cpu: usize, part: Part) -> Option<String> {
    let directory = cpus.join(format!("cpu{cpu}"));
    let level_of = |cache: &Path| fs::read_to_string(cache.join("level")).ok()?.trim().parse().ok();
    let list = match part {
        Part::Core => directory.join("topology/thread_siblings_list"),
        Part::Package => directory.join("topology/core_siblings_list"),
        Part::NumaNode => entries(&directory, "node").next()?.join("cpulist"),
        Part::Cache(level) => entries(&directory.join("cache"), "index")
            .find(|cache| level_of(cache) == Some(level))?
            .join("shared_cpu_list"),
    };
    fs::read_to_string(list).ok()
}

fn entries(directory: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(directory).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
        .map(|entry| entry.path())
}

//! Ranks that wait give up their CPU, with no flag.

use std::fs;

use muster_tests::{Job, prefix, preloadable, tool};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{alone, case, passes, shared};

const WAYS_TO_WAIT: [&str; 4] = ["recv", "test", "testany", "iprobe"];

/// Narrows this thread, and so the jobs that it starts, to at most `count` CPUs.
pub fn keep_cpus(count: usize) {
    // Staged while all CPUs are still there.
    prefix();
    let (allowed, mut mask) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    cpus.take(count).for_each(|cpu| mask.set(cpu));
    sched_setaffinity(None, &mask).unwrap();
}

#[test]
fn a_second_costs_under_two_percent() {
    for ranks in [2, 6] {
        shared(|| passes(ranks, case(ranks, "waiting", "a_second_costs_under_two_percent")));
    }
}

/// Each yield runs another rank that only waits, and must not keep them all awake.
#[test]
fn many_idle_ranks_fall_asleep() {
    keep_cpus(2);
    alone(|| passes(64, case(64, "waiting", "a_second_costs_under_two_percent")));
}

#[test]
fn ranks_that_outnumber_the_affinity_mask_take_turns() {
    keep_cpus(1);
    for how in WAYS_TO_WAIT {
        alone(|| passes(4, case(4, "waiting", "pass_a_token").arg(how)));
    }
}

#[test]
fn ranks_that_outnumber_the_cgroup_quota_take_turns() {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("proc/self/cgroup", "0::/job\n"),
        ("sys/fs/cgroup/cgroup.controllers", "cpu\n"),
        ("sys/fs/cgroup/job/cgroup.controllers", "cpu\n"),
        ("sys/fs/cgroup/job/cpu.max", "100000 100000\n"),
    ] {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let library = preloadable("cpu_quota", root.path());
    let limited = |job: Job| job.env("LD_PRELOAD", &library).env("FAKE_ROOT", root.path());

    let info = limited(Job::new(tool("muster")).arg("info")).run();
    assert!(info.succeeded().stdout.contains("Usable CPUs: 1\n"), "{info}");
    // Ranks that missed the quota would stay awake for the whole second.
    let late = case(2, "waiting", "a_second_costs_under_two_percent");
    shared(|| passes(2, limited(late).env("MUSTER_SPIN_TIME", "10s")));
    for how in WAYS_TO_WAIT {
        alone(|| passes(2, limited(case(2, "waiting", "pass_a_token")).arg(how)));
    }
}

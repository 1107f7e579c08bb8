//! What Linux tells of this process and of those beside it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};
use sha2::{Digest, Sha256};

use crate::procfs;

/// Bytes for one purpose, from which the parts cannot be worked out.
pub fn derive(purpose: &str, parts: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(purpose).chain_update([0]).chain_update(parts).finalize().into()
}

/// The name of an abstract socket, the same for one user in one pid namespace of one machine.
/// Linux keeps such names apart by network namespace.
pub fn socket_name(purpose: &str, parts: &[u8]) -> String {
    let machine = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |link| link.ino());
    let user = rustix::process::geteuid().as_raw();
    let digest = derive(&format!("{purpose} {machine} {namespace} {user}"), parts);
    format!("muster-{}", hex::encode(&digest[..16]))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The parent comes first. The first process, which is everybody's ancestor, is left out.
pub fn ancestors(pid: u32) -> impl Iterator<Item = u32> {
    let all = Pid::from_raw(pid as i32).into_iter().flat_map(procfs::ancestors);
    all.map(|it| it.as_raw_pid() as u32).take_while(|&pid| pid > 1)
}

/// The nearest process from which all of these descend.
pub fn common_ancestor(pids: &[u32]) -> Option<u32> {
    let mut common = Vec::from_iter(ancestors(*pids.first()?));
    for &pid in &pids[1..] {
        let shared = ancestors(pid).find_map(|it| common.iter().position(|&other| other == it))?;
        common.drain(..shared);
    }
    common.first().copied()
}

/// The CPUs that these processes can keep busy together, though each may be bound to its own.
pub fn usable_cpus(pids: &[u32]) -> usize {
    let own = crate::usable_cpus();
    if sched_getaffinity(None).is_ok_and(|mask| own < mask.count() as usize) {
        // A cgroup's quota is the limit.
        return own;
    }
    let mask = |&pid: &u32| sched_getaffinity(Pid::from_raw(pid as i32)).ok();
    let masks = Vec::from_iter(pids.iter().filter_map(mask));
    let is_used = |&cpu: &usize| masks.iter().any(|mask| mask.is_set(cpu));
    (0..CpuSet::MAX_CPU).filter(is_used).count().max(own)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    #[test]
    fn siblings_have_their_parent_in_common() {
        let start = |()| Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let children = [(); 2].map(start);
        let (pids, us) = (children.each_ref().map(|child| child.id()), std::process::id());
        assert_eq!(super::common_ancestor(&pids), Some(us));
        assert_eq!(super::common_ancestor(&[pids[0], us]), super::ancestors(us).next());
        for mut child in children {
            child.wait().unwrap();
        }
    }
}

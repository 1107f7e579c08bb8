//! What Linux says of this process.

use std::fs;

use muster_engine::OWN_THREADS;

pub struct Census {
    /// Other than the library's own.
    pub threads: usize,
    pub is_traced: bool,
}

pub fn census() -> Option<Census> {
    // A listing of the threads could miss one that comes as another goes. This count cannot.
    let status = String::from_utf8_lossy(&fs::read("/proc/self/status").ok()?).into_owned();
    let number =
        |key| status.lines().find_map(|it| it.strip_prefix(key)?.trim().parse::<usize>().ok());
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten();
    let names = tasks.filter_map(|task| fs::read_to_string(task.path().join("comm")).ok());
    let own = names.filter(|name| OWN_THREADS.contains(&name.trim_end())).count();
    Some(Census {
        threads: number("Threads:")?.checked_sub(own)?,
        is_traced: number("TracerPid:")? != 0,
    })
}

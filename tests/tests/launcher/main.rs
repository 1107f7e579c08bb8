//! `mpiexec`, the compiler wrappers, `muster` and the install, as users meet them.

mod binding;
mod environment;
mod exit_status;
mod flags;
mod foreign;
mod hosts;
mod input_output;
mod install;
mod joining;
mod pmi_servers;
mod settings;
mod signals;
mod surroundings;
mod terminal;
mod wrappers;

use std::fs;

use tempfile::TempDir;

fn host() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().to_owned()
}

/// A directory that holds these files.
fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(directory.path().join(name), text).unwrap();
    }
    directory
}

/// The ids in lines of the form `pid N`.
fn pids(output: &str) -> Vec<i32> {
    output.lines().filter_map(|line| line.strip_prefix("pid ")?.trim().parse().ok()).collect()
}

/// The fields of `/proc/PID/stat` from the state on.
fn stat(pid: i32) -> Option<Vec<String>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(')')?.1.split_whitespace().map(String::from).collect())
}

fn parent(pid: i32) -> i32 {
    stat(pid).unwrap()[1].parse().unwrap()
}

/// A zombie counts as gone: a container may have no init process to collect it.
fn all_gone(pids: &[i32]) -> bool {
    assert!(!pids.is_empty());
    pids.iter().all(|&pid| stat(pid).is_none_or(|fields| fields[0] == "Z"))
}

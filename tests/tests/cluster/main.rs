//! Jobs across hosts, through a real sshd and a real Slurm. These tests need root.

mod access;
mod deadlocks;
mod dynamic;
mod failures;
mod files;
mod foreign;
mod input_output;
mod rust;
mod signals;
mod slurm;
mod starting;

use muster_tests::{Cluster, HostProcess};

/// A rank that says that it runs, and then waits to be killed.
const SLEEPER: &str = "echo ready; exec sleep 1000";

/// The process that the test started on `h0`.
fn front(cluster: &Cluster) -> HostProcess {
    let mut all = cluster.named(0, "mpiexec").into_iter();
    all.find(|process| !process.command_line.contains("--muster-daemon")).unwrap()
}

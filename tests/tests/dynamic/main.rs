//! Dynamic processes, through the cases of the programs in `tests/programs/dynamic`.

mod deaths;
mod ports;
mod spawn;

use std::path::PathBuf;

use muster_tests::{Job, Transport, mpiexec, program};

fn executable(name: &str) -> PathBuf {
    program(&format!("dynamic/{name}"))
}

/// A port listens on all interfaces unless it is told otherwise.
fn on_loopback(job: Job) -> Job {
    job.env("MUSTER_INTERFACES", "127.0.0.1")
}

/// `mpiexec` with these words, on a case.
fn case(words: &str, program: &str, name: &str) -> Job {
    on_loopback(mpiexec(words).arg(executable(program)).arg(name))
}

/// A case with no `mpiexec`.
fn singleton(program: &str, name: &str) -> Job {
    on_loopback(Job::new(executable(program)).arg(name))
}

/// Makes a job's output end only with that of all that it has started.
fn to_the_end(job: Job) -> Job {
    job.under(["bash", "-c", "set -o pipefail; { \"$@\" 2>&1 >&3 | cat >&2; } 3>&1", "bash"])
}

/// So many processes reach the end of their case, and nothing else is printed.
#[track_caller]
fn passes(processes: usize, job: Job) {
    job.run().succeeded().silently().printed(vec!["passed"; processes]);
}

/// Its first thread is a zombie before the others have ended, and closed its descriptors.
fn has_ended(pid: impl std::fmt::Display) -> bool {
    let is_over = |status: String| status.contains("State:\tZ") && status.contains("Threads:\t1\n");
    std::fs::read_to_string(format!("/proc/{pid}/status")).map_or(true, is_over)
}

/// The chosen transports, and libfabric at any rate.
fn transports() -> Vec<Transport> {
    let (mut all, fabric) = (Transport::chosen(), Transport::named("ofi_tcp"));
    all.extend((!all.contains(&fabric)).then_some(fabric));
    all
}

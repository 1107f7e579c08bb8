//! The Rust API on real ranks, which each test starts for itself.

mod afterwards;
mod collectives;
mod faults;
mod files;
mod jobs;
mod messages;
mod reports;
mod requests;
mod windows;

use std::panic::catch_unwind;
use std::time::Duration;

use muster_mpi::{Comm, Error, Job, Outcome};
use rustix::process::{Signal, getpid, kill_process};

/// Items in a message that waits for its receive.
const LARGE: usize = 1 << 18;

fn job(ranks: usize) -> Job {
    Job::new(ranks).timeout(Duration::from_secs(120))
}

fn on_each_transport(job: Job, rank: fn(Comm) -> Outcome) {
    for transport in ["shm", "tcp"] {
        job.clone().env("MUSTER_TRANSPORT", transport).env("MUSTER_INTERFACES", "lo").test(rank);
    }
}

fn die() -> ! {
    kill_process(getpid(), Signal::KILL).unwrap();
    unreachable!()
}

#[track_caller]
fn assert_refused<T>(result: muster_mpi::Result<T>, part: &str) {
    match result.map(drop) {
        Err(Error::Argument(text)) if text.contains(part) => {}
        other => panic!("expected a refusal with {part:?}, got {other:?}"),
    }
}

/// The test fails with each of `parts`. Only the first process returns.
#[track_caller]
fn assert_fails(job: Job, parts: &[&str], rank: fn(Comm) -> Outcome) {
    let is_rank = std::env::var_os("MUSTER_JOB").is_some();
    match catch_unwind(|| job.test(rank)) {
        Ok(()) => assert!(is_rank, "the job has passed"),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().unwrap();
            assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in {text}");
        }
    }
}

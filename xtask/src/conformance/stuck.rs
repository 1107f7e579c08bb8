//! Deadlock reports for Python programs.

use std::time::Duration;

use anyhow::{bail, ensure};
use muster_spec::Abi;

use super::job::Job;
use super::{Checks, mpi4py};

/// Programs of `inputs/stuck.py`, and what their reports say.
const CASES: [(&str, [&str; 2]); 6] = [
    (
        "receive_cycle",
        ["deadlock: rank 0 waits for rank 1", "in receive_cycle (stuck.py:13), from <module>"],
    ),
    (
        "large_send_cycle",
        ["MPI_Send_c waits for rank 1 to receive", "in large_send_cycle (stuck.py:17)"],
    ),
    (
        "wrong_tag",
        ["with tag 1 on MPI_COMM_WORLD, but asks for tag 2", "in wrong_tag (stuck.py:22)"],
    ),
    ("skipped_gather", ["rank 0 waits for rank 1, which is in MPI_Finalize", "rank 0: MPI_Gather"]),
    (
        "bcast_against_barrier",
        ["rank 1 called MPI_Barrier", "rank 0 called MPI_Bcast(8 bytes, root 1)"],
    ),
    ("beside_a_thread", ["another thread of rank 0 could still call MPI", "from beside_a_thread"]),
];

pub fn run(checks: &mut Checks) -> anyhow::Result<()> {
    let python = mpi4py::build(checks, Abi::Mpich)?;
    let script = super::input("stuck.py");
    for (name, parts) in CASES {
        checks.check(&format!("stuck-{name}"), |prefix, directory| {
            let flags = &["-genv", "MUSTER_STALL_TIME", "200ms"];
            // After a warning, only the limit ends the job.
            let limit = Duration::from_secs(if name == "beside_a_thread" { 6 } else { 60 });
            let job = Job { flags, ..Job::new(prefix, directory, 2, limit) };
            let Err(error) = job.run(&python, &[script.as_os_str(), name.as_ref()]) else {
                bail!("it ran to its end");
            };
            let said = error.to_string();
            ensure!(parts.iter().all(|part| said.contains(part)), "{parts:?} is not all in {said}");
            Ok("the cause is named".into())
        });
    }
    Ok(())
}

//! The C library, through the cases of the programs in `tests/programs/library`.

mod api;
mod background;
mod deadlocks;
mod errors;
mod example;
mod fabrics;
mod faults;
mod files;
mod messages;
mod sessions;
mod standard_abi;
mod steadiness;
mod waiting;
mod watching;
mod windows;

use std::sync::{PoisonError, RwLock};

use muster_tests::{Job, Transport, mpi};

static MACHINE: RwLock<()> = RwLock::new(());

/// Runs a test that can share the machine with others.
fn shared<R>(test: impl FnOnce() -> R) -> R {
    let _turn = MACHINE.read().unwrap_or_else(PoisonError::into_inner);
    test()
}

/// Runs a test that needs much memory, or the CPUs to itself.
fn alone<R>(test: impl FnOnce() -> R) -> R {
    let _turn = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
    test()
}

fn case(ranks: usize, program: &str, name: &str) -> Job {
    mpi(ranks, &format!("library/{program}")).arg(name)
}

/// The same job, once for each transport. The deadlock detector gets every chance to err.
fn on_each_transport(job: impl Fn() -> Job) -> impl Iterator<Item = Job> {
    let job = move || job().env("MUSTER_DEADLOCK_TIME", "4ms");
    Transport::chosen().into_iter().map(move |transport| transport.carry(job()))
}

/// Every rank reaches the end of its case, and nothing else is printed.
#[track_caller]
fn passes(ranks: usize, job: Job) {
    job.run().succeeded().silently().printed(vec!["passed"; ranks]);
}

/// Runs a case on the default transport alone.
fn once(ranks: usize, program: &str, name: &str) {
    shared(|| passes(ranks, case(ranks, program, name)));
}

/// Runs a case on each transport.
fn everywhere(ranks: usize, program: &str, name: &str) {
    let jobs = on_each_transport(|| case(ranks, program, name));
    shared(|| jobs.for_each(|job| passes(ranks, job)));
}

/// A module for each program, with a test for each case: `case: runner [rank counts];`.
macro_rules! cases {
    ($($program:ident { $($case:ident: $runner:ident $ranks:expr;)+ })+) => {$(
        mod $program {
            use super::*;
            $(
                #[test]
                fn $case() {
                    for ranks in $ranks {
                        $runner(ranks, stringify!($program), stringify!($case));
                    }
                }
            )+
        }
    )+};
}

use cases;

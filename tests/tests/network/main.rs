//! The transports themselves, with all ranks of a job in one process.
//!
//! A process can load only one libfabric, and some tests change its network or its limits. So each
//! test runs this program again, in a network namespace of its own.

mod access;
mod contract;
mod reach;
mod world;

use muster_tests::{Job, Transport, isolated};

/// Set in the process that does a test's work.
const INSIDE: &str = "XTASK_TEST_INSIDE";

/// Runs `work` as the test of this name. `fabric` names a libfabric [`Transport`].
fn apart(test: &str, fabric: Option<&str>, work: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return work();
    }
    let test = test.split_once("::").unwrap().1;
    let job = Job::new(std::env::current_exe().unwrap()).args(["--exact", test]).env(INSIDE, "1");
    let outcome = match fabric {
        Some(name) => Transport::named(name).carry(job).run(),
        None => isolated(job).run(),
    };
    assert!(outcome.succeeded().stdout.contains(" 1 passed;"), "{outcome}");
}

/// A test for each of these functions of a [`world::Kind`], in a module for each kind.
macro_rules! tests {
    ($tests:tt on $($module:ident: $kind:expr, $fabric:expr;)+) => {
        $(mod $module { $crate::tests!($tests with $kind, $fabric); })+
    };
    ([$($test:ident),+ $(,)?] with $kind:expr, $fabric:expr) => {$(
        #[test]
        fn $test() {
            use super::*;
            $crate::apart(concat!(module_path!(), "::", stringify!($test)), $fabric, || $test($kind));
        }
    )+};
}

use tests;

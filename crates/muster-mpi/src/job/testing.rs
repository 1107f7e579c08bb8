//! Running one `#[test]` again on each rank of a job.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use muster_launcher::embedded;
use muster_monitor::Monitor;

use super::{Job, Outcome, is_main_thread, serve};
use crate::{Comm, process};

/// Tells a test's ranks which of its calls they are to serve. It is not a setting.
const TEST_CALL: &str = "_MUSTER_TEST_CALL";
/// What a test's rank prints at its end, so that a test that no rank has found cannot pass.
const TEST_PASSED: &str = "\u{1}this rank has passed\n";
/// What the test harness prints in each rank.
const TEST_BANNER: &str = "running 1 test";
const TEST_TIMEOUT: Duration = Duration::from_secs(300);

/// Runs `rank` on so many ranks, inside a `#[test]`. Short for [`Job::new`] and [`Job::test`].
///
/// ```
/// # /*
/// #[test]
/// # */
/// fn every_rank_hears_the_root() {
///     muster_mpi::test(4, |world| {
///         let mut word = [world.rank() + 42];
///         world.bcast(&mut word, 0)?;
///         assert_eq!(word, [42]);
///         Ok(())
///     });
/// }
/// # every_rank_hears_the_root();
/// ```
#[track_caller]
pub fn test(ranks: usize, rank: impl FnOnce(Comm) -> Outcome) {
    Job::new(ranks).test(rank)
}

impl Job {
    /// As [`Self::run`], inside a `#[test]`. Each rank runs that test alone, from its beginning,
    /// and exits at the end of this call. A test may make several calls.
    ///
    /// # Panics
    /// If the job fails, with all that it has written to standard error.
    #[track_caller]
    pub fn test(self, rank: impl FnOnce(Comm) -> Outcome) {
        thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
        // The harness names each test's thread after it.
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        let call = format!("{} {name}", CALLS.replace(CALLS.get() + 1));
        match std::env::var(TEST_CALL) {
            Ok(wanted) if wanted == call => {
                serve(|world| {
                    if !is_main_thread() {
                        // There the harness only waits for this one.
                        process::runtime().monitor.iter().for_each(Monitor::overlook_thread);
                    }
                    rank(world)
                });
                _ = std::io::stdout().write_all(TEST_PASSED.as_bytes());
                std::process::exit(0)
            }
            Ok(_) if embedded::is_launched() => {}
            _ => self.launch_test(&name, &call),
        }
    }

    #[track_caller]
    fn launch_test(mut self, name: &str, call: &str) {
        if std::env::var_os("MPIEXEC_TIMEOUT").is_none() {
            self.timeout.get_or_insert(TEST_TIMEOUT);
        }
        let selection = ["--exact", "--include-ignored", "--nocapture", "--quiet", name];
        // With no harness, as in a documentation test, the whole program is the test.
        let arguments = match name {
            "main" => std::env::args_os().skip(1).collect(),
            _ => selection.map(OsString::from).into(),
        };
        let job = self.launcher(arguments);
        let output = job.and_then(|mut job| job.env(TEST_CALL, call).stdin(Stdio::null()).output());
        let output =
            output.unwrap_or_else(|cause| panic!("cannot start the test's ranks: {cause}"));
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        print!("{}", stdout.replace(TEST_PASSED, "").replace(&format!("\n{TEST_BANNER}\n"), ""));
        assert!(output.status.success(), "the job has failed ({})\n{stderr}", output.status);
        assert!(
            stdout.contains(TEST_PASSED),
            "no rank has come to this call; make it on the test's own thread\n{stderr}"
        );
        eprint!("{stderr}");
    }
}

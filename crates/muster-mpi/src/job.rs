//! Starting ranks, for a program and for a test.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use muster_launcher::embedded;
use muster_monitor::Monitor;

use crate::process::{self, end_job};
use crate::tracking::Call;
use crate::{Comm, file, window};

/// What a rank's closure returns. Any error converts to it with `?`.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Tells a test's ranks which of its calls they are to serve. It is not a setting.
const TEST_CALL: &str = "_MUSTER_TEST_CALL";
/// What a test's rank prints at its end, so that a test that no rank has found cannot pass.
const TEST_PASSED: &str = "\u{1}this rank has passed\n";
/// What the test harness prints in each rank.
const TEST_BANNER: &str = "running 1 test";
const TEST_TIMEOUT: Duration = Duration::from_secs(300);

/// Makes every program that uses this crate its own `mpiexec` too. It runs before `main`, which
/// in a test belongs to the harness.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = embedded::serve_if_asked;

/// Runs `rank` on so many ranks. Short for [`Job::new`] and [`Job::run`].
#[track_caller]
pub fn run<T>(ranks: usize, rank: impl FnOnce(Comm) -> Outcome<T>) -> T {
    Job::new(ranks).run(rank)
}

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

/// How a program or a test starts its own ranks.
///
/// ```
/// use std::time::Duration;
///
/// muster_mpi::Job::new(2).timeout(Duration::from_secs(60)).flags(["--tag-output"]).run(|world| {
///     println!("one of {}", world.size());
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    ranks: usize,
    timeout: Option<Duration>,
    flags: Vec<OsString>,
}

impl Job {
    /// A job of so many ranks.
    pub fn new(ranks: usize) -> Self {
        Self { ranks, timeout: None, flags: Vec::new() }
    }

    /// Keeps the other ranks running when one dies, as `mpiexec --with-ft ulfm` does. A panic or a
    /// returned error still ends them all.
    pub fn fault_tolerant(self) -> Self {
        self.flags(["--with-ft", "ulfm"])
    }

    /// Ends the job after this time. A test has five minutes unless this
    /// or `MPIEXEC_TIMEOUT` says otherwise.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Sets a variable for the ranks, such as one of the `MUSTER_*` settings.
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let assignment = OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_ref()]);
        self.flags(["-x".into(), assignment])
    }

    /// Adds any flags of `mpiexec`, such as `["--bind-to", "core"]` or `["--hosts", "a,b"]`.
    pub fn flags(mut self, flags: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Runs `rank` in each process of the job, with the communicator of them all, and returns its
    /// value there once all have finished.
    ///
    /// If a launcher has started this process, it joins that job, and the launcher's count and
    /// flags prevail. Otherwise it turns into the launcher, never returns, and exits with the
    /// job's status. Each rank starts from `main` with the same arguments, so call this early, once,
    /// and from the main thread. A job of one rank with no flags needs no launcher.
    ///
    /// An error that `rank` returns ends the job with status 1. A panic on any thread ends it with
    /// status 101, even one that the program would have caught. That is the work of a panic hook, so
    /// a hook that `rank` sets must call the [previous one](std::panic::take_hook).
    #[track_caller]
    pub fn run<T>(self, rank: impl FnOnce(Comm) -> Outcome<T>) -> T {
        let is_alone = self.ranks == 1 && self.flags.is_empty() && self.timeout.is_none();
        if !is_alone && !embedded::is_launched() {
            self.become_launcher();
        }
        serve(rank)
    }

    fn become_launcher(self) -> ! {
        assert!(
            is_main_thread(),
            "muster_mpi::run starts ranks only from the main thread; a test calls muster_mpi::test"
        );
        _ = std::io::stdout().flush();
        let failure = self.launcher(std::env::args_os().skip(1).collect()).map(|mut it| it.exec());
        let (Ok(cause) | Err(cause)) = failure;
        end_job(1, &format!("cannot run this program as its own launcher: {cause}"))
    }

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

    fn launcher(self, arguments: Vec<OsString>) -> std::io::Result<Command> {
        let seconds = |limit: Duration| limit.as_secs_f64().clamp(1e-9, u32::MAX.into());
        let timeout = self.timeout.map(|limit| ["--timeout".into(), seconds(limit).to_string()]);
        let ours = timeout.into_iter().flatten().chain(["-n".into(), self.ranks.to_string()]);
        embedded::command(self.flags.into_iter().chain(ours.map(Into::into)).collect(), arguments)
    }
}

fn is_main_thread() -> bool {
    rustix::thread::gettid() == rustix::process::getpid()
}

/// A rank's life.
#[track_caller]
fn serve<T>(rank: impl FnOnce(Comm) -> Outcome<T>) -> T {
    process::start().unwrap_or_else(|cause| end_job(1, &cause.to_string()));
    let outcome = process::ending_job_on_panic(|| rank(Comm::world()));
    let _visit = Call::Finalize.begin();
    let value = outcome.and_then(|value| {
        window::free_dropped();
        file::await_dropped()?;
        Ok(value)
    });
    let value = value.unwrap_or_else(|error| {
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        process::abort(1, Vec::from_iter(causes.map(ToString::to_string)).join(": "))
    });
    process::finish();
    value
}

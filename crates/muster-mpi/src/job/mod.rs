//! Starting ranks.

mod testing;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use muster_launcher::embedded;
pub use testing::test;

use crate::process::{self, end_job};
use crate::tracking::Call;
use crate::{Comm, file, window};

/// What a rank's closure returns. Any error converts to it with `?`.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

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
    /// and from the main thread. A job of one rank with no flags or timeout needs no launcher.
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

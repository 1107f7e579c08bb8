//! Runs a command with a time limit, and never leaves it running.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use tempfile::NamedTempFile;

use crate::Outcome;

/// Generous, since it is there to end a hang and not to measure.
const DEFAULT_LIMIT: Duration = Duration::from_secs(120);
/// Variables that would let the caller's surroundings change a result.
const CLEARED: [&str; 7] =
    ["MUSTER_", "MPIEXEC_", "MPICH_", "OMPI_", "PMI", "SLURM_", "LD_LIBRARY_PATH"];

/// A command to run. Its input is empty unless given, and its output is captured.
#[must_use]
pub struct Job {
    command: Command,
    limit: Duration,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if CLEARED.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("LC_ALL", "C").stdin(Stdio::null()).process_group(0);
        Self { command, limit: DEFAULT_LIMIT }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds `sh -c SCRIPT`, as the program of an `mpiexec`. Further arguments become `$1` on.
    pub fn script(self, script: &str) -> Self {
        self.args(["sh", "-c", script, "sh"])
    }

    /// Runs the command as the arguments of another. Its input must be given after this.
    pub fn under<const N: usize>(mut self, wrapper: [&str; N]) -> Self {
        let (inner, mut outer) = (&self.command, Self::new(wrapper[0]).args(&wrapper[1..]).command);
        outer.arg(inner.get_program()).args(inner.get_args());
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => outer.env(name, value),
                None => outer.env_remove(name),
            };
        }
        if let Some(directory) = inner.get_current_dir() {
            outer.current_dir(directory);
        }
        self.command = outer;
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn stdin(mut self, input: impl Into<Stdio>) -> Self {
        self.command.stdin(input);
        self
    }

    pub fn limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Runs to the end. Panics, showing the output so far, if the time limit comes first.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    #[track_caller]
    pub fn start(mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        self.command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        let mut command = format!("{:?}", words.collect::<Vec<_>>());
        for (name, value) in self.command.get_envs().filter(|(name, _)| *name != "PATH") {
            command.extend(value.map(|value| format!(" {}={value:?}", name.display())));
        }
        let child =
            self.command.spawn().unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
        Running {
            command,
            child,
            reaped: false,
            stdout,
            stderr,
            deadline: Instant::now() + self.limit,
        }
    }
}

/// A started [`Job`]. Dropping it kills its process group.
pub struct Running {
    command: String,
    child: Child,
    reaped: bool,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits until standard output holds `text` this many times, and returns all of it.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str, times: usize) -> String {
        let seen = || read(&self.stdout).matches(text).count() >= times;
        wait_until(self.deadline, || seen() || self.has_exited());
        if !seen() {
            panic!("{text:?} did not appear {times} times\n{}", self.stop());
        }
        read(&self.stdout)
    }

    /// Waits for the command's end. Panics, showing the output, if the time limit comes first.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        if !wait_until(self.deadline, || self.has_exited()) {
            panic!("timed out\n{}", self.stop());
        }
        // The group is spared here, so that a test can see what the command left running.
        self.collect()
    }

    /// The child is left a zombie, which keeps its id and its group's from being reused.
    fn has_exited(&self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.pid()), peek).unwrap().is_some()
    }

    fn stop(&mut self) -> Outcome {
        let _ = kill_process_group(self.pid(), Signal::KILL);
        self.collect()
    }

    fn collect(&mut self) -> Outcome {
        let status = self.child.wait().unwrap();
        self.reaped = true;
        Outcome {
            command: self.command.clone(),
            status,
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.reaped {
            let _ = self.stop();
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// Whether `condition` comes true within `limit`.
#[must_use]
pub fn eventually(limit: Duration, condition: impl FnMut() -> bool) -> bool {
    wait_until(Instant::now() + limit, condition)
}

fn wait_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    loop {
        // The clock comes first: being scheduled late must not turn a success into a failure.
        let late = Instant::now() >= deadline;
        if condition() {
            return true;
        } else if late {
            return false;
        }
        std::thread::sleep(Duration::from_millis(4));
    }
}

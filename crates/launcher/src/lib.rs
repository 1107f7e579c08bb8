//! `mpiexec`: turns a command line into a plan, starts the ranks, watches them and forwards their
//! output. It runs in processes of its own, so it may fork, take signals and start threads.
//!
//! ```text
//! front (the process the user started)    takes signals, exits with the job's status
//!   └─ head and node daemon               decides; starts, admits and watches ranks
//!        └─ ranks, perhaps behind wrappers
//! ```
//!
//! Either of the first two clears up when the other is killed. With other hosts the head has its
//! process to itself, and each host has a front and a node daemon, which calls the head over TCP.
//! A spawn is one more such job, whose front is a child of its root's daemon.

mod alone;
mod cluster;
mod daemon;
pub mod embedded;
mod environment;
mod error;
mod events;
mod front;
#[doc(hidden)]
pub mod fuzzing;
mod head;
mod job;
mod options;
mod output;
mod placement;
mod plan;
mod processes;
mod protocol;
mod signals;
mod spawned;
mod start;
pub mod status;
mod supervisor;
mod swap;
mod text_file;
mod trace;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use error::Error;
use job::Job;
use options::Parsed;

/// How long what the ranks leave running, such as a `tee`, gets to finish by itself.
const LINGER: Duration = Duration::from_secs(1);

/// What the launcher needs to know about the install it belongs to.
pub struct Install<'a> {
    /// The directory that holds `libmpi.so.12`, unless the install serves only Rust programs.
    pub lib_dir: &'a Path,
    /// The answer to `--version`.
    pub version: &'a str,
}

/// Runs `mpiexec` and returns its exit status. Call it before starting any thread: it forks.
pub fn mpiexec(arguments: Vec<OsString>, install: &Install) -> u8 {
    run(arguments, install).unwrap_or_else(|error| {
        say(&error);
        error.status()
    })
}

fn run(arguments: Vec<OsString>, install: &Install) -> Result<u8, Error> {
    if let [flag] = &arguments[..]
        && (flag == start::DAEMON_FLAG || flag == start::SLURM_DAEMON_FLAG)
    {
        return start::run_daemon(flag == start::SLURM_DAEMON_FLAG);
    }
    if arguments == [muster_bootstrap::spawn::FLAG] {
        return spawned::run(install.lib_dir);
    }
    obey(options::parse(arguments)?, install)
}

fn obey(parsed: Parsed, install: &Install) -> Result<u8, Error> {
    let text = match parsed {
        Parsed::Job(options) => {
            let job = Job::new(*options, install.lib_dir)?;
            if job.needs_survey() && !job.options.dry_run {
                return cluster::run(&job, None);
            }
            match job.lay_out(None)? {
                layout if job.options.dry_run => job.describe(&layout),
                layout if job.is_on_this_host(&layout) => return alone::run(&job, &layout),
                layout => return cluster::run(&job, Some(layout)),
            }
        }
        Parsed::Help => include_str!("options/help.txt").to_owned(),
        Parsed::Version => format!("mpiexec: {}\n", install.version),
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            Ok(128 + libc::SIGPIPE as u8)
        }
        written => written.map(|()| 0).map_err(Error::system("write to standard output")),
    }
}

/// One line of mpiexec's own.
fn own_line(text: &dyn std::fmt::Display) -> String {
    format!("mpiexec: {}\n", text.to_string().replace('\n', "\\n"))
}

fn say(text: &dyn std::fmt::Display) {
    // With standard error closed there is nowhere left to complain.
    let _ = std::io::stderr().write_all(own_line(text).as_bytes());
}

//! `mpiexec`: turns a command line into a plan, starts the ranks, watches them and forwards their
//! output. It runs in processes of its own, so it may fork, take signals and start threads.
//!
//! ```text
//! front (the process the user started)    takes signals, exits with the job's status
//!   └─ node daemon                        starts, admits and watches ranks; forwards output
//!        └─ ranks, perhaps behind wrappers
//! ```
//!
//! Either of the first two clears up when the other is killed.

mod daemon;
mod environment;
mod error;
mod front;
mod options;
mod output;
mod placement;
mod plan;
mod processes;
mod signals;
mod text_file;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use error::Error;
use options::Parsed;

/// What the launcher needs to know about the install it belongs to.
pub struct Install<'a> {
    /// The directory that holds `libmpi.so.12`.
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
    let text = match options::parse(arguments)? {
        Parsed::Job(options) => return front::run(&plan::Plan::new(*options, install.lib_dir)?),
        Parsed::Help => include_str!("options/help.txt").to_owned(),
        Parsed::Version => format!("mpiexec: {}\n", install.version),
    };
    std::io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::system("write to standard output"))?;
    Ok(0)
}

/// One line of mpiexec's own.
fn own_line(text: &dyn std::fmt::Display) -> String {
    format!("mpiexec: {}\n", text.to_string().replace('\n', "\\n"))
}

fn say(text: &dyn std::fmt::Display) {
    // With standard error closed there is nowhere left to complain.
    let _ = std::io::stderr().write_all(own_line(text).as_bytes());
}

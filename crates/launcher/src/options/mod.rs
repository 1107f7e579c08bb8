//! The command line, in the dialects of MPICH's Hydra and of Open MPI.

mod flags;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_bootstrap::InitialErrhandler;

use crate::environment::Changes;
use crate::output::OutputOptions;
use crate::placement::{Binding, Hosts};
use crate::start::RemoteOptions;
use crate::{Error, text_file};

pub enum Parsed {
    Job(Box<Options>),
    Help,
    Version,
}

/// What the user asked for.
#[derive(Debug, Default)]
pub struct Options {
    pub apps: Vec<App>,
    pub environment: Changes,
    pub hosts: Hosts,
    pub remote: RemoteOptions,
    pub binding: Binding,
    pub output: OutputOptions,
    pub stdin: Stdin,
    pub universe_size: Option<usize>,
    /// Zero is no limit.
    pub timeout: Option<Duration>,
    pub initial_errhandler: InitialErrhandler,
    pub fault_tolerant: bool,
    pub report_bindings: bool,
    pub print_exit_codes: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub dry_run: bool,
    pub trace: Option<PathBuf>,
    pub profile: bool,
    pub swap: crate::swap::Swap,
}

/// One program of the job.
#[derive(Debug, Default)]
pub struct App {
    pub ranks: Option<usize>,
    /// The program, then its arguments. Never empty once parsed.
    pub command: Vec<OsString>,
    pub environment: Changes,
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    /// Those of the job's hosts that were named among its own flags.
    pub hosts: Range<usize>,
}

/// The rank that gets standard input, if any.
#[derive(Debug, PartialEq)]
pub struct Stdin(pub Option<usize>);

impl Default for Stdin {
    fn default() -> Self {
        Self(Some(0))
    }
}

type Words = VecDeque<OsString>;

#[derive(Default)]
struct Parser {
    options: Options,
    /// The program whose flags are being read.
    app: App,
    config_file: Option<PathBuf>,
    /// Set by a flag that asks a question instead of starting a job.
    question: Option<Parsed>,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Parsed, Error> {
    let mut parser = Parser::default();
    parser.read_apps(arguments.into())?;
    if let Some(path) = parser.config_file.take() {
        if !parser.options.apps.is_empty() {
            let complaint =
                format!("programs are given both in {} and on the command line", path.display());
            return Err(Error::Syntax(complaint));
        }
        parser.read_config_file(&path)?;
    }
    match parser.question {
        Some(question) => Ok(question),
        None if parser.options.apps.is_empty() || parser.app.ranks.is_some() => {
            Err(Error::NoProgram)
        }
        None => Ok(Parsed::Job(Box::new(parser.options))),
    }
}

impl Parser {
    /// Reads `flags program arguments`, repeated with `:` between.
    fn read_apps(&mut self, mut words: Words) -> Result<(), Error> {
        while self.question.is_none() {
            let Some(word) = words.pop_front() else { break };
            if word == ":" {
                return Err(Error::NoProgram);
            } else if word == "--" {
                self.read_command(&mut words)?;
            } else if word.as_encoded_bytes().starts_with(b"-") {
                self.read_flag(&word, &mut words)?;
            } else {
                words.push_front(word);
                self.read_command(&mut words)?;
            }
        }
        Ok(())
    }

    fn read_command(&mut self, words: &mut Words) -> Result<(), Error> {
        let mut app = std::mem::take(&mut self.app);
        app.command =
            std::iter::from_fn(|| words.pop_front()).take_while(|word| word != ":").collect();
        if app.command.is_empty() {
            return Err(Error::NoProgram);
        }
        let named_before = self.options.apps.last().map_or(0, |last| last.hosts.end);
        app.hosts = named_before..self.options.hosts.entries.len();
        // Hydra takes these for the whole job and Open MPI for one program; a default serves both.
        if let Some(first) = self.options.apps.first() {
            app.directory = app.directory.or_else(|| first.directory.clone());
            app.search_path = app.search_path.or_else(|| first.search_path.clone());
        }
        self.options.apps.push(app);
        Ok(())
    }

    fn read_config_file(&mut self, path: &Path) -> Result<(), Error> {
        text_file::for_each_line(path, &text_file::read(path)?, |line| {
            let unfinished =
                || Error::Syntax("a quote is not closed, or the line ends in a backslash".into());
            let words = shlex::split(line).ok_or_else(unfinished)?;
            let apps_before = self.options.apps.len();
            self.read_apps(words.into_iter().map(OsString::from).collect())?;
            if self.config_file.is_some() {
                return Err(Error::Syntax("a configuration file cannot name another".into()));
            }
            // A line of flags alone is fine, but a count would pass to the next line's program.
            if self.app.ranks.is_some() && self.options.apps.len() == apps_before {
                return Err(Error::NoProgram);
            }
            Ok(())
        })
    }
}

/// Reads a time limit in seconds, given as `flag`. Zero and less mean none, as in Hydra.
pub fn time_limit(flag: &str, value: &str) -> Result<Duration, Error> {
    match value.trim().parse::<f64>() {
        Ok(seconds) if seconds <= 0.0 => Ok(Duration::ZERO),
        Ok(seconds) if seconds <= f64::from(u32::MAX) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Error::bad_value(flag, value, "a number of seconds")),
    }
}

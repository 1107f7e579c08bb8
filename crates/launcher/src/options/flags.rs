//! What each flag means.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use muster_bootstrap::InitialErrhandler;

use super::{Options, Parsed, Parser, Stdin, Words, time_limit};
use crate::Error;
use crate::environment::Changes;
use crate::error::positive;
use crate::output::{Label, Pattern};
use crate::start::Launcher;
use crate::swap::Swap;

const NO_EQUIVALENT: &str = "Muster has no equivalent";

/// A flag and the words after it.
struct Flag<'a> {
    /// As the user spelt it.
    name: &'a str,
    /// The value in `--name=value`.
    attached: Option<OsString>,
    words: &'a mut Words,
}

impl Flag<'_> {
    fn value(&mut self) -> Result<OsString, Error> {
        let value = self.attached.take().or_else(|| self.words.pop_front());
        value.ok_or_else(|| Error::MissingValue(self.name.to_owned()))
    }

    fn text(&mut self) -> Result<String, Error> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    fn count(&mut self) -> Result<usize, Error> {
        positive(self.name, &self.text()?)
    }

    fn pattern(&mut self) -> Result<Pattern, Error> {
        Pattern::parse(self.name, &self.value()?)
    }

    fn refuse(&self, detail: &str, reason: &'static str) -> Error {
        Error::Unsupported { flag: format!("{} {detail}", self.name).trim_end().to_owned(), reason }
    }

    /// Reads `K=V`, or `K` and then asks `otherwise` for the value.
    fn assign(
        &mut self,
        changes: &mut Changes,
        otherwise: impl FnOnce(&mut Self, &OsStr) -> Result<Option<OsString>, Error>,
    ) -> Result<(), Error> {
        let word = self.value()?;
        let (key, value) = split_assignment(&word);
        if key.is_empty() {
            return Err(Error::bad_value(self.name, &word.to_string_lossy(), "a variable's name"));
        }
        let value = if value.is_some() { value } else { otherwise(self, key)? };
        changes.set.extend(value.map(|value| (key.to_owned(), value)));
        Ok(())
    }
}

fn split_assignment(word: &OsStr) -> (&OsStr, Option<OsString>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next().map(OsStr::to_owned))
}

impl Parser {
    pub(super) fn read_flag(&mut self, word: &OsStr, words: &mut Words) -> Result<(), Error> {
        let (name, attached) = split_assignment(word);
        let name = &*name.to_string_lossy();
        let flag = &mut Flag { name, attached, words };
        let Self { options, app, .. } = self;
        let next_word = |flag: &mut Flag, _: &OsStr| flag.value().map(Some);

        match name.strip_prefix("--").unwrap_or(&name[1..]) {
            "h" | "help" => self.question = Some(Parsed::Help),
            "V" | "version" | "info" => self.question = Some(Parsed::Version),

            "n" | "np" | "c" => app.ranks = Some(flag.count()?),
            "configfile" | "app" => self.config_file = Some(flag.value()?.into()),
            "wdir" | "wd" => app.directory = Some(flag.value()?.into()),
            "path" => app.search_path = Some(flag.value()?),
            "usize" => match flag.text()?.to_ascii_uppercase().as_str() {
                "SYSTEM" => options.universe_size = None,
                "INFINITE" => return Err(flag.refuse("INFINITE", "give a number or SYSTEM")),
                number => options.universe_size = Some(positive(name, number)?),
            },

            "f" | "hostfile" | "machinefile" => {
                options.hosts.add_file(Path::new(&flag.value()?))?
            }
            "H" | "host" | "hosts" | "hostlist" => options.hosts.add_list(&flag.text()?)?,
            "ppn" => options.hosts.ranks_per_host = Some(flag.count()?),
            "N" | "npernode" => options.binding.ranks_per_host = Some(flag.count()?),
            "pernode" => options.binding.ranks_per_host = Some(1),

            "genv" => flag.assign(&mut options.environment, next_word)?,
            "env" => flag.assign(&mut app.environment, next_word)?,
            "x" => {
                let first = options.apps.is_empty();
                let changes = if first { &mut options.environment } else { &mut app.environment };
                flag.assign(changes, |_, key| Ok(std::env::var_os(key)))?;
            }
            "genvall" => options.environment.inherit_all(),
            "envall" => app.environment.inherit_all(),
            "genvnone" => options.environment.inherit_only(""),
            "envnone" => app.environment.inherit_only(""),
            "genvlist" => options.environment.inherit_only(&flag.text()?),
            "envlist" => app.environment.inherit_only(&flag.text()?),

            "bind-to" => options.binding.bind_to(name, &flag.text()?)?,
            "map-by" => options.binding.map_by(name, &flag.text()?)?,
            "cpu-set" | "cpu-list" => options.binding.restrict(name, &flag.text()?)?,
            "report-bindings" => options.report_bindings = true,
            "use-hwthread-cpus" => options.binding.hwthreads_are_cpus = true,

            "l" | "prepend-rank" => {
                options.output.label = Label::Pattern(Pattern::parse(name, "[%r] ".as_ref())?)
            }
            "prepend-pattern" => options.output.label = Label::Pattern(flag.pattern()?),
            "tag-output" => options.output.label = Label::Tag,
            "timestamp-output" => options.output.timestamps = true,
            "outfile-pattern" | "outfile" => options.output.stdout_files = Some(flag.pattern()?),
            "errfile-pattern" | "errfile" => options.output.stderr_files = Some(flag.pattern()?),
            "output-filename" => options.output.copy_directory = Some(flag.value()?.into()),
            "merge-stderr-to-stdout" => options.output.merge = true,
            "stdin" => match flag.text()?.as_str() {
                "none" => options.stdin = Stdin(None),
                "all" => return Err(flag.refuse("all", "only one rank can read standard input")),
                rank => {
                    let bad = |_| Error::bad_value(name, rank, "a rank or none");
                    options.stdin = Stdin(Some(rank.parse().map_err(bad)?));
                }
            },
            "q" | "quiet" => options.quiet = true,
            "v" | "verbose" => options.verbose = true,
            "dry-run" | "do-not-launch" => options.dry_run = true,
            "swap-mpi" => options.swap = Swap::Always,
            "keep-mpi" => options.swap = Swap::Never,
            "print-all-exitcodes" => options.print_exit_codes = true,

            "trace" => options.trace = Some(flag.value()?.into()),
            "profile" => options.profile = true,
            "check" => options.environment.set.push(("MUSTER_CHECK".into(), "on".into())),

            "timeout" => options.timeout = Some(time_limit(name, &flag.text()?)?),
            "initial-errhandler" => {
                let value = flag.text()?;
                options.initial_errhandler = InitialErrhandler::from_name(&value)
                    .ok_or_else(|| Error::bad_value(name, &value, "fatal, abort or return"))?;
            }
            "with-ft" => match flag.text()?.as_str() {
                "no" => options.fault_tolerant = false,
                "ulfm" | "mpi" => options.fault_tolerant = true,
                other => return Err(Error::bad_value(name, other, "ulfm, mpi or no")),
            },
            "disable-auto-cleanup" | "enable-recovery" => options.fault_tolerant = true,
            "enable-auto-cleanup" => options.fault_tolerant = false,

            "launcher" | "bootstrap" => {
                options.remote.launcher = Some(match flag.text()?.as_str() {
                    "ssh" => Launcher::Ssh,
                    "rsh" => Launcher::Rsh,
                    "slurm" => Launcher::Slurm,
                    "fork" => Launcher::Fork,
                    other => return Err(flag.refuse(other, "give ssh, rsh, slurm or fork")),
                })
            }
            "launcher-exec" | "bootstrap-exec" => options.remote.program = Some(vec![flag.text()?]),
            "iface" => choose_interfaces(flag, options)?,
            "mca" | "gmca" | "omca" | "prtemca" | "pmixmca" => read_mca(flag, options)?,

            // These ask for what we do anyway.
            "oversubscribe" | "allow-run-as-root" => {}

            "soft" | "arch" | "file" | "rankfile" | "rank-by" | "membind" | "nooversubscribe"
            | "nolocal" | "xterm" | "enable-x" | "display-map" | "tune" => {
                return Err(flag.refuse("", NO_EQUIVALENT));
            }
            _ => return Err(Error::UnknownFlag(name.to_owned())),
        }
        match flag.attached {
            Some(_) => Err(Error::Syntax(format!("{name} takes no value"))),
            None => Ok(()),
        }
    }
}

fn choose_interfaces(flag: &mut Flag, options: &mut Options) -> Result<(), Error> {
    options.environment.set.push(("MUSTER_INTERFACES".into(), flag.value()?));
    Ok(())
}

/// Most keys tune Open MPI's own components and mean nothing here. A few change what a job does.
fn read_mca(flag: &mut Flag, options: &mut Options) -> Result<(), Error> {
    let key = &*flag.text()?;
    let switch = |flag: &mut Flag| match flag.text()?.to_ascii_lowercase().as_str() {
        "0" | "false" | "no" => Ok(false),
        "1" | "true" | "yes" => Ok(true),
        other => Err(Error::bad_value(key, other, "true or false")),
    };
    match key {
        "plm_rsh_agent" | "plm_ssh_agent" => {
            let value = flag.text()?;
            // Of alternatives, as in `ssh : rsh`, the first is taken.
            let words = shlex::split(value.split(" : ").next().unwrap_or_default());
            let words = words.filter(|words| !words.is_empty());
            options.remote.program =
                Some(words.ok_or_else(|| Error::bad_value(key, &value, "a command"))?);
        }
        "plm_rsh_no_tree_spawn" | "plm_ssh_no_tree_spawn" => {
            options.remote.fan_out = switch(flag)?.then_some(usize::MAX)
        }
        "routed_radix" => options.remote.fan_out = Some(positive(key, &flag.text()?)?),
        "btl_tcp_if_include" => choose_interfaces(flag, options)?,
        "mpi_ft_enable" => options.fault_tolerant = switch(flag)?,
        _ => drop(flag.value()?),
    }
    Ok(())
}

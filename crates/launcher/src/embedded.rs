//! `mpiexec` inside a Rust program, which then needs no install.
//!
//! The program runs itself again under a special name, and [`serve_if_asked`] takes over before its
//! `main`. The daemons of other hosts and the launchers of spawns are that program too.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use muster_bootstrap::wire::JOB_VARIABLE;
use muster_bootstrap::{LAUNCHER_MARKERS, spawn};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

use crate::options::{self, Parsed};
use crate::placement::slurm::{INTERACTIVE, STEP_SIZE};
use crate::{Error, Install, say, signals, start};

/// A name and not a flag, so that no argument of the program's can make it run a command.
const NAME: &str = "muster-mpiexec";

static IS_SERVING: AtomicBool = AtomicBool::new(false);

/// Whether this launcher is inside a program.
pub(crate) fn is_serving() -> bool {
    IS_SERVING.load(Relaxed)
}

/// Whether any launcher has started this process. Slurm's interactive shell is a step too.
pub fn is_launched() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    let mut signs = LAUNCHER_MARKERS.into_iter().chain([JOB_VARIABLE, "PMI_SIZE"]);
    signs.any(|name| is_set(name) && !(name == STEP_SIZE && is_set(INTERACTIVE)))
}

/// `mpiexec FLAGS THIS_PROGRAM ARGUMENTS`, where no argument has a meaning of `mpiexec`'s.
pub fn command(flags: Vec<OsString>, arguments: Vec<OsString>) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(NAME).arg(flags.len().to_string()).args(flags).args(arguments);
    Ok(command)
}

/// Returns only if this process is the program. Call it before `main`.
pub extern "C" fn serve_if_asked() {
    let mut words = std::env::args_os();
    let (name, arguments) = (words.next().unwrap_or_default(), Vec::from_iter(words));
    let internal = [start::DAEMON_FLAG, start::SLURM_DAEMON_FLAG, spawn::FLAG];
    if name != NAME && !internal.iter().any(|flag| arguments == [*flag]) {
        return;
    }
    IS_SERVING.store(true, Relaxed);
    let status = serve(name, arguments).unwrap_or_else(|error| {
        say(&error);
        error.status()
    });
    // SAFETY: it has no preconditions. The exit handlers of the program's libraries are not ours
    // to run, and would wait for threads that a fork has left behind.
    unsafe { libc::_exit(status.into()) }
}

fn serve(name: OsString, arguments: Vec<OsString>) -> Result<u8, Error> {
    let program = std::env::current_exe().map_err(Error::system("find this program"))?;
    if has_exposed_threads() {
        signals::take_over().map_err(Error::system("block signals"))?;
        let cause = Command::new(program).arg0(name).args(arguments).exec();
        return Err(Error::system("run this program again")(cause));
    }
    // What Rust would have done on the way to `main`.
    // SAFETY: no handler is installed.
    unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) }
        .map_err(Error::system("ignore SIGPIPE"))?;
    let version = concat!("Muster ", env!("CARGO_PKG_VERSION"));
    let install = Install { lib_dir: Path::new(""), version };
    if name != NAME {
        return crate::run(arguments, &install);
    }
    let parts = arguments
        .split_first()
        .and_then(|(count, rest)| rest.split_at_checked(count.to_str()?.parse().ok()?));
    let (flags, own) = parts.ok_or(Error::NoProgram)?;
    let mut parsed = options::parse([flags, &["--".into(), program.clone().into()]].concat())?;
    if let Parsed::Job(options) = &mut parsed {
        let app = options.apps.last_mut().filter(|app| app.command == [program.as_os_str()]);
        let stray = || Error::Syntax(format!("a word of the flags {flags:?} is no flag"));
        app.ok_or_else(stray)?.command.extend_from_slice(own);
    }
    crate::obey(parsed, &install)
}

/// A library such as OpenBLAS starts threads as it loads, and they would take the signals that the
/// launcher reads. After another start with those blocked, they inherit the mask.
fn has_exposed_threads() -> bool {
    let is_blocked = SigSet::thread_get_mask().is_ok_and(|mask| mask.contains(Signal::SIGCHLD));
    !is_blocked && std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1)
}

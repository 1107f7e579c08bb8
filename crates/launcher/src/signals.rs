//! Signals as input: they are blocked, and read from a descriptor.

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// These end the job.
pub const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
/// These are only passed on.
const FORWARDED: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];

/// A signal that was sent to mpiexec.
#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// A key was pressed, so the whole process group has had the signal.
    pub from_terminal: bool,
}

impl Received {
    pub fn new(info: &libc::signalfd_siginfo) -> Option<Self> {
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        let has_key = matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        Some(Self { signal, from_terminal: has_key && info.ssi_code == libc::SI_KERNEL })
    }
}

/// Blocks the signals that mpiexec acts on, and SIGCHLD, and returns them.
pub fn take_over() -> nix::Result<SigSet> {
    let mut taken: SigSet = ENDING.into_iter().chain(FORWARDED).chain([Signal::SIGCHLD]).collect();
    taken.thread_block()?;
    for each in &taken.clone() {
        // Ranks would inherit an ignored signal, and an ignored SIGCHLD discards exit statuses.
        // SAFETY: no handler is installed.
        let before = unsafe { signal(each, SigHandler::SigDfl) }?;
        if each == Signal::SIGHUP && matches!(before, SigHandler::SigIgn) {
            // That is `nohup`, and it is meant.
            // SAFETY: no handler is installed.
            unsafe { signal(each, before) }?;
            SigSet::from(each).thread_unblock()?;
            taken.remove(each);
        }
    }
    Ok(taken)
}

pub fn reader(signals: &SigSet, flags: SfdFlags) -> nix::Result<SignalFd> {
    SignalFd::with_flags(signals, flags | SfdFlags::SFD_CLOEXEC)
}

pub fn name(number: i32) -> String {
    Signal::try_from(number)
        .map_or_else(|_| format!("signal {number}"), |signal| format!("{signal} (signal {number})"))
}

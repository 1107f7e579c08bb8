//! The process that the user, ssh or srun started. It passes signals to a child, which does the
//! work, and clears up after it.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;

use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, fork};
use rustix::process::Pid;

use crate::events::{Event, Watch, readable};
use crate::placement::this_host;
use crate::processes::{self, Exit};
use crate::signals::{self, Received};
use crate::{Error, say};

/// What Ctrl-Z does to the child.
#[derive(Clone, Copy, PartialEq)]
pub enum Stopping {
    /// It stops with its process group.
    WithGroup,
    /// It runs on, to answer heartbeats, and is told of SIGTSTP and SIGCONT.
    Told,
}

/// Runs `work` in the child and `beside` in the front, which returns children to be spared at the
/// end. Returns in both processes, with the status that each is to exit with.
pub fn run(
    stopping: Stopping,
    work: impl FnOnce(Console) -> Result<u8, Error>,
    beside: impl FnOnce() -> Vec<Pid>,
) -> Result<u8, Error> {
    let mut signals = signals::take_over().map_err(Error::system("block signals"))?;
    // A shell that ends in `exec mpiexec` leaves us its own children, which are not the job's.
    let mut spared = processes::children();
    processes::adopt_orphans().map_err(Error::system("become a subreaper"))?;
    let (from_front, to_daemon) = std::io::pipe().map_err(Error::system("make a pipe"))?;
    let block = |signals: SigSet| match stopping {
        Stopping::Told => signals.thread_block().map_err(Error::system("block signals")),
        Stopping::WithGroup => Ok(()),
    };
    block(Signal::SIGTSTP.into())?;
    // SAFETY: the process has one thread, as `mpiexec` demands of its caller.
    match unsafe { fork() }.map_err(Error::system("start the node daemon"))? {
        ForkResult::Child => {
            drop(to_daemon);
            block(Signal::SIGTTIN | Signal::SIGTTOU)?;
            // `killall mpiexec` then leaves us to clear up. A failure would cost only the name.
            let _ = rustix::thread::set_name(c"muster-daemon");
            rustix::io::ioctl_fionbio(&from_front, true).map_err(Error::system("make a pipe"))?;
            let signals = signals::reader(&signals, SfdFlags::SFD_NONBLOCK)
                .map_err(Error::system("read signals"))?;
            work(Console { front: Some(from_front), signals })
        }
        ForkResult::Parent { child } => {
            drop(from_front);
            spared.extend(beside());
            if stopping == Stopping::Told {
                signals.add(Signal::SIGTSTP);
            }
            let daemon =
                Pid::from_raw(child.as_raw()).expect("fork gives the parent a positive id");
            let exit = relay(&signals, daemon, to_daemon).map_err(Error::system("read signals"))?;
            processes::kill_descendants(&spared);
            if let Exit::Signal(_) = exit {
                say(&format_args!("the node daemon on {} {exit}", this_host()));
            }
            Ok(exit.status())
        }
    }
}

fn relay(signals: &SigSet, daemon: Pid, mut to_daemon: PipeWriter) -> nix::Result<Exit> {
    let reader = signals::reader(signals, SfdFlags::empty())?;
    // If the daemon is gone, SIGCHLD comes next.
    let mut tell = |signal: Signal| _ = to_daemon.write_all(&[signal as u8]);
    loop {
        match reader.read_signal()?.as_ref().and_then(Received::new) {
            // The daemon is in our process group, so it has had this one too.
            Some(received) if received.from_terminal => {}
            Some(Received { signal: Signal::SIGTSTP, .. }) => {
                tell(Signal::SIGTSTP);
                stop_until_continued()?;
                tell(Signal::SIGCONT);
            }
            Some(received) if received.signal != Signal::SIGCHLD => tell(received.signal),
            _ => {
                if let Some((_, exit)) = processes::try_reap(Some(daemon)) {
                    return Ok(exit);
                }
            }
        }
    }
}

/// Where no shell could continue us, the kernel discards the signal and this returns at once.
fn stop_until_continued() -> nix::Result<()> {
    let stop = SigSet::from(Signal::SIGTSTP);
    raise(Signal::SIGTSTP)?;
    stop.thread_unblock()?;
    stop.thread_block()
}

/// How the child hears of signals.
pub struct Console {
    /// Brings the signals that the front gets, and closes when it dies.
    front: Option<PipeReader>,
    signals: SignalFd,
}

pub enum Input {
    Signal(Received),
    /// Children have ended, and this one was the first.
    Children(Option<Pid>),
    FrontDied,
}

impl Console {
    pub fn watch(&self) -> Vec<Watch<'_>> {
        let fds = [self.signals.as_fd()].into_iter().chain(self.front.iter().map(AsFd::as_fd));
        fds.map(|fd| readable(Event::Console, fd)).collect()
    }

    /// Does not block.
    pub fn read(&mut self) -> Option<Input> {
        while let Ok(Some(info)) = self.signals.read_signal() {
            match Received::new(&info) {
                // Pending SIGCHLDs merge into the earliest, which so names the first to die.
                Some(Received { signal: Signal::SIGCHLD, .. }) => {
                    return Some(Input::Children(Pid::from_raw(info.ssi_pid as i32)));
                }
                Some(received) if signals::ENDING.contains(&received.signal) => {
                    return Some(Input::Signal(received));
                }
                // The other signals count only through the front, or ranks might get them twice.
                _ => {}
            }
        }
        let mut number = [0];
        if self.front.as_mut()?.read(&mut number).ok()? == 0 {
            self.front = None;
            return Some(Input::FrontDied);
        }
        let signal = Signal::try_from(i32::from(number[0])).ok()?;
        Some(Input::Signal(Received { signal, from_terminal: false }))
    }
}

//! The process that the user started. It passes signals to the daemon and waits for it.

use std::io::{PipeWriter, Write};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SfdFlags;
use nix::unistd::{ForkResult, fork};
use rustix::process::Pid;

use crate::plan::Plan;
use crate::processes::{self, Exit};
use crate::signals::{self, Received};
use crate::{Error, daemon, say};

/// Returns in both processes, with the status that each is to exit with.
pub fn run(plan: &Plan) -> Result<u8, Error> {
    let signals = signals::take_over().map_err(Error::system("block signals"))?;
    // A shell that ends in `exec mpiexec` leaves us its own children, which are not the job's.
    let strangers = processes::children();
    processes::adopt_orphans().map_err(Error::system("become a subreaper"))?;
    let (from_front, to_daemon) = std::io::pipe().map_err(Error::system("make a pipe"))?;
    // SAFETY: the process has one thread, as `mpiexec` demands of its caller.
    match unsafe { fork() }.map_err(Error::system("start the node daemon"))? {
        ForkResult::Child => {
            drop(to_daemon);
            daemon::run(plan, from_front, &signals)
        }
        ForkResult::Parent { child } => {
            drop(from_front);
            let daemon =
                Pid::from_raw(child.as_raw()).expect("fork gives the parent a positive id");
            let exit = relay(&signals, daemon, to_daemon).map_err(Error::system("read signals"))?;
            processes::kill_descendants(&strangers);
            if let Exit::Signal(_) = exit {
                say(&format_args!("the node daemon on {} {exit}", plan.host));
            }
            Ok(exit.status())
        }
    }
}

fn relay(signals: &SigSet, daemon: Pid, mut to_daemon: PipeWriter) -> nix::Result<Exit> {
    let reader = signals::reader(signals, SfdFlags::empty())?;
    loop {
        match reader.read_signal()?.as_ref().and_then(Received::new) {
            // The daemon is in our process group, so it has had this one too.
            Some(received) if received.from_terminal => {}
            Some(received) if received.signal != Signal::SIGCHLD => {
                // If the daemon is gone, SIGCHLD comes next.
                let _ = to_daemon.write_all(&[received.signal as u8]);
            }
            _ => {
                if let Some((_, exit)) = processes::try_reap(Some(daemon)) {
                    return Ok(exit);
                }
            }
        }
    }
}

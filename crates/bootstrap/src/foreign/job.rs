//! What the threads of a rank share, and the ways in which any of them ends the job.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::notes::{Ending, Note};
use super::processes::host_name;
use super::store::{Place, Store};
use crate::membership::say;
use crate::wire::Channel;
use crate::{Settings, guest};

/// How long each way of ending the job may take before the next is tried.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// A launcher that notices a death knows its cause, so it gets this long to speak first.
pub const GRACE: Duration = Duration::from_millis(200);

pub struct Job {
    pub place: Place,
    pub settings: Settings,
    pub store: Box<dyn Store>,
    pub warden: OnceLock<Channel>,
    /// This rank has entered the last fence. Until then, no other can have finalized.
    pub is_leaving: AtomicBool,
    pub has_left: AtomicBool,
    /// The cause has been printed, by some rank.
    pub is_ending: AtomicBool,
    has_loss: AtomicBool,
}

impl Job {
    pub fn new(place: Place, store: Box<dyn Store>, settings: Settings) -> Arc<Self> {
        let (warden, is_leaving, has_left, is_ending, has_loss) = Default::default();
        Arc::new(Self { place, settings, store, warden, is_leaving, has_left, is_ending, has_loss })
    }

    /// As in `rank 3 on h1`.
    pub fn me(&self) -> String {
        format!("rank {} on {}", self.place.rank, host_name())
    }

    pub fn tell(&self, note: &Note) -> io::Result<()> {
        self.warden.get().ok_or(io::ErrorKind::NotConnected)?.send(note, &[])
    }

    /// For `MPI_Abort` and fatal errors.
    pub fn abort(self: &Arc<Self>, status: u8, message: &str) -> ! {
        let ending = Ending { status, by_exit: !self.store.keeps_status() };
        self.end(ending, &format!("{}: {message}", self.me()))
    }

    pub fn fail(self: &Arc<Self>, message: &str) -> ! {
        self.end(Ending::FAILURE, &format!("{}: {message}", self.me()))
    }

    /// The warden prints only the first cause that it hears of.
    fn end(self: &Arc<Self>, ending: Ending, line: &str) -> ! {
        if self.has_left.load(SeqCst) {
            exit_alone(ending.status, line);
        }
        guest::drain_stdio();
        if self.tell(&Note::End(ending, line.to_owned())).is_ok() {
            sleep(PATIENCE);
        }
        if !self.is_ending.swap(true, SeqCst) {
            announce(line);
        }
        self.kill(ending.status)
    }

    /// Has the launcher kill the job, without waiting for that.
    pub fn start_killing(self: &Arc<Self>, status: u8) {
        let job = Arc::clone(self);
        if guest::spawn(move || job.store.abort(status)).is_err() {
            self.store.abort(status);
        }
    }

    /// An exit would let a wrapper script go on to its next command, so it is the last resort.
    pub fn kill(self: &Arc<Self>, status: u8) -> ! {
        self.start_killing(status);
        let mut launcher = [PollFd::from_borrowed_fd(self.store.lifeline(), PollFlags::RDHUP)];
        let _ = retry_on_intr(|| poll(&mut launcher, Timespec::try_from(PATIENCE).ok().as_ref()));
        guest::exit_now(status)
    }

    /// This rank's share of an ending by exit, which only reaches srun if no wrapper is between.
    pub fn exit(self: &Arc<Self>, status: u8) -> ! {
        match std::env::var("SLURM_TASK_PID") {
            Ok(task) if task == std::process::id().to_string() => guest::exit_now(status),
            _ => self.kill(status),
        }
    }

    /// Ends the job after `grace`, unless it turns out that all ranks have finalized.
    pub fn report_loss(self: &Arc<Self>, grace: Duration, line: String) {
        if self.has_left.load(SeqCst) || self.has_loss.swap(true, SeqCst) {
            return;
        }
        // A peer may have passed the last fence already, and then this rank soon will.
        let grace = match self.settings.failure_time {
            _ if !self.is_leaving.load(SeqCst) => grace,
            Duration::ZERO => return,
            failure_time => failure_time.max(grace),
        };
        let (job, cause) = (Arc::clone(self), line.clone());
        let wait = move || {
            sleep(grace);
            if !job.has_left.load(SeqCst) && !job.is_ending.load(SeqCst) {
                job.end(Ending::FAILURE, &cause);
            }
        };
        if guest::spawn(wait).is_err() && !self.is_leaving.load(SeqCst) {
            self.end(Ending::FAILURE, &line);
        }
    }

    /// For the transport, which has given up on a peer.
    pub fn suspect(self: &Arc<Self>, rank: usize, reason: &str) {
        let line = match rank == self.place.rank {
            true => format!("{} cannot go on: {reason}", self.me()),
            false => format!("{} cannot reach rank {rank}: {reason}", self.me()),
        };
        self.report_loss(3 * GRACE, line);
    }

    /// Bounds a wait for all ranks, of which some may never come.
    pub fn alarm(self: &Arc<Self>, call: &'static str) -> io::Result<Alarm> {
        let (job, limit) = (Arc::clone(self), self.settings.join_time);
        // Rank 0 speaks for all, if it is there.
        let delay = if self.place.rank == 0 || limit.is_zero() { Duration::ZERO } else { PATIENCE };
        Alarm::set(limit.saturating_add(delay), move || {
            job.fail(&format!(
                "{call} has waited {limit:?} for the other ranks; one has ended or has not called \
                 it (MUSTER_JOIN_TIME allows more)"
            ))
        })
    }
}

/// Prints the cause of the job's end.
pub fn announce(line: &str) {
    say(line);
    guest::drain_stdio();
}

pub fn exit_alone(status: u8, line: &str) -> ! {
    say(line);
    guest::exit_now(status)
}

/// Rings unless it is dropped in time.
pub struct Alarm {
    _cancel: mpsc::Sender<()>,
}

impl Alarm {
    /// With a limit of zero it never rings.
    pub fn set(limit: Duration, ring: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (cancel, cancelled) = mpsc::channel();
        if !limit.is_zero() {
            guest::spawn(move || {
                if cancelled.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                    ring();
                }
            })?;
        }
        Ok(Self { _cancel: cancel })
    }
}

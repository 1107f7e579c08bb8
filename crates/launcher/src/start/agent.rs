//! A child that starts daemons, such as ssh or srun, and what comes back through it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};

use crate::processes::Exit;

/// Starts a line that carries a [`Notice`]. Login scripts print others.
const MARK: &str = "muster-notice:";
const MAX_LINE: u64 = 64 << 10;
/// How much of an agent's standard error is kept, from its end.
const MAX_COMPLAINT: usize = 2000;
/// How long its streams get to end after it has: ssh's control master may hold them open.
const STREAM_PATIENCE: Duration = Duration::from_millis(500);

/// What a daemon's front says on its standard output.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Ended(Ended),
    /// A task of srun asks for its ticket.
    Key {
        node: String,
        key: [u8; 32],
    },
}

/// An agent has exited. That matters only if its daemon has not called.
#[derive(Serialize, Deserialize)]
pub struct Ended {
    /// `None` stands for all.
    pub host: Option<u32>,
    pub text: String,
}

impl Notice {
    pub fn print(&self) {
        let bytes = postcard::to_stdvec(self).expect("memory takes any message");
        // If nobody listens, the head's time limit names the host.
        let _ = io::stdout().write_all(format!("{MARK}{}\n", hex::encode(bytes)).as_bytes());
    }

    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line);
        postcard::from_bytes(&hex::decode(line.rsplit_once(MARK)?.1.trim()).ok()?).ok()
    }
}

/// It is killed when the thread that started it ends.
pub struct Agent {
    pub pid: Pid,
    pidfd: Option<OwnedFd>,
    stderr: Complaint,
}

#[derive(Clone, Default)]
struct Complaint(Arc<Mutex<Vec<u8>>>);

impl Complaint {
    /// On one line, after a colon, or nothing.
    fn text(&self) -> String {
        let bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.split(char::is_control).map(|line| line.trim_start_matches("mpiexec: "));
        let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
        if lines.is_empty() { String::new() } else { format!(": {}", lines.join("; ")) }
    }
}

impl Write for Complaint {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let mut bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.extend_from_slice(more);
        let excess = bytes.len().saturating_sub(MAX_COMPLAINT);
        bytes.drain(..excess);
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Agent {
    /// Runs `command`, which starts `host`, with what comes from `input` on its standard input.
    pub fn start(
        mut command: Command,
        host: Option<u32>,
        file_limit: Rlimit,
        input: mpsc::Receiver<Vec<u8>>,
        notify: impl Fn(Notice) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let prepare = move || {
            // The terminal's keys are for the head to pass on, and a prompt would hang the start.
            process::setsid()?;
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            process::setrlimit(Resource::Nofile, file_limit)?;
            Ok(SigSet::empty().thread_set_mask()?)
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: `prepare` makes system calls only; it takes no lock and allocates nothing.
        let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let pid = Pid::from_child(&child);
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty()).ok();
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped");
        };
        let (complaint, (stdout_open, streams_end)) = (Complaint::default(), mpsc::channel::<()>());
        let (mut kept, stderr_open, relay) =
            (complaint.clone(), stdout_open.clone(), notify.clone());
        spawn(move || _ = input.into_iter().try_for_each(|bytes| stdin.write_all(&bytes)))?;
        spawn(move || drop((io::copy(&mut stderr, &mut kept), stderr_open)))?;
        spawn(move || drop((read_notices(stdout, relay), stdout_open)))?;
        let (name, said) = (command.get_program().display().to_string(), complaint.clone());
        spawn(move || {
            let Ok(status) = child.wait() else { return };
            let _ = streams_end.recv_timeout(STREAM_PATIENCE);
            let text =
                format!("{name} {}{}", Exit::from_wait_status(status.into_raw()), said.text());
            notify(Notice::Ended(Ended { host, text }));
        })?;
        Ok(Self { pid, pidfd, stderr: complaint })
    }

    /// What it has written to standard error, after a colon.
    pub fn complaint(&self) -> String {
        self.stderr.text()
    }

    /// Gives it time to exit by itself, and as much again after SIGTERM.
    pub fn wind_up(&self, time: Duration) {
        let (Some(pidfd), Ok(time)) = (&self.pidfd, Timespec::try_from(time)) else { return };
        let exits = || poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&time)) == Ok(1);
        if !exits() && process::pidfd_send_signal(pidfd, Signal::TERM).is_ok() {
            exits();
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("agent".into()).spawn(work).map(drop)
}

fn read_notices(stream: impl Read, notify: impl Fn(Notice)) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
    while stream.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        Notice::parse(&std::mem::take(&mut line)).into_iter().for_each(&notify);
    }
    Ok(())
}

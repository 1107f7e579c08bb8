//! What the daemon knows about one rank, and when that amounts to a failure.

use std::io::PipeWriter;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use muster_bootstrap::abort_status;
use muster_bootstrap::wire::{Channel, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, pidfd_send_signal, test_kill_process};

use super::line::Line;
use crate::processes::{self, Exit};
use crate::protocol::Failure;

/// How long a wrapper gets to exit and so tell us how its program died, where the kernel will not.
const WRAPPER_PATIENCE: Duration = Duration::from_millis(500);

pub struct Rank {
    /// The process that we started: the program, or a wrapper around it.
    pub child: Pid,
    pub child_exit: Option<Exit>,
    /// The latest process to have joined as this rank.
    pub member: Option<Member>,
    /// How many have joined: a script may run several MPI programs, one after the other.
    pub joins: usize,
    /// It has died, and the job has gone on without it.
    pub lost: bool,
}

pub struct Member {
    pub pid: Pid,
    pub channel: Option<Channel>,
    pub line: Line,
    /// For a member that is not our child, until it dies.
    pub pidfd: Option<OwnedFd>,
    /// When we die this closes, and the kernel kills the member.
    _lifeline: PipeWriter,
    pub finalized: bool,
    abort: Option<(i32, String)>,
    pub life: Life,
    /// What it has said about the network, for the daemon to act on.
    pub inbox: Vec<Request>,
    /// Its requests that came with a socket.
    pub errands: Vec<(Request, OwnedFd)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    Ended(Exit),
    /// Seen dead at this time, with a status that went to its parent alone.
    Vanished(Instant),
}

impl Member {
    pub fn new(
        pid: Pid,
        (channel, line): (Channel, Line),
        pidfd: Option<OwnedFd>,
        lifeline: PipeWriter,
    ) -> Self {
        let (channel, life) = (Some(channel), Life::Running);
        Self {
            pid,
            channel,
            line,
            pidfd,
            _lifeline: lifeline,
            finalized: false,
            abort: None,
            life,
            inbox: Vec::new(),
            errands: Vec::new(),
        }
    }

    /// Looks for a death first and then reads, so that all a dead member said is taken into account.
    pub fn refresh(&mut self) {
        if let Some(pidfd) = self.pidfd.take_if(|pidfd| is_readable(pidfd))
            && self.life == Life::Running
        {
            self.life = processes::exit_of(self.pid, &pidfd)
                .map_or_else(|| Life::Vanished(Instant::now()), Life::Ended);
        }
        while let Some(channel) = &self.channel {
            match channel.receive() {
                Ok((Request::Finalize, _)) => self.finalized = true,
                Ok((Request::Abort { code, message }, _)) => {
                    _ = self.abort.get_or_insert((code, message))
                }
                Ok((request, mut sockets)) => match sockets.pop() {
                    Some(socket) => self.errands.push((request, socket)),
                    None => self.inbox.push(request),
                },
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => break,
                // A closed socket proves nothing: the program may have closed all its descriptors.
                _ => self.channel = None,
            }
        }
    }
}

fn is_readable(fd: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

impl Rank {
    pub fn new(child: Pid) -> Self {
        Self { child, child_exit: None, member: None, joins: 0, lost: false }
    }

    /// Takes note of a collected process. Returns whether it was this rank's.
    pub fn reaped(&mut self, pid: Pid, exit: Exit, fault_tolerant: bool) -> bool {
        let is_child = pid == self.child && self.child_exit.is_none();
        if is_child {
            self.child_exit = Some(exit);
        }
        let Some(member) = &mut self.member else { return is_child };
        let is_member = pid == member.pid && member.life == Life::Running;
        if is_member {
            member.life = Life::Ended(exit);
        } else if is_child && member.pidfd.is_none() && member.life == Life::Running {
            // With no pidfd to be had, the wrapper's end is all that we will ever see.
            // Survivors must never be told of a death that has not happened, though.
            if !fault_tolerant || test_kill_process(member.pid) == Err(Errno::SRCH) {
                member.life = Life::Vanished(Instant::now());
            }
        }
        if is_child || is_member {
            member.refresh();
        }
        is_child || is_member
    }

    /// A member that has aborted waits to be killed, or for its socket to close.
    pub fn release_if_aborted(&mut self) {
        if let Some(member) = self.member.as_mut().filter(|member| member.abort.is_some()) {
            member.channel = None;
        }
    }

    /// Its death is then seen like any other.
    pub fn kill_member(&mut self) {
        if let Some(member) = self.member.as_ref().filter(|member| member.life == Life::Running) {
            // A failure means that it has died already.
            let _ = match &member.pidfd {
                Some(pidfd) => pidfd_send_signal(pidfd, Signal::KILL),
                None => kill_process(member.pid, Signal::KILL),
            };
        }
    }

    /// The process that stands for the rank now.
    pub fn process(&self) -> Option<Pid> {
        let member = self.member.as_ref().filter(|member| member.life == Life::Running);
        member.map(|member| member.pid).or(self.child_exit.is_none().then_some(self.child))
    }

    /// Whether the rank will do nothing more in the job's world with this index.
    pub fn has_left(&self, world: usize) -> bool {
        match &self.member {
            Some(member) if self.joins == world + 1 => {
                member.finalized || member.life != Life::Running
            }
            _ => self.joins > world || self.lost,
        }
    }

    /// When [`Self::failure`] may change its mind with no event.
    pub fn deadline(&self) -> Option<Instant> {
        match self.member.as_ref().filter(|_| !self.lost)? {
            Member { finalized: false, life: Life::Vanished(at), .. } => {
                Some(*at + WRAPPER_PATIENCE)
            }
            _ => None,
        }
    }

    /// `joins` is the most that any rank has made.
    pub fn failure(&self, joins: usize, fault_tolerant: bool) -> Option<Failure> {
        let fail = |exit: Exit, when: &str| {
            let when = if let Exit::Code(_) = exit { when } else { "" };
            Some(Failure {
                status: exit.status().max(1),
                what: format!(" {exit}{when}"),
                is_abort: false,
            })
        };
        if let Some(member) = &self.member {
            if let Some((code, message)) = &member.abort {
                let what = match message.is_empty() {
                    true => format!(" aborted the job with code {code}"),
                    false => format!(": {message}"),
                };
                return Some(Failure { status: abort_status(*code), what, is_abort: true });
            }
            let early = " without calling MPI_Finalize";
            match (member.finalized, member.life, self.child_exit) {
                (false, Life::Ended(exit), _) | (false, Life::Vanished(_), Some(exit)) => {
                    return fail(exit, early);
                }
                (false, Life::Vanished(at), None) if at.elapsed() >= WRAPPER_PATIENCE => {
                    return Some(Failure {
                        status: 1,
                        what: format!(" ended{early}"),
                        is_abort: false,
                    });
                }
                // The rank is the process that joined, which has outlived its wrapper.
                (_, Life::Running, _) if fault_tolerant => return None,
                (false, Life::Running, Some(exit)) if exit != Exit::Code(0) => {
                    return fail(exit, early);
                }
                _ => {}
            }
        }
        match self.child_exit? {
            exit @ Exit::Signal(_) => fail(exit, ""),
            exit if self.member.is_none() && exit != Exit::Code(0) => {
                fail(exit, " without calling Muster's MPI_Init")
            }
            exit if self.joins < joins && self.process().is_none() => {
                fail(exit, " without calling MPI_Init, which other ranks called")
            }
            _ => None,
        }
    }
}

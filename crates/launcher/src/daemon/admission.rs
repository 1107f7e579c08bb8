//! Lets processes join as ranks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use muster_bootstrap::wire::{self, Channel, Invitation, Reply, Request, Welcome};
use rustix::io::Errno;
use rustix::net::{SocketFlags, accept_with};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::rand::{GetRandomFlags, getrandom};

use super::departures::Departures;
use super::rank::{Life, Member, Rank};
use crate::Error;
use crate::plan::Plan;
use crate::processes::descends_from;

pub struct Admission<'a> {
    plan: &'a Plan,
    socket: String,
    token: String,
    listener: OwnedFd,
    /// Connected, but not yet heard from.
    callers: Vec<(Channel, Pid)>,
    /// Each rank's first join is to the first world, its second to the second, and so on.
    worlds: Vec<World>,
}

struct World {
    /// Let go once every rank has it, so that the memory goes with its last user.
    segment: Option<OwnedFd>,
    joined: usize,
    /// Only in a fault-tolerant job.
    departures: Option<Departures>,
}

impl<'a> Admission<'a> {
    pub fn open(plan: &'a Plan) -> io::Result<Self> {
        let socket = format!("muster.{}", random_word()?);
        let listener = wire::listen(&socket)?;
        Ok(Self {
            plan,
            socket,
            token: random_word()?,
            listener,
            callers: Vec::new(),
            worlds: Vec::new(),
        })
    }

    pub fn invitation(&self, rank: usize) -> Invitation {
        Invitation { socket: self.socket.clone(), token: self.token.clone(), rank }
    }

    /// The most times that any rank has joined.
    pub fn joins(&self) -> usize {
        self.worlds.len()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.callers.iter().map(|(channel, _)| channel.0.as_fd()).chain([self.listener.as_fd()])
    }

    /// Tells the ranks of a fault-tolerant job who has left. `ended` is a process that is dead
    /// but not yet collected.
    pub fn publish_departures(&mut self, ranks: &[Rank], ended: Option<Pid>) {
        for (index, world) in self.worlds.iter_mut().enumerate() {
            let Some(departures) = &mut world.departures else { continue };
            departures.publish(|number| {
                let rank = &ranks[number];
                let member = rank.member.as_ref().filter(|_| rank.joins == index + 1);
                rank.has_left(index) || member.is_some_and(|member| Some(member.pid) == ended)
            });
        }
    }

    /// Answers all who are waiting.
    pub fn serve(&mut self, ranks: &mut [Rank]) -> Result<(), Error> {
        self.accept()?;
        for (channel, pid) in std::mem::take(&mut self.callers) {
            let reply = match channel.receive() {
                Ok((Request::Join { token, rank }, _))
                    if token == self.token && rank < ranks.len() =>
                {
                    match turn_away(&mut ranks[rank], rank, pid) {
                        Some(reply) => reply,
                        None => {
                            self.admit(&mut ranks[rank], rank, channel, pid).map_err(
                                Error::system(format!("set up shared memory for rank {rank}")),
                            )?;
                            continue;
                        }
                    }
                }
                Ok((Request::JoinOtherVersion(theirs), _)) => Reply::Refused(format!(
                    "the library speaks launch protocol version {theirs} and mpiexec version {}; \
                     take both from one install of Muster",
                    wire::VERSION
                )),
                Ok(_) => {
                    Reply::Refused(format!("its {} is not one of this job's", wire::JOB_VARIABLE))
                }
                Err(error) => {
                    if error.kind() == io::ErrorKind::WouldBlock {
                        self.callers.push((channel, pid));
                    }
                    continue;
                }
            };
            // A caller that has gone needs no answer.
            let _ = channel.send(&reply, &[]);
        }
        Ok(())
    }

    fn accept(&mut self) -> Result<(), Error> {
        loop {
            let channel =
                match accept_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                    Ok(socket) => Channel(socket),
                    Err(Errno::AGAIN) => return Ok(()),
                    Err(Errno::CONNABORTED | Errno::INTR) => continue,
                    Err(error) => return Err(Error::system("accept a rank's connection")(error)),
                };
            let pid =
                channel.trusted_peer().ok().flatten().and_then(|pid| Pid::from_raw(pid as i32));
            self.callers.extend(pid.map(|pid| (channel, pid)));
        }
    }

    fn admit(
        &mut self,
        rank: &mut Rank,
        number: usize,
        channel: Channel,
        pid: Pid,
    ) -> io::Result<()> {
        let plan = self.plan;
        let size = plan.ranks.len();
        if rank.joins == self.worlds.len() {
            let segment = muster_transport::shm::create_segment(size)?;
            let departures =
                plan.fault_tolerant.then(|| Departures::new(&segment, size)).transpose()?;
            self.worlds.push(World { segment: Some(segment), joined: 0, departures });
        }
        let world = &mut self.worlds[rank.joins];
        let segment = world.segment.as_ref().expect("kept until every rank has joined this world");
        let pidfd =
            (pid != rank.child).then(|| pidfd_open(pid, PidfdFlags::empty()).ok()).flatten();
        let (their_end, lifeline) = io::pipe()?;
        let welcome = Reply::Welcome(Welcome {
            size,
            appnum: plan.ranks[number].appnum,
            universe_size: plan.universe_size,
            usable_cpus: plan.usable_cpus,
            initial_errhandler: plan.initial_errhandler,
            fault_tolerant: plan.fault_tolerant,
        });
        // A caller that died meanwhile never joined, and its rank's exit will say so.
        if channel.send(&welcome, &[segment.as_fd(), their_end.as_fd()]).is_ok() {
            rank.member = Some(Member::new(pid, channel, pidfd, lifeline));
            rank.joins += 1;
            world.joined += 1;
            world.segment.take_if(|_| world.joined == size);
        }
        Ok(())
    }
}

/// The answer to a claim on a rank that is already taken, or `None` if the claim stands.
fn turn_away(rank: &mut Rank, number: usize, caller: Pid) -> Option<Reply> {
    let too_late =
        rank.lost.then(|| Reply::Refused(format!("rank {number} has been declared dead")));
    let Some(member) = rank.member.as_mut() else { return too_late };
    member.refresh();
    if member.pid == caller {
        return Some(Reply::Refused(format!("it has already joined as rank {number}")));
    }
    if descends_from(caller, member.pid) || !descends_from(caller, rank.child) {
        return Some(Reply::Singleton);
    }
    // The caller is another program of the rank's wrapper script.
    let follows = member.finalized && member.life != Life::Running;
    (!follows)
        .then(|| Reply::Refused(format!("process {} already holds rank {number}", member.pid)))
        .or(too_late)
}

fn random_word() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

//! Lets processes join as ranks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use muster_bootstrap::wire::{self, Channel, Invitation, Reply, Request, Secret, Welcome};
use rustix::io::Errno;
use rustix::net::{SocketFlags, accept_with};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::rand::{GetRandomFlags, getrandom};

use super::rank::{Life, Member, Rank};
use super::world::World;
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
    secrets: Vec<Secret>,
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
            secrets: Vec::new(),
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

    /// Acts on what a rank has said or has become. `dead` is for a member not yet collected.
    pub fn update(&mut self, number: usize, rank: &mut Rank, dead: bool) {
        let current = rank.joins.saturating_sub(1);
        for request in rank.member.iter_mut().flat_map(|member| member.inbox.drain(..)) {
            let world = &mut self.worlds[current];
            match request {
                Request::Card(card) => {
                    world.networked = true;
                    world.add_card(number, card);
                }
                Request::NoCard => world.abstainer = Some(number),
                _ => {}
            }
        }
        for (index, world) in self.worlds.iter_mut().enumerate().skip(current.saturating_sub(1)) {
            if rank.has_left(index) || (dead && index == current) {
                if rank.member.as_ref().is_some_and(|member| {
                    member.finalized && index == current && !world.has_card(number)
                }) {
                    world.abstainer = Some(number);
                }
                world.depart(number, number as u32);
            }
        }
    }

    /// Gives out each directory that is complete.
    pub fn answer_cards(&mut self, ranks: &[Rank]) -> Result<(), Error> {
        for (index, world) in self.worlds.iter_mut().enumerate() {
            if let Some(rank) = world.abstainer.filter(|_| world.networked) {
                return Err(Error::MixedTransports { rank });
            }
            let Some(cards) = world.take_cards() else { continue };
            let rows = Vec::from_iter(cards.into_iter().map(|card| (0, card)));
            let file = world.open_directory(&rows).map_err(Error::system("make the directory"))?;
            let members = ranks.iter().filter(|rank| rank.joins == index + 1);
            for channel in members.filter_map(|rank| rank.member.as_ref()?.channel.as_ref()) {
                // A rank that has gone needs no answer.
                let _ = channel.send(&Reply::Directory, &[file.as_fd()]);
            }
        }
        Ok(())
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
                            self.update(rank, &mut ranks[rank], false);
                            let worlds = self.worlds.len();
                            self.admit(&mut ranks[rank], rank, channel, pid).map_err(
                                Error::system(format!("set up shared memory for rank {rank}")),
                            )?;
                            if self.worlds.len() > worlds {
                                for (number, rank) in ranks.iter_mut().enumerate() {
                                    self.update(number, rank, false);
                                }
                            }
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
            self.worlds.push(World::new(size, plan.fault_tolerant, false)?);
            self.secrets.push(Secret::random()?);
        }
        let world = &mut self.worlds[rank.joins];
        let segment = world.file.as_ref().expect("kept until every rank has joined this world");
        let pidfd =
            (pid != rank.child).then(|| pidfd_open(pid, PidfdFlags::empty()).ok()).flatten();
        let (their_end, lifeline) = io::pipe()?;
        let welcome = Reply::Welcome(Welcome {
            size,
            local_rank: number,
            local_size: size,
            appnum: plan.ranks[number].appnum,
            universe_size: plan.universe_size,
            usable_cpus: plan.usable_cpus,
            initial_errhandler: plan.initial_errhandler,
            fault_tolerant: plan.fault_tolerant,
            verbose: plan.verbose,
            secret: self.secrets[rank.joins],
        });
        // A caller that died meanwhile never joined, and its rank's exit will say so.
        if channel.send(&welcome, &[segment.as_fd(), their_end.as_fd()]).is_ok() {
            rank.member = Some(Member::new(pid, channel, pidfd, lifeline));
            rank.joins += 1;
            world.joined += 1;
            world.file.take_if(|_| world.joined == size);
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

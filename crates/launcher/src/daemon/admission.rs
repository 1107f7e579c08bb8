//! Lets processes join as ranks, and keeps the worlds that they join.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use hmac::{Hmac, Mac};
use muster_bootstrap::wire::{self, Channel, Invitation, Reply, Request, Secret, Welcome};
use muster_transport::abroad::Address;
use rustix::io::Errno;
use rustix::net::{SocketFlags, accept_with};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use sha2::Sha256;

use super::line::Line;
use super::rank::{Life, Member, Rank};
use super::world::World;
use crate::Error;
use crate::plan::Plan;
use crate::processes::descends_from;
use crate::protocol::Report;

pub struct Admission<'a> {
    plan: &'a Plan,
    socket: String,
    token: String,
    listener: OwnedFd,
    /// Connected, but not yet heard from.
    callers: Vec<(Channel, Pid)>,
    /// Each rank's first join is to the first world, its second to the second, and so on.
    worlds: Vec<World>,
    /// The job's.
    secret: [u8; 32],
    /// For the head, in the order in which things happened.
    pub reports: Vec<Report>,
}

impl<'a> Admission<'a> {
    pub fn open(plan: &'a Plan, secret: [u8; 32]) -> io::Result<Self> {
        let socket = format!("muster.{}", random_word()?);
        let listener = wire::listen(&socket)?;
        Ok(Self {
            plan,
            socket,
            token: random_word()?,
            listener,
            callers: Vec::new(),
            worlds: Vec::new(),
            secret,
            reports: Vec::new(),
        })
    }

    pub fn invitation(&self, local: usize) -> Invitation {
        let rank = self.plan.ranks[local].number as usize;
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
    pub fn update(&mut self, local: usize, rank: &mut Rank, dead: bool) {
        let (number, current) = (self.plan.ranks[local].number, rank.joins.saturating_sub(1));
        if let Some(member) = &mut rank.member {
            member.refresh();
            let world = &mut self.worlds[current];
            for request in member.inbox.drain(..) {
                match request {
                    Request::Card(card) => {
                        world.networked = true;
                        world.add_card(local, card);
                    }
                    Request::NoCard => world.abstainer = Some(number),
                    Request::Suspect { rank, reason } if rank < self.plan.size => {
                        let (world, local, suspect) = (current as u32, local as u32, rank as u32);
                        self.reports.push(Report::Suspect { world, local, suspect, reason });
                    }
                    _ => {}
                }
            }
        }
        for (index, world) in self.worlds.iter_mut().enumerate().skip(current) {
            if (rank.has_left(index) || (dead && index == current)) && world.depart(local, number) {
                self.reports.push(Report::Left { world: index as u32, local: local as u32 });
            }
        }
    }

    /// Makes sure that there are this many worlds.
    pub fn open_worlds(&mut self, count: usize, ranks: &mut [Rank]) -> Result<(), Error> {
        let plan = self.plan;
        while self.worlds.len() < count {
            let world = World::new(ranks.len(), plan.spec.fault_tolerant, ranks.len() < plan.size);
            self.worlds.push(world.map_err(Error::system("set up shared memory"))?);
            self.reports.push(Report::Worlds(self.worlds.len() as u32));
            ranks.iter_mut().enumerate().for_each(|(local, rank)| self.update(local, rank, false));
        }
        Ok(())
    }

    /// Reports each world's cards once this host has them all.
    pub fn send_cards(&mut self) -> Result<(), Error> {
        for (index, world) in (0..).zip(&mut self.worlds) {
            if let Some(rank) = world.abstainer.filter(|_| world.networked) {
                return Err(Error::MixedTransports { rank });
            }
            self.reports
                .extend(world.take_cards().map(|cards| Report::Cards { world: index, cards }));
        }
        Ok(())
    }

    pub fn give_directory(
        &mut self,
        index: usize,
        rows: &[(u32, Vec<u8>)],
        ranks: &[Rank],
    ) -> Result<(), Error> {
        let Some(world) = self.worlds.get_mut(index) else { return Ok(()) };
        let file = world.open_directory(rows).map_err(Error::system("make the job's directory"))?;
        let members = ranks.iter().filter(|rank| rank.joins == index + 1);
        for channel in members.filter_map(|rank| rank.member.as_ref()?.channel.as_ref()) {
            // A rank that has gone needs no answer.
            let _ = channel.send(&Reply::Directory, &[file.as_fd()]);
        }
        Ok(())
    }

    /// Takes the head's news. This host's own departures are in the log already.
    pub fn log_deaths(&mut self, index: usize, mut ranks: Vec<u32>) {
        ranks.retain(|&rank| self.plan.local_index(rank as usize).is_none());
        if let Some(world) = self.worlds.get_mut(index).filter(|_| !ranks.is_empty()) {
            world.log_deaths(&ranks);
        }
    }

    /// Answers all who are waiting.
    pub fn serve(&mut self, ranks: &mut [Rank]) -> Result<(), Error> {
        self.accept()?;
        for (channel, pid) in std::mem::take(&mut self.callers) {
            let reply = match channel.receive() {
                Ok((Request::Join { token, rank }, _))
                    if token == self.token
                        && let Some(local) = self.plan.local_index(rank) =>
                {
                    let refusal = turn_away(&mut ranks[local], rank, pid);
                    self.update(local, &mut ranks[local], false);
                    match refusal {
                        Some(reply) => reply,
                        None => {
                            self.open_worlds(ranks[local].joins + 1, ranks)?;
                            self.admit(&mut ranks[local], local, channel, pid)
                                .map_err(Error::system(format!("admit rank {rank}")))?;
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
        local: usize,
        channel: Channel,
        pid: Pid,
    ) -> io::Result<()> {
        let plan = self.plan;
        let local_size = plan.ranks.len();
        let secret = world_secret(&self.secret, rank.joins);
        let world = &mut self.worlds[rank.joins];
        let segment = world.file.as_ref().expect("kept until every rank has joined this world");
        let pidfd =
            (pid != rank.child).then(|| pidfd_open(pid, PidfdFlags::empty()).ok()).flatten();
        let (their_end, lifeline) = io::pipe()?;
        let (line, oversight) = Line::open(plan.spec.trace)?;
        let welcome = Reply::Welcome(Welcome {
            size: plan.size,
            local_rank: local,
            local_size,
            appnum: plan.ranks[local].appnum,
            universe_size: plan.universe_size,
            usable_cpus: plan.usable_cpus,
            initial_errhandler: plan.spec.initial_errhandler,
            fault_tolerant: plan.spec.fault_tolerant,
            verbose: plan.spec.verbose,
            trace: plan.spec.trace,
            profile: plan.spec.profile,
            secret: Secret(secret),
            fate: if plan.spec.fault_tolerant { 0 } else { plan.spec.heritage.fate },
            // Only the first MPI program of a script has parents.
            parent: plan
                .spec
                .parent
                .as_deref()
                .filter(|_| rank.joins == 0)
                .and_then(Address::parse),
        });
        let descriptors = [segment.as_fd(), their_end.as_fd()];
        let descriptors =
            Vec::from_iter(descriptors.into_iter().chain(oversight.iter().map(AsFd::as_fd)));
        // A caller that died meanwhile never joined, and its rank's exit will say so.
        if channel.send(&welcome, &descriptors).is_ok() {
            rank.drain_line(local, &mut self.reports);
            rank.member = Some(Member::new(pid, (channel, line), pidfd, lifeline));
            rank.joins += 1;
            world.joined += 1;
            world.file.take_if(|_| world.joined == local_size);
        }
        Ok(())
    }
}

/// Every host derives it from the job's, so that it never crosses the network.
pub fn world_secret(job: &[u8; 32], world: usize) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(job).expect("HMAC takes any key");
    mac.chain_update(format!("world {world}")).finalize().into_bytes().into()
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
    Ok(hex::encode(&Secret::random()?.0[..16]))
}

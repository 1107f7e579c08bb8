//! Joining two groups whose leaders can talk. It serves `MPI_Intercomm_create`, spawn, accept,
//! connect and join.
//!
//! The leaders first trade a [`Summary`]. Within one world they then trade their members' ranks.
//! Otherwise every member makes a passport, which says how to reach it from as far away as the
//! summaries call for, and all get those of the other group.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use muster_transport::abroad::{Abroad, Passport, machine};
use zerocopy::{FromBytes, IntoBytes, transmute};

use crate::coll::{Call, Exchange, Signature};
use crate::p2p::Class;
use crate::state::State;
use crate::{Comm, Engine, Error, Group, Process, Result};

/// Sends words to the other leader, and returns this many of its own.
type Swap<'a> = &'a mut (dyn FnMut(&[u64], usize) -> Result<Vec<u64>> + Send);

/// How a leader reaches the other.
pub enum Bridge<'a> {
    /// With messages in this communicator's context.
    Comm {
        comm: &'a Comm,
        other: Process,
        tag: i32,
    },
    Line(Swap<'a>),
}

impl Bridge<'_> {
    async fn swap(&mut self, engine: &Engine, words: &[u64], len: usize) -> Result<Vec<u64>> {
        match self {
            Self::Line(swap) => swap(words, len),
            Self::Comm { comm, other, tag } => {
                let me = Group::run(engine.config.process, 1);
                let other = Group::run(*other, 1);
                let mut x = Exchange::new(engine, comm, Class::Leaders, *tag, Signature::NONE)
                    .among(&me, 0);
                x.remote = Some(&other);
                x.swap_words(words, len).await
            }
        }
    }
}

/// Of a group. A leader that has failed still tells the other and its own group, with all zeros.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
struct Summary {
    ticket: u64,
    size: u64,
    /// The leader's.
    world: u64,
    /// 1 if some member is of another.
    is_mixed: u64,
    /// Zero unless all members run there.
    machine: u64,
}

const SUMMARY: usize = size_of::<Summary>() / size_of::<u64>();

/// How far apart the members of both groups are.
const ONE_WORLD: u64 = 0;
const ONE_MACHINE: u64 = 1;
const MACHINES: u64 = 2;

impl State {
    fn summarize(&mut self, group: &Group, ticket: u64) -> Summary {
        let here = self.transport.host(self.config.process);
        let is_near = |member: Process| match self.transport.abroad() {
            Some(abroad) if member.is_foreign() => abroad.is_near(member),
            _ => self.transport.host(member) == here,
        };
        Summary {
            machine: if group.processes().all(is_near) { machine() } else { 0 },
            ticket,
            size: group.size() as u64,
            world: self.config.world_id,
            is_mixed: group.has_foreigners().into(),
        }
    }

    fn introduce(&mut self, passport: &Passport) -> Option<Process> {
        let process = self.worlds.number(passport.name)?;
        if process.is_foreign() {
            self.transport.abroad()?.introduce(process, passport);
            if !self.peers.is_dead(process) {
                self.ties.add(process);
            }
        }
        Some(process)
    }
}

impl Engine {
    /// Collective over two intracommunicators. Only each one's leader gives `bridge`.
    pub async fn meet(
        &self,
        comm: &Comm,
        leader: usize,
        mut bridge: Option<Bridge<'_>>,
    ) -> Result<Arc<Comm>> {
        let (mut x, own) = (Exchange::next(self, comm, Signature::of(Call::Meet)), self.ticket());
        let ticket = x.smallest_word(own.number).await;
        let met = match &mut bridge {
            Some(bridge) => self.trade_summaries(bridge, comm, ticket.as_ref().ok()).await,
            None => Ok(Default::default()),
        };
        // The other leader goes on to the next trade, whatever becomes of this group.
        let (head, ranks) = met.clone().unwrap_or_default();
        let shared = x.share_words(leader, &head, head.len()).await;
        let [theirs, size, distance] = match (&bridge, &shared) {
            (None, Ok(words)) => [words[0], words[1], words[2]],
            _ => head,
        };
        let remote = match (size as usize, distance) {
            (0, _) => Err(Error::LeaderFailed),
            (size, ONE_WORLD) => {
                let ranks = x.share_words(leader, &ranks, size).await;
                ranks.map(|ranks| Group::of(ranks.into_iter().map(|rank| Process(rank as u32))))
            }
            (size, _) => {
                let wide = distance == MACHINES;
                self.trade_passports(&mut x, comm, leader, bridge, size, wide).await
            }
        };
        let context = ticket?.min(theirs);
        shared?;
        met?;
        let remote = remote?;
        if let Some(shared) = remote.processes().find(|&process| comm.group().contains(process)) {
            return Err(Error::GroupsOverlap(shared));
        }
        let local = comm.group().clone();
        Ok(self.with(|state| state.add_comm(context, comm.rank(), local, Some(remote))))
    }

    /// Gives the other group's ticket and size, and the distance. Within one world, its ranks too.
    async fn trade_summaries(
        &self,
        bridge: &mut Bridge<'_>,
        comm: &Comm,
        ticket: Option<&u64>,
    ) -> Result<([u64; 3], Vec<u64>)> {
        let summarize = |&ticket| self.with(|state| state.summarize(comm.group(), ticket));
        let ours = ticket.map(summarize).unwrap_or_default();
        let words: [u64; SUMMARY] = transmute!(ours);
        let words = <[u64; SUMMARY]>::try_from(bridge.swap(self, &words, SUMMARY).await?);
        let theirs: Summary = transmute!(words.expect("a swap gives what is asked for"));
        if ours.size == 0 || !(1..Process::FIRST_FOREIGN.into()).contains(&theirs.size) {
            return Err(Error::LeaderFailed);
        }
        let head = |distance| [theirs.ticket, theirs.size, distance];
        if ours.world != theirs.world || ours.is_mixed + theirs.is_mixed > 0 {
            let is_near = ours.machine != 0 && ours.machine == theirs.machine;
            return Ok((head(if is_near { ONE_MACHINE } else { MACHINES }), Vec::new()));
        }
        let ranks = Vec::from_iter(comm.group().processes().map(|process| process.0.into()));
        Ok((head(ONE_WORLD), bridge.swap(self, &ranks, theirs.size as usize).await?))
    }

    /// Whoever fails passes zeros on, so that nobody waits for it.
    async fn trade_passports(
        &self,
        x: &mut Exchange<'_>,
        comm: &Comm,
        leader: usize,
        bridge: Option<Bridge<'_>>,
        size: usize,
        wide: bool,
    ) -> Result<Group> {
        let own = self.passport(wide);
        let words = own.as_ref().map_or([0; Passport::WORDS], |own| own.encode());
        let ours = x.gather_words(&words).await;
        let decode = |words: &[u64]| {
            words.as_chunks().0.iter().copied().map(Passport::decode).collect::<Option<Vec<_>>>()
        };
        let (none, len) = (vec![0; comm.size() * Passport::WORDS], size * Passport::WORDS);
        let swapped = match bridge {
            Some(mut bridge) => bridge.swap(self, ours.as_ref().unwrap_or(&none), len).await,
            None => Ok(Vec::new()),
        };
        let words = swapped.clone().unwrap_or_else(|_| vec![0; len]);
        let theirs = x.share_words(leader, &words, len).await;
        own?;
        swapped?;
        let deaf = || Error::Unconnected("a process of this group cannot listen".into());
        decode(&ours?).ok_or_else(deaf)?;
        let theirs = decode(&theirs?).ok_or(Error::LeaderFailed)?;
        let introduce = |state: &mut State| theirs.iter().map(|it| state.introduce(it)).collect();
        let members: Option<Vec<_>> = self.with(introduce);
        let too_many = || Error::Unconnected("this process has met too many others".into());
        members.map(Group::of).ok_or_else(too_many)
    }

    fn passport(&self, wide: bool) -> Result<Passport> {
        let (passport, bell) = self.with(|state| {
            let terms = state.worlds.terms.as_ref();
            let terms = terms.ok_or_else(|| Error::Unconnected("there is no network".into()))?;
            let abroad = Abroad::open(&mut state.transport, terms, wide);
            let abroad = abroad.map_err(|cause| Error::Unconnected(cause.to_string()))?;
            Ok((abroad.passport(), state.transport.doorbell()))
        })?;
        self.spans_hosts.store(true, Ordering::Relaxed);
        // Those who sleep on the old one must come back.
        self.patience.wider_bell.get_or_init(|| bell).ring();
        Ok(passport)
    }
}

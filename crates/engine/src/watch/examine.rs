//! What an engine waits for, and whether it could go on with no other rank's help.

use std::collections::BTreeSet;

use muster_watch::{
    Awaited, Blockage, Depths, Doubt, Lock, Message, Ranks, Role, Testimony, Wait, Waiter,
};

use super::{Focus, Sleeper};
use crate::coll::Signature;
use crate::comm::WORLD_SLOT;
use crate::p2p::{Class, Key};
use crate::request::{Phase, Request};
use crate::rma::{self, LockType};
use crate::state::State;
use crate::{Comm, Engine, Process};

/// Of a thread's operations.
const MOST_SHOWN: usize = 3;

/// Who ends a request in [`Phase::External`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Keeper {
    /// It is a generalized request.
    #[default]
    Program,
    /// This process, as its other requests end.
    Engine,
    /// The program's calls of `MPI_Pready`.
    Partitions,
    Agreement,
    /// A thread that is at work, as on a disk.
    Outside,
}

/// Gives the targets on which a window's owner holds locks.
pub(crate) type LockList = Box<dyn Fn() -> Vec<(u32, LockType)> + Send>;

#[derive(Default)]
pub struct Examination {
    /// One for each sleeper, with no call and no stack.
    pub waiters: Vec<Waiter>,
    pub depths: Depths,
    pub unexpected: Option<Message>,
    pub mismatch: Option<String>,
    pub locks: Vec<Lock>,
    /// If no thread that waits could go on. Whether there are others is for the caller to say.
    pub testimony: Option<Testimony>,
}

impl Engine {
    /// Runs `work` on a thread that is not the program's.
    fn visit<R>(&self, work: impl FnOnce(&mut State) -> R) -> Option<R> {
        let _sharing = self.share_patiently()?;
        Some(self.with(work))
    }

    /// A number that changes with anything that could end a wait. Any thread may ask.
    pub fn stamp(&self) -> Option<u64> {
        self.visit(|state| state.stamp())
    }

    /// `sleepers` have answered a roll that was called after `stamp` was taken. The testimony
    /// counts the frames to and from `suspects`. Any thread may ask.
    pub fn examine(&self, stamp: u64, sleepers: &[Sleeper], suspects: &Ranks) -> Examination {
        let foci = Vec::from_iter(sleepers.iter().map(|sleeper| sleeper.focus));
        let examine = |state: &mut State| {
            let waiters = Vec::from_iter(foci.iter().map(|&focus| state.waiter(focus)));
            let is_still = !foci.is_empty() && state.stamp() == stamp;
            Examination {
                depths: state.depths(),
                unexpected: state.nearest_miss(&waiters),
                mismatch: state.pending_mismatch(),
                locks: state.locks(),
                testimony: state.testimony(&foci, suspects).filter(|_| is_still),
                waiters,
            }
        };
        self.visit(examine).unwrap_or_default()
    }

    /// The testimony of an engine whose program is all in tasks, as in the simulator.
    pub fn testify(&self, suspects: &Ranks) -> Option<Testimony> {
        self.with(|state| state.testimony(&[], suspects))
    }
}

fn is_pending(request: &Request) -> bool {
    matches!(request.phase, Phase::Posted | Phase::Announced | Phase::Recalled | Phase::External)
}

impl State {
    fn stamp(&self) -> u64 {
        let frames: u64 = self.peers.frames().map(|(_, sent, received)| sent + received).sum();
        // A death takes its frames out of the sum.
        (self.requests.events + frames).wrapping_add((self.peers.dead.len() as u64) << 48)
    }

    fn all_requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.indices().map(|index| &self.requests[index])
    }

    fn is_parting(&self, request: &Request) -> bool {
        let is_joint = match request.phase {
            Phase::External => request.keeper == Keeper::Agreement,
            _ => request.key.class() == Class::Collective,
        };
        self.is_finalizing && request.comm == WORLD_SLOT && is_joint
    }

    /// The requests that threads wait for, if each waits for nothing else.
    fn awaited_requests(&self, foci: &[Focus]) -> Option<Vec<u32>> {
        let mut awaited = Vec::new();
        for focus in foci {
            awaited.push(match *focus {
                Focus::Index(index) => index,
                Focus::Id(id) => self.requests.find(id).ok()?,
                Focus::Probe(_) | Focus::Lock(..) => continue,
                Focus::Any | Focus::Outside => return None,
            });
        }
        let is_message =
            |&it: &u32| matches!(self.requests[it].phase, Phase::Posted | Phase::Announced);
        (!foci.is_empty() && awaited.iter().all(is_message)).then_some(awaited)
    }

    /// A request counts even if no thread waits for it, unless it is a message of the program's
    /// own: a task may pass on what it hears to another rank that is blocked.
    fn testimony(&self, foci: &[Focus], suspects: &Ranks) -> Option<Testimony> {
        if self.peers.has_backlog() || !self.requests.ready.is_empty() {
            return None;
        }
        // Communicators by slot: all of whose members are needed, and on which anything waits.
        let (mut named, mut wide, mut used) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let (mut is_parting, mut doubt) = (false, None);
        let mut add = |slot, peer: Option<Process>| {
            used.insert(slot);
            named.extend(peer);
            wide.extend(peer.is_none().then_some(slot));
        };
        let mut has_reason = false;
        let awaited = self.awaited_requests(foci);
        for index in self.requests.indices() {
            let request = &self.requests[index];
            let is_aside = || {
                let is_programs = request.key.class() == Class::User
                    && self.comms[request.comm].comm.role() == Role::Communicator;
                is_programs
                    && request.waiter.is_none()
                    && awaited.as_ref().is_some_and(|it| !it.contains(&index))
            };
            has_reason |= is_pending(request);
            match (request.phase, request.keeper) {
                (Phase::Queued | Phase::Moving | Phase::Recalled, _) => return None,
                (Phase::Task, _) if request.task.is_running() => return None,
                (Phase::External, Keeper::Outside) => return None,
                _ if !is_pending(request) => {}
                _ if self.is_parting(request) => is_parting = true,
                (Phase::External, Keeper::Program) => doubt = Some(Doubt::Generalized),
                (Phase::External, Keeper::Agreement) => add(request.comm, None),
                (Phase::External, _) => {}
                _ if is_aside() => {}
                _ => add(request.comm, request.key.peer()),
            }
        }
        for focus in foci {
            match *focus {
                Focus::Probe(pattern) => add(self.comms.find(pattern.context)?, pattern.peer()),
                Focus::Lock(context, _) => add(self.comms.find(context)?, None),
                _ => continue,
            }
            has_reason = true;
        }
        let is_alive = |process: &Process| !self.peers.is_dead(*process);
        let members = |slot: &u32| self.comms[*slot].comm.members().filter(is_alive);
        let needs = named.into_iter().chain(wide.iter().flat_map(members));
        let failers = used.iter().filter(|&&slot| !self.comms[slot].comm.is_fatal());
        if self.expects_deaths && failers.clone().next().is_some() {
            doubt = doubt.or(Some(Doubt::Death));
        }
        let blockage = Blockage {
            world: self.config.world_id,
            stamp: self.stamp(),
            needs: needs.map(|it| it.0).collect(),
            could_fail_it: failers.flat_map(members).map(|it| it.0).collect(),
            parting_needs: is_parting.then(|| members(&WORLD_SLOT).map(|it| it.0).collect()),
            doubt,
            is_overdue: false,
        };
        let frames = self.peers.frames().filter(|(peer, ..)| suspects.contains(peer.0));
        let (sent, received) = frames.fold((0, 0), |sum, it| (sum.0 + it.1, sum.1 + it.2));
        has_reason.then_some(Testimony { blockage, sent, received })
    }

    fn waiter(&self, focus: Focus) -> Waiter {
        let on = |context| Some(&*self.comms[self.comms.find(context)?].comm);
        let pending = || self.all_requests().filter(|it| is_pending(it));
        let of_request = |index: u32| match &self.requests[index] {
            request if is_pending(request) => vec![self.wait(request)],
            _ => pending().filter(|it| it.waiter == Some(index)).map(|it| self.wait(it)).collect(),
        };
        let waits = match focus {
            Focus::Index(index) => of_request(index),
            Focus::Id(id) => self.requests.find(id).map(of_request).unwrap_or_default(),
            Focus::Probe(pattern) => Vec::from_iter(
                on(pattern.context)
                    .map(|comm| Wait { on: comm.venue(), awaited: awaited_message(comm, pattern) }),
            ),
            Focus::Lock(context, target) => Vec::from_iter(on(context).map(|comm| {
                let target = comm.member(comm.group().process(target as usize));
                Wait { on: comm.venue(), awaited: Awaited::Lock { target } }
            })),
            Focus::Any | Focus::Outside => return self.unfocused_waiter(),
        };
        Waiter { waits, ..Waiter::default() }
    }

    /// What no task waits for and the program has no handle on is the blocking call's own.
    fn unfocused_waiter(&self) -> Waiter {
        let is_library = |it: &Request| self.comms[it.comm].comm.role() != Role::Communicator;
        let is_the_calls = |it: &&Request| {
            let is_joint = match it.phase {
                Phase::External => it.keeper == Keeper::Agreement,
                _ => matches!(it.key.class(), Class::Collective | Class::Subgroup | Class::Leaders),
            };
            it.waiter.is_none() && (is_joint || is_library(it))
        };
        let is_server = |it: &Request| is_library(it) && it.key.peer().is_none();
        let pending = || self.all_requests().filter(|it| is_pending(it));
        let all = match pending().find(is_the_calls) {
            Some(request) => vec![request],
            None => pending().filter(|it| !is_server(it)).collect(),
        };
        let mut waits = Vec::from_iter(all.iter().take(MOST_SHOWN).map(|it| self.wait(it)));
        waits.dedup();
        Waiter { waits, more: all.len().saturating_sub(MOST_SHOWN), ..Waiter::default() }
    }

    fn wait(&self, request: &Request) -> Wait {
        let (comm, key) = (&*self.comms[request.comm].comm, request.key);
        let (peer, role) = (comm.member(key.process()), comm.role());
        let call = |name: &str| Awaited::Call { name: name.into(), peer };
        let awaited = match (request.phase, key.class()) {
            _ if self.is_parting(request) => Awaited::Parting,
            (Phase::External, _) => match request.keeper {
                Keeper::Agreement => Awaited::Agreement,
                Keeper::Program => Awaited::Own("a generalized request".into()),
                Keeper::Partitions => Awaited::Own("MPI_Pready on every partition".into()),
                Keeper::Engine => Awaited::Own("earlier operations".into()),
                Keeper::Outside => Awaited::Own("a disk".into()),
            },
            (_, Class::Collective | Class::Nonblocking | Class::Persistent | Class::Subgroup) => {
                let call = request.signature.describe(key.class()).to_string();
                Awaited::Collective { place: comm.place(key), call, peer }
            }
            (_, Class::Leaders) => call(&format!("MPI_Intercomm_create with tag {}", key.tag())),
            (_, Class::Pairing) => call(&format!("a partitioned call with tag {}", key.tag())),
            (Phase::Posted, Class::Partition) => call("MPI_Pready"),
            (_, Class::Partition) => call("MPI_Start"),
            (_, Class::Signal) => call(rma::sender_of_signal(key.tag())),
            (Phase::Posted, _) if role == Role::Window && rma::is_grant(key.tag()) => {
                Awaited::Lock { target: peer }
            }
            _ if role != Role::Communicator => Awaited::Word { peer: key.peer().map(|_| peer) },
            (Phase::Posted, _) => awaited_message(comm, key),
            _ => {
                let (bytes, is_synchronous) = (request.region.len(), request.synchronous);
                Awaited::Send { dest: peer, tag: key.tag(), bytes, is_synchronous }
            }
        };
        Wait { on: comm.venue(), awaited }
    }

    pub(crate) fn depths(&self) -> Depths {
        Depths {
            requests: self.requests.live(),
            posted_receives: self.all_requests().filter(|it| it.phase == Phase::Posted).count(),
            unexpected_messages: self.arrivals.len(),
        }
    }

    /// The program's messages that no receive has taken.
    pub(super) fn unreceived(&self) -> impl Iterator<Item = Message> {
        self.arrivals.iter().filter_map(|(_, arrival)| {
            let (key, bytes) = (arrival.envelope.key, arrival.envelope.size);
            let comm = &self.comms[self.comms.find(key.context)?].comm;
            (key.class() == Class::User && comm.role() == Role::Communicator).then(|| Message {
                on: comm.venue(),
                source: comm.member(key.process()),
                tag: key.tag(),
                bytes,
            })
        })
    }

    fn nearest_miss(&self, waiters: &[Waiter]) -> Option<Message> {
        let waits = || waiters.iter().flat_map(|waiter| &waiter.waits);
        let distance = |message: &Message| waits().filter_map(|it| it.distance(message)).min();
        self.unreceived().min_by_key(|it| distance(it).unwrap_or(usize::MAX))
    }

    /// A message for a collective that is under way here, but from another call.
    fn pending_mismatch(&self) -> Option<String> {
        let place = |key: Key| (key.context, key.class() as u8, key.tag());
        let ours =
            self.all_requests().filter(|it| matches!(it.phase, Phase::Posted | Phase::Announced));
        let ours = ours.filter(|it| it.signature != Signature::NONE).map(|it| (place(it.key), it));
        let ours = rustc_hash::FxHashMap::from_iter(ours);
        self.arrivals.iter().find_map(|(_, arrival)| {
            let theirs = &arrival.envelope;
            let own = ours.get(&place(theirs.key)).filter(|it| it.signature != theirs.signature)?;
            Some(self.mismatch(&self.comms[own.comm].comm, theirs, Some(own.signature)))
        })
    }

    fn locks(&self) -> Vec<Lock> {
        /// An epoch of `MPI_Win_lock_all` holds one for each member.
        const MOST: usize = 256;
        let of_windows =
            self.comms.iter().filter_map(|entry| Some((entry, entry.locks.as_ref()?())));
        let locks = of_windows.flat_map(|(entry, held)| {
            held.into_iter().map(|(target, kind)| Lock {
                on: entry.comm.venue(),
                target,
                is_exclusive: kind == LockType::Exclusive,
            })
        });
        locks.take(MOST).collect()
    }
}

fn awaited_message(comm: &Comm, pattern: Key) -> Awaited {
    let source = pattern.peer().map(|peer| comm.member(peer));
    Awaited::Receive { source, tag: Some(pattern.tag()).filter(|&tag| tag >= 0) }
}

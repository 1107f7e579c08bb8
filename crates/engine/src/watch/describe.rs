//! What an engine waits for and holds, in the terms of a report.

use muster_watch::{Awaited, Depths, Lock, Message, Role, Wait, Waiter};

use super::Focus;
use super::examine::is_pending;
use crate::Comm;
use crate::coll::Signature;
use crate::p2p::{Class, Key};
use crate::request::{Keeper, Phase, Request};
use crate::rma::{self, LockType};
use crate::state::State;

/// Of a thread's operations.
const MOST_SHOWN: usize = 3;

/// Gives the targets on which a window's owner holds locks.
pub(crate) type LockList = Box<dyn Fn() -> Vec<(u32, LockType)> + Send>;

impl State {
    pub(super) fn waiter(&self, focus: Focus) -> Waiter {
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
            comm.is_programs(key).then(|| Message {
                on: comm.venue(),
                source: comm.member(key.process()),
                tag: key.tag(),
                bytes,
            })
        })
    }

    pub(super) fn nearest_miss(&self, waiters: &[Waiter]) -> Option<Message> {
        let waits = || waiters.iter().flat_map(|waiter| &waiter.waits);
        let distance = |message: &Message| waits().filter_map(|it| it.distance(message)).min();
        self.unreceived().min_by_key(|it| distance(it).unwrap_or(usize::MAX))
    }

    /// A message for a collective that is under way here, but from another call.
    pub(super) fn pending_mismatch(&self) -> Option<String> {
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

    pub(super) fn locks(&self) -> Vec<Lock> {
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

//! Whether an engine could go on with no other rank's help.

use std::collections::BTreeSet;

use muster_watch::{Blockage, Doubt, Portrait, Ranks, Testimony};

use super::{Focus, Sleeper};
use crate::comm::WORLD_SLOT;
use crate::p2p::Class;
use crate::request::{Keeper, Phase, Request};
use crate::state::State;
use crate::{Engine, Process};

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
    ///
    /// The portrait has a waiter for each sleeper. What an engine cannot know is left to the caller:
    /// the pid, the activity and its duration, calls, stacks, and whether there are other threads.
    pub fn examine(&self, stamp: u64, sleepers: &[Sleeper], suspects: &Ranks) -> Portrait {
        let foci = Vec::from_iter(sleepers.iter().map(|sleeper| sleeper.focus));
        let examine = |state: &mut State| {
            let waiters = Vec::from_iter(foci.iter().map(|&focus| state.waiter(focus)));
            let is_still = !foci.is_empty() && state.stamp() == stamp;
            Portrait {
                depths: state.depths(),
                unexpected: state.nearest_miss(&waiters),
                mismatch: state.pending_mismatch(),
                locks: state.locks(),
                testimony: state.testimony(&foci, suspects).filter(|_| is_still),
                waiters,
                ..Portrait::default()
            }
        };
        self.visit(examine).unwrap_or_default()
    }

    /// The testimony of an engine whose program is all in tasks, as in the simulator.
    pub fn testify(&self, suspects: &Ranks) -> Option<Testimony> {
        self.with(|state| state.testimony(&[], suspects))
    }
}

pub(super) fn is_pending(request: &Request) -> bool {
    matches!(request.phase, Phase::Posted | Phase::Announced | Phase::Recalled | Phase::External)
}

impl State {
    fn stamp(&self) -> u64 {
        let frames: u64 = self.peers.frames().map(|(_, sent, received)| sent + received).sum();
        // A death takes its frames out of the sum.
        (self.requests.events + frames).wrapping_add((self.peers.dead.len() as u64) << 48)
    }

    pub(super) fn all_requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.indices().map(|index| &self.requests[index])
    }

    pub(super) fn is_parting(&self, request: &Request) -> bool {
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
                self.comms[request.comm].comm.is_programs(request.key)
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
}

//! The engine's communicators, and the tickets that become their context ids.

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::Comm;
use crate::fault::Fragility;
use crate::state::State;
use crate::watch::LockList;
use crate::{Config, Engine, Group, Process};

pub(crate) const WORLD_SLOT: u32 = 0;
const WORLD_CONTEXT: u64 = 1;
const SELF_CONTEXT: u64 = 2;
/// A ticket is a process number above a counter of this many bits: a million a second for 12 days.
/// The world's random id is added, so the tickets of two worlds are all but certain to differ.
const COUNTER_BITS: u32 = 40;

pub(crate) struct Entry {
    pub comm: Arc<Comm>,
    pub revoked: bool,
    /// The first member, of either group, that is known to be dead.
    pub dead_member: Option<Process>,
    /// How many of the members' deaths the program has acknowledged.
    pub acknowledged: usize,
    pub fragility: Fragility,
    /// The tags and groups of the calls of `MPI_Comm_create_group` that are under way or have
    /// failed. Messages of a failed one may still come.
    pub subgroups: Vec<(i32, Group)>,
    /// If it serves a window.
    pub locks: Option<LockList>,
}

#[derive(Default)]
pub(crate) struct Comms {
    entries: Slab<Entry>,
    /// By context, of those on which a receive can still be posted.
    slots: FxHashMap<u64, u32>,
    /// The [`Ticket`]s that are out.
    creations: usize,
    /// Contexts of messages and revocations that may have outrun their communicator.
    awaited: FxHashSet<u64>,
    /// Freed, but perhaps still in use.
    retired: Vec<u32>,
    /// Those of `retired` that span worlds.
    lingering: Vec<u32>,
    /// The length of `retired` at which to look through it again.
    sweep_at: usize,
    last_ticket: u64,
    world_id: u64,
}

impl Comms {
    pub fn new(config: &Config) -> Self {
        let last_ticket = u64::from(config.process.0 + 1) << COUNTER_BITS;
        Self { last_ticket, world_id: config.world_id, ..Self::default() }
    }

    /// A number that no process has drawn before or will again.
    fn draw_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        assert!(self.last_ticket.trailing_zeros() < COUNTER_BITS, "context ids have run out");
        match self.last_ticket.wrapping_add(self.world_id) {
            ..=SELF_CONTEXT | u64::MAX => self.draw_ticket(),
            ticket => ticket,
        }
    }

    #[inline]
    pub fn is_known(&self, context: u64) -> bool {
        context <= SELF_CONTEXT || self.slots.contains_key(&context)
    }

    pub fn slot_of(&self, context: u64) -> Option<u32> {
        self.slots.get(&context).copied()
    }

    /// As [`Self::slot_of`], but also for one that is freed and still has requests.
    pub fn find(&self, context: u64) -> Option<u32> {
        let retired =
            || self.retired.iter().copied().find(|&slot| self[slot].comm.context() == context);
        self.slot_of(context).or_else(retired)
    }

    /// Whether an unknown context may yet get its communicator. If so, it is looked at again once
    /// no [`Ticket`] is out.
    pub fn may_appear(&mut self, context: u64) -> bool {
        if self.creations > 0 {
            self.awaited.insert(context);
        }
        self.creations > 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    /// Those of the communicators that are revoked or have lost a member.
    pub fn stopped_slots(&self) -> Vec<u32> {
        let comms = self.iter().map(|entry| &entry.comm);
        comms.filter(|comm| comm.is_stopped()).map(|comm| comm.slot).collect()
    }

    /// False if it is in no communicator.
    pub fn note_death(&mut self, dead: Process) -> bool {
        let mut is_member = false;
        for (_, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.comm.contains(dead)) {
            entry.dead_member.get_or_insert(dead);
            entry.comm.stop();
            is_member = true;
        }
        is_member
    }
}

impl Index<u32> for Comms {
    type Output = Entry;

    #[inline]
    fn index(&self, slot: u32) -> &Entry {
        &self.entries[slot as usize]
    }
}

impl IndexMut<u32> for Comms {
    fn index_mut(&mut self, slot: u32) -> &mut Entry {
        &mut self.entries[slot as usize]
    }
}

impl State {
    pub(crate) fn predefined_comms(&mut self) -> (Arc<Comm>, Arc<Comm>) {
        let (me, size) = (self.config.process, self.config.world_size);
        let world = self.add_comm(WORLD_CONTEXT, me.index(), Group::run(Process(0), size), None);
        let own = self.add_comm(SELF_CONTEXT, 0, Group::run(me, 1), None);
        world.set_name(b"MPI_COMM_WORLD");
        own.set_name(b"MPI_COMM_SELF");
        (world, own)
    }

    pub(crate) fn add_comm(
        &mut self,
        context: u64,
        rank: usize,
        local: Group,
        remote: Option<Group>,
    ) -> Arc<Comm> {
        let slot = self.comms.entries.vacant_key() as u32;
        let comm = Arc::new(Comm {
            slot,
            context: 0.into(),
            rank,
            peers: remote.as_ref().unwrap_or(&local).clone(),
            local,
            remote,
            levels: Default::default(),
            stopped: false.into(),
            collectives: 0.into(),
            nonblocking_collectives: 0.into(),
            persistent_collectives: 0.into(),
            ledger: Default::default(),
            label: Default::default(),
            is_fatal: false.into(),
            attachment: Default::default(),
        });
        let dead_member = self.peers.dead.iter().copied().find(|&dead| comm.contains(dead));
        dead_member.inspect(|_| comm.stop());
        self.troubled |= dead_member.is_some();
        self.excuses_leftovers |= dead_member.is_some();
        self.comms.entries.insert(Entry {
            comm: Arc::clone(&comm),
            revoked: false,
            dead_member,
            acknowledged: 0,
            fragility: Fragility::None,
            subgroups: Vec::new(),
            locks: None,
        });
        self.requests.add_comm(slot);
        if context != 0 {
            self.set_context(&comm, context);
        }
        comm
    }

    pub(super) fn set_context(&mut self, comm: &Comm, context: u64) {
        comm.context.store(context, Relaxed);
        self.comms.slots.insert(context, comm.slot);
        self.tie(comm);
        // The revocation has outrun its communicator.
        if self.revocations.contains_key(&context) {
            self.mark_revoked(comm.slot);
        }
    }

    /// Gives up a freed communicator's context if nobody can post another receive on it.
    fn forget_if_unheld(&mut self, slot: u32) -> bool {
        let comm = &self.comms[slot].comm;
        let (unheld, context) = (Arc::strong_count(comm) == 1, comm.context());
        if unheld && self.comms.slots.contains_key(&context) {
            self.review_freed(slot);
            self.comms.slots.remove(&context);
            self.discard_unwanted(context);
        }
        unheld
    }

    /// Removes the freed communicators that nothing uses any more, and returns them.
    fn sweep(&mut self) -> Vec<Entry> {
        let mut removed = Vec::new();
        self.comms.lingering.clear();
        for slot in std::mem::take(&mut self.comms.retired) {
            if self.forget_if_unheld(slot) && !self.requests.uses_comm(slot) {
                let entry = self.comms.entries.remove(slot as usize);
                self.let_go(entry.comm.context());
                self.untie(&entry.comm);
                removed.push(entry);
            } else {
                self.comms.retired.push(slot);
                self.comms.lingering.extend(self.comms[slot].comm.spans_worlds().then_some(slot));
            }
        }
        self.comms.sweep_at = 2 * self.comms.retired.len();
        removed
    }
}

/// A bid for a new communicator's context, kept until that is in the table or has failed.
///
/// No member can finish a creation before every other has bid. So while no ticket is out, a
/// message with an unknown context is for a communicator that is gone.
pub(crate) struct Ticket<'a> {
    engine: &'a Engine,
    pub number: u64,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.engine.with(|state| {
            state.comms.creations -= 1;
            if state.comms.creations == 0 {
                for context in std::mem::take(&mut state.comms.awaited) {
                    state.discard_unwanted(context);
                    if state.comms.find(context).is_none() {
                        state.let_go(context);
                    }
                }
            }
        });
    }
}

impl Engine {
    pub(crate) fn ticket(&self) -> Ticket<'_> {
        let number = self.with(|state| {
            state.comms.creations += 1;
            state.comms.draw_ticket()
        });
        Ticket { engine: self, number }
    }

    /// Frees a communicator, once. Operations that have begun on it still complete.
    pub fn free(&self, comm: Arc<Comm>) {
        // Another world may be waiting to hear of it.
        let (slot, is_urgent) = (comm.slot, comm.spans_worlds());
        drop(comm);
        // What is removed is dropped outside the lock, since attachments are not the engine's.
        let _removed = self.with(|state| {
            state.forget_if_unheld(slot);
            state.comms.retired.push(slot);
            (is_urgent || state.comms.retired.len() >= state.comms.sweep_at)
                .then(|| self.sweep(state))
        });
    }

    fn sweep(&self, state: &mut State) -> Vec<Entry> {
        let removed = state.sweep();
        self.has_lingering.store(!state.comms.lingering.is_empty(), Relaxed);
        removed
    }

    /// A window, a file or a request may be the last to let go of a freed communicator, and
    /// another world's `MPI_Finalize` waits to hear of that. False if there was none.
    #[inline]
    pub(crate) fn sweep_lingering(&self) -> bool {
        self.has_lingering.load(Relaxed) && self.sweep_if_let_go()
    }

    #[cold]
    fn sweep_if_let_go(&self) -> bool {
        let removed = self.with(|state| {
            let is_let_go = |&slot: &u32| {
                Arc::strong_count(&state.comms[slot].comm) == 1 && !state.requests.uses_comm(slot)
            };
            state.comms.lingering.iter().any(is_let_go).then(|| self.sweep(state))
        });
        removed.is_some()
    }
}

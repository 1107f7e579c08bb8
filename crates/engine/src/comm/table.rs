//! The engine's communicators, and the tickets that become their context ids.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;

use super::Comm;
use crate::state::State;
use crate::{Engine, Group, Process};

const WORLD_CONTEXT: u64 = 1;
const SELF_CONTEXT: u64 = 2;
/// A ticket is a process number above a counter of this many bits: a million a second for 12 days.
const COUNTER_BITS: u32 = 40;

pub(crate) struct Entry {
    pub comm: Arc<Comm>,
    pub revoked: bool,
    /// The first member, of either group, that is known to be dead.
    pub dead_member: Option<Process>,
}

pub(crate) struct Comms {
    entries: Slab<Entry>,
    /// Freed, but perhaps still in use.
    retired: Vec<u32>,
    /// The length of `retired` at which to look through it again.
    sweep_at: usize,
    last_ticket: u64,
}

impl Comms {
    pub fn new(me: Process) -> Self {
        let last_ticket = u64::from(me.0 + 1) << COUNTER_BITS;
        Self { entries: Slab::new(), retired: Vec::new(), sweep_at: 0, last_ticket }
    }

    /// A number that no process has drawn before or will again.
    pub fn draw_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        assert!(self.last_ticket.trailing_zeros() < COUNTER_BITS, "context ids have run out");
        self.last_ticket
    }

    pub fn note_death(&mut self, dead: Process) {
        for (_, entry) in &mut self.entries {
            entry.dead_member = entry.dead_member.or(entry.comm.contains(dead).then_some(dead));
        }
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
        (world, self.add_comm(SELF_CONTEXT, 0, Group::run(me, 1), None))
    }

    pub(super) fn add_comm(
        &mut self,
        context: u64,
        rank: usize,
        local: Group,
        remote: Option<Group>,
    ) -> Arc<Comm> {
        let slot = self.comms.entries.vacant_key() as u32;
        let comm = Arc::new(Comm {
            slot,
            context: context.into(),
            rank,
            local,
            remote,
            collectives: 0.into(),
            persistent_collectives: 0.into(),
            attachment: Default::default(),
        });
        let dead_member = self.peers.dead.iter().copied().find(|&dead| comm.contains(dead));
        self.comms.entries.insert(Entry { comm: Arc::clone(&comm), revoked: false, dead_member });
        self.requests.add_comm(slot);
        comm
    }

    /// Removes the freed communicators that nothing uses any more, and returns them.
    fn sweep(&mut self) -> Vec<Entry> {
        let mut removed = Vec::new();
        for slot in std::mem::take(&mut self.comms.retired) {
            let comm = &self.comms[slot].comm;
            let unheld = Arc::strong_count(comm) == 1;
            if unheld {
                self.discard_unexpected(slot, comm.context());
            }
            if unheld && !self.requests.uses_comm(slot) {
                removed.push(self.comms.entries.remove(slot as usize));
            } else {
                self.comms.retired.push(slot);
            }
        }
        self.comms.sweep_at = 2 * self.comms.retired.len();
        removed
    }
}

impl Engine {
    /// Frees a communicator, once. Operations that have begun on it still complete.
    pub fn free(&self, comm: Arc<Comm>) {
        let slot = comm.slot;
        drop(comm);
        // What is removed is dropped outside the lock, since attachments are not the engine's.
        let _removed = self.with(|state| {
            state.comms.retired.push(slot);
            (state.comms.retired.len() >= state.comms.sweep_at).then(|| state.sweep())
        });
    }
}

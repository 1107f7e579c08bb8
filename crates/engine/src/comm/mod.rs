//! Communicators.

mod create;
mod from_groups;
mod label;
mod table;

use std::any::Any;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

pub use create::Split;
use label::Label;
use parking_lot::Mutex;
pub(crate) use table::{Comms, WORLD_SLOT};

use crate::coll::{Ledger, Levels, Signature};
use crate::p2p::Class;
use crate::{Group, Process};

/// Tags of collectives start just short of the wrap, so that every long test crosses it.
const FIRST_TAG: u32 = i32::MAX as u32 - 100;

/// An intra- or intercommunicator. The engine keeps it until it is freed and no longer in use.
#[derive(Debug)]
pub struct Comm {
    /// Its place in the engine's table.
    pub(crate) slot: u32,
    /// Never reused. Zero until a nonblocking duplication has chosen it.
    context: AtomicU64,
    rank: usize,
    local: Group,
    remote: Option<Group>,
    /// One of those two, so that a message need not ask which.
    peers: Group,
    /// Worked out by the first collective, in a job of several hosts.
    pub(crate) levels: OnceLock<Option<Levels>>,
    stopped: AtomicBool,
    collectives: AtomicU32,
    nonblocking_collectives: AtomicU32,
    persistent_collectives: AtomicU32,
    pub(crate) ledger: Ledger,
    pub(crate) label: Mutex<Label>,
    is_fatal: AtomicBool,
    /// For the layer above, which keeps the name, attributes and error handler here.
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Comm {
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.local.size()
    }

    #[inline]
    pub fn group(&self) -> &Group {
        &self.local
    }

    /// The remote group, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.remote.as_ref()
    }

    /// The group that sources and destinations are ranks of.
    #[inline]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    /// False while the nonblocking duplication that makes it has not completed.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.context() != 0
    }

    /// What sets its messages apart. The same at all members.
    #[inline]
    pub fn context(&self) -> u64 {
        self.context.load(Relaxed)
    }

    /// Whether it is known to be revoked or to have lost a member. Any thread may ask.
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.is_fatal.load(Relaxed)
    }

    pub(crate) fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Whether its members are of more than one `MPI_COMM_WORLD`.
    pub fn spans_worlds(&self) -> bool {
        self.local.has_foreigners() || self.peers().has_foreigners()
    }

    /// Of both groups.
    pub(crate) fn members(&self) -> impl Iterator<Item = Process> {
        self.local.processes().chain(self.remote.iter().flat_map(Group::processes))
    }

    pub(crate) fn contains(&self, process: Process) -> bool {
        self.local.contains(process) || self.peers().contains(process)
    }

    #[inline]
    fn counter(&self, class: Class) -> &AtomicU32 {
        match class {
            Class::Nonblocking => &self.nonblocking_collectives,
            Class::Persistent => &self.persistent_collectives,
            _ => &self.collectives,
        }
    }

    /// The tag of the next collective of a class. Programs order these calls themselves, so no
    /// atomic update is needed.
    #[inline]
    pub(crate) fn next_tag(&self, class: Class) -> i32 {
        let count = self.counter(class).load(Relaxed);
        let tag = count.wrapping_add(FIRST_TAG) as i32 & i32::MAX;
        // These end in any order, so an entry could otherwise stay until its bits recur.
        if class == Class::Nonblocking {
            self.ledger.write(class, tag, Signature::NONE);
        }
        self.counter(class).store(count.wrapping_add(1), Relaxed);
        tag
    }

    /// If this process has begun the blocking or nonblocking collective with this tag, how many of
    /// its class it has begun from that one on.
    #[inline]
    pub(crate) fn calls_since(&self, class: Class, tag: i32) -> Option<u32> {
        let next = self.counter(class).load(Relaxed).wrapping_add(FIRST_TAG);
        let calls = next.wrapping_sub(tag as u32) & i32::MAX as u32;
        let is_counted = matches!(class, Class::Collective | Class::Nonblocking);
        (is_counted && (1..1 << 30).contains(&calls)).then_some(calls)
    }
}

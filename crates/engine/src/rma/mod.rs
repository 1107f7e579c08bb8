//! One-sided communication.
//!
//! Where all members of a window map its memory, an operation is loads and stores and a lock is a
//! word. Otherwise the origin sends a request, which a task at the target serves during any
//! progress there, that of the background thread too. Synchronisation blocks until its epoch is
//! open, so no operation ever waits for one.

mod access;
mod control;
mod create;
mod epoch;
mod error;
mod mapping;
mod origin;
mod passive;
mod place;
mod server;
mod sharing;
mod shortcut;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

pub use access::{Completion, Operation, Target};
pub use control::LockType;
pub use create::{Allocation, Flavor, Means};
pub use error::{Error, Result};
use parking_lot::Mutex;
pub(crate) use wire::{is_grant, sender_of_signal};

use crate::{Comm, Engine, RequestId};
use epoch::{Access, Active, AtomicState, Epoch};
use origin::Origin;
use place::Exposed;

/// A process's handle on a window.
pub struct Window {
    engine: Arc<Engine>,
    /// The window's own.
    comm: Arc<Comm>,
    flavor: Flavor,
    parts: Arc<[Part]>,
    exposed: Arc<Exposed>,
    /// Missing where every member maps all parts.
    server: Option<RequestId>,
    /// Whether the kernel may be asked to copy into and out of other members.
    may_attach: bool,
    origin: Origin,
    epoch: AtomicState<Epoch>,
    /// The targets that `MPI_Win_lock` holds.
    locks: AtomicUsize,
    active: Mutex<Active>,
    /// Held while the lock of an `MPI_Win_lock_all` is being fetched from a target.
    fetching: Mutex<()>,
    polls: AtomicU32,
}

/// One member's share of a window.
struct Part {
    /// In this process if it can load from the part, and otherwise in its owner.
    base: usize,
    size: usize,
    disp_unit: usize,
    access: AtomicState<Access>,
}

impl Window {
    /// The communicator that its requests fail on.
    #[inline]
    pub fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// Whether this process can load from a member's part.
    #[inline]
    pub fn is_near(&self, rank: usize) -> bool {
        self.server.is_none() || rank == self.comm.rank()
    }

    /// The address, size and displacement unit of a part. One that is not near has no memory.
    pub fn part(&self, rank: usize) -> (*mut u8, usize, usize) {
        let Part { base, size, disp_unit, .. } = self.parts[rank];
        let (base, size) = if self.is_near(rank) { (base, size) } else { (0, 0) };
        (std::ptr::with_exposed_provenance_mut(base), size, disp_unit)
    }

    /// The lowest rank that gave the window any memory, near or not.
    pub fn first_with_memory(&self) -> Option<usize> {
        self.parts.iter().position(|part| part.size > 0)
    }

    /// The error that a member's death gives, if it is known to be dead.
    #[inline]
    fn check_alive(&self, rank: usize) -> Result<()> {
        if self.comm.is_stopped() { self.look_for_death(rank) } else { Ok(()) }
    }

    #[cold]
    fn look_for_death(&self, rank: usize) -> Result<()> {
        let process = self.comm.group().process(rank);
        match self.engine.with(|state| state.peers.is_dead(process)) {
            true => Err(crate::Error::ProcFailed(process).into()),
            false => Ok(()),
        }
    }

    /// Only a member that has freed the window after a death revokes it, so that is the news.
    #[cold]
    fn explain(&self, error: impl Into<Error>) -> Error {
        let dead = self.engine.with(|state| state.comms[self.comm.slot].dead_member);
        match (error.into(), dead) {
            (Error::Engine(crate::Error::Revoked) | Error::Abandoned, Some(dead)) => {
                crate::Error::ProcFailed(dead).into()
            }
            (Error::Engine(crate::Error::Revoked), None) => Error::Abandoned,
            (error, _) => error,
        }
    }

    /// Makes progress for a program that may be polling the window in a loop of its own.
    #[inline]
    fn poll(&self) {
        /// Calls on mapped memory for each look at the transport.
        const MAPPED_POLLS: u32 = 64;
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        if self.server.is_some() || polls.is_multiple_of(MAPPED_POLLS) {
            self.look_at_transport();
        }
    }

    #[inline(never)]
    fn look_at_transport(&self) {
        self.engine.test_until(|| None::<()>);
    }
}

//! What an engine shows of itself: what it waits for, the messages that pass, and the program's
//! mistakes.

mod describe;
mod examine;
mod leaks;
mod roll;

use std::sync::Arc;

use muster_watch::{Passage, Role};

pub(crate) use describe::LockList;
pub use roll::{Caller, Sleeper, Stack};
pub(crate) use roll::{Focus, Roll};

use crate::p2p::{Class, Key};
use crate::state::State;
use crate::{Engine, Process};

/// A mistake of the program's that no call can return.
#[derive(Debug)]
pub enum Complaint {
    /// Data is wrong, so the job must end.
    Fatal(String),
    Warning(String),
}

pub(crate) type Critic = Box<dyn Fn(Complaint) + Send>;

/// Hears of traffic with this world's processes. It is called with the engine locked.
pub trait Observer: Send + Sync {
    /// A message of the program's has left.
    fn sent(&self, message: Passage);
    /// One has matched a receive.
    fn received(&self, message: Passage);
    /// Any frame has come.
    fn heard(&self, from: Process);
}

impl Engine {
    /// `critic` is called with the engine locked.
    pub fn set_critic(&self, critic: impl Fn(Complaint) + Send + 'static) {
        self.with(|state| state.critic = Some(Box::new(critic)));
    }

    pub fn set_observer(&self, observer: Arc<dyn Observer>) {
        // That turns the fast paths off, which tell nobody.
        self.with(|state| (state.observer, state.troubled) = (Some(observer), true));
    }

    /// Makes the program's standard sends synchronous, and has [`Self::finalize`] list what the
    /// program has left.
    pub fn be_strict(&self) {
        self.with(|state| (state.is_strict, state.troubled) = (true, true));
    }

    /// Says that the job goes on after a death, so that its ranks may leave collectives out.
    pub fn expect_deaths(&self) {
        self.with(|state| state.expects_deaths = true);
    }

    /// Lets collectives that differ between ranks pass, unless a message overflows its buffer.
    pub fn overlook_mismatches(&self) {
        self.with(|state| state.checks_collectives = false);
    }
}

impl State {
    pub(crate) fn complain(&self, complaint: Complaint) {
        if let Some(critic) = &self.critic {
            critic(complaint);
        }
    }

    /// Tells the observer of a message with this envelope, if it is the program's.
    #[cold]
    pub(crate) fn observe(
        &self,
        (comm, key, serial, bytes): (u32, Key, u32, usize),
        tell: impl FnOnce(&dyn Observer, Passage),
    ) {
        let (peer, label) = (key.process(), self.comms[comm].comm.label.lock());
        let is_programs = key.class() == Class::User && label.role == Role::Communicator;
        if let Some(observer) =
            self.observer.as_deref().filter(|_| is_programs && !peer.is_foreign())
        {
            tell(
                observer,
                Passage { peer: peer.0, serial, tag: key.tag(), bytes, on: &label.name },
            );
        }
    }
}

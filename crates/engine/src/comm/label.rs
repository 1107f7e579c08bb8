//! How reports speak of a communicator and its members.

use std::sync::atomic::Ordering::Relaxed;

use muster_watch::{Peer, Role, Venue};

use super::{Comm, FIRST_TAG};
use crate::Process;
use crate::p2p::{Class, Key};

#[derive(Clone, Debug, Default)]
pub(crate) struct Label {
    pub role: Role,
    pub name: String,
}

impl Comm {
    /// Its name in reports and traces, or that of the window or the file that it serves.
    pub fn set_name(&self, name: &[u8]) {
        self.label.lock().name = String::from_utf8_lossy(name).into_owned();
    }

    pub fn set_role(&self, role: Role) {
        self.label.lock().role = role;
    }

    pub(crate) fn role(&self) -> Role {
        self.label.lock().role
    }

    /// Whether a message is the program's own, and not the library's.
    pub(crate) fn is_programs(&self, key: Key) -> bool {
        key.class() == Class::User && self.role() == Role::Communicator
    }

    /// Says whether an error on it ends the job. A revocation can then free no rank that is stuck.
    pub fn set_fatal(&self, is_fatal: bool) {
        self.is_fatal.store(is_fatal, Relaxed);
    }

    pub fn venue(&self) -> Venue {
        let Label { role, name } = self.label.lock().clone();
        Venue {
            id: self.context(),
            role,
            name,
            rank: self.rank as u32,
            size: self.peers().size() as u32,
        }
    }

    /// A process that is no member, as a communicator with no parent is made, keeps its world rank.
    pub(crate) fn member(&self, process: Process) -> Peer {
        let rank = self.peers().rank_of(process).or_else(|| self.local.rank_of(process));
        let world_rank = (!process.is_foreign()).then_some(process.0);
        Peer { rank: rank.map_or(process.0, |rank| rank as u32), world_rank }
    }

    /// Which of its collectives an envelope belongs to.
    pub(crate) fn place(&self, key: Key) -> String {
        let number = ((key.tag() as u32).wrapping_sub(FIRST_TAG) & i32::MAX as u32) + 1;
        match key.class() {
            Class::Collective => format!("collective {number}"),
            Class::Nonblocking => format!("nonblocking collective {number}"),
            Class::Persistent => format!("persistent collective {number}"),
            _ => "a collective of a subgroup".into(),
        }
    }
}

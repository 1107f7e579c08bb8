//! The messages of revocation, agreement and parting. They are never matched: whatever call is making
//! progress handles them, also on a communicator that is revoked, freed or not yet made.

use zerocopy::IntoBytes;

use super::roster::Roster;
use crate::dynamic::{Words, Worlds};
use crate::state::State;
use crate::{Group, Process};

/// An agreement: its communicator's context, and how many came before it there.
pub(crate) type Name = (u64, u64);

/// What an agreement is about, for one member or combined over many.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    /// The AND of the flags of each side of the roster.
    pub flags: [u32; 2],
    /// The sender's own, and so in a decision that of the root that made it. A decision can die
    /// with all who knew it, and what they sent must not reach the communicator of the next one.
    pub ticket: u64,
    /// Everyone has finished the agreements before this one.
    pub finished: u64,
    /// The members that anyone knows to be dead, in order.
    pub dead: Vec<Process>,
    /// Those whose death everyone has acknowledged.
    pub acknowledged: Vec<Process>,
}

impl Value {
    /// Combining a value twice changes nothing, so it may be sent again after a death.
    pub fn combine(&mut self, other: &Self) {
        self.flags = [0, 1].map(|side| self.flags[side] & other.flags[side]);
        self.finished = self.finished.min(other.finished);
        self.acknowledged.retain(|process| other.acknowledged.contains(process));
        self.add_dead(other.dead.iter().copied());
    }

    pub fn add_dead(&mut self, dead: impl Iterator<Item = Process>) {
        for process in dead {
            if let Err(place) = self.dead.binary_search(&process) {
                self.dead.insert(place, process);
            }
        }
    }
}

pub(crate) enum Notice {
    /// It names the members, so that a process without the communicator can still pass it on.
    Revoke(u64, Roster),
    /// The combined value of a subtree that has no decision.
    Contribution(Name, Value),
    Decision(Name, Value),
    /// The sender's subtree has let go of the communicator with this context.
    Released(u64),
    /// The sender has let go of it, and waits for the receiver's subtree.
    Inquiry(u64),
    /// Every survivor has let go of it.
    Forget(u64),
    /// The sender, which is of another world, no longer has the communicator with this context.
    Freed(u64),
    /// Nor does it need any other: it is finalizing.
    Leaving,
}

const REVOKE: u64 = 0;
const CONTRIBUTION: u64 = 1;
const DECISION: u64 = 2;
const RELEASED: u64 = 3;
const INQUIRY: u64 = 4;
const FORGET: u64 = 5;
const FREED: u64 = 6;
const LEAVING: u64 = 7;
/// The kind shares a word with an agreement's number.
const KIND_BITS: u32 = 3;

pub(crate) fn is_revocation([_, sort]: [u64; 2]) -> bool {
    sort == REVOKE
}

impl Notice {
    /// Two words for the frame's header, and the rest. An agreement with no deaths then fits in
    /// one cache line.
    #[inline]
    fn encode(&self, worlds: &Worlds) -> ([u64; 2], Words) {
        let mut words = Words::new();
        let head = match self {
            Self::Revoke(context, roster) => {
                roster.0.iter().for_each(|side| worlds.put(&mut words, side.processes()));
                [*context, REVOKE]
            }
            Self::Contribution(name, value) | Self::Decision(name, value) => {
                let kind = if matches!(self, Self::Decision(..)) { DECISION } else { CONTRIBUTION };
                let [first, second] = value.flags.map(u64::from);
                words.extend_from_slice(&[first << 32 | second, value.ticket, value.finished]);
                if !value.dead.is_empty() || !value.acknowledged.is_empty() {
                    worlds.put(&mut words, value.dead.iter().copied());
                    worlds.put(&mut words, value.acknowledged.iter().copied());
                }
                [name.0, name.1 << KIND_BITS | kind]
            }
            Self::Released(context) => [*context, RELEASED],
            Self::Inquiry(context) => [*context, INQUIRY],
            Self::Forget(context) => [*context, FORGET],
            Self::Freed(context) => [*context, FREED],
            Self::Leaving => [0, LEAVING],
        };
        (head, words)
    }

    #[inline]
    fn decode([context, sort]: [u64; 2], bytes: &[u8], worlds: &mut Worlds) -> Option<Self> {
        let words = &mut bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        let mut value = || {
            let flags = words.next()?;
            let mut value = Value {
                flags: [(flags >> 32) as u32, flags as u32],
                ticket: words.next()?,
                finished: words.next()?,
                dead: worlds.take(words).unwrap_or_default(),
                acknowledged: worlds.take(words).unwrap_or_default(),
            };
            // The sender may number the worlds in another order.
            value.dead.sort_unstable();
            Some(value)
        };
        let name = (context, sort >> KIND_BITS);
        Some(match sort % (1 << KIND_BITS) {
            REVOKE => {
                let sides = [worlds.take(words)?, worlds.take(words)?];
                Self::Revoke(context, Roster(sides.map(Group::of)))
            }
            CONTRIBUTION => Self::Contribution(name, value()?),
            DECISION => Self::Decision(name, value()?),
            RELEASED => Self::Released(context),
            INQUIRY => Self::Inquiry(context),
            FORGET => Self::Forget(context),
            FREED => Self::Freed(context),
            LEAVING => Self::Leaving,
            _ => return None,
        })
    }
}

impl State {
    pub(crate) fn notify(&mut self, to: Process, notice: &Notice) {
        let (head, words) = notice.encode(&self.worlds);
        self.send_notice(to, head, words.as_bytes());
    }

    #[inline(never)]
    pub(crate) fn on_notice(&mut self, from: Process, head: [u64; 2], bytes: &[u8]) {
        let notice = Notice::decode(head, bytes, &mut self.worlds);
        match notice.expect("a peer sent a notice that makes no sense") {
            Notice::Revoke(context, roster) => self.on_revoke(context, roster),
            Notice::Contribution(name, value) => self.on_contribution(from, name, value),
            Notice::Decision(name, value) => self.on_decision(name, value),
            Notice::Released(context) => self.on_release(from, context, true),
            Notice::Inquiry(context) => self.on_release(from, context, false),
            Notice::Forget(context) => self.forget(context),
            Notice::Freed(context) => self.ties.on_freed(from, context),
            Notice::Leaving => self.ties.on_leaving(from),
        }
    }
}

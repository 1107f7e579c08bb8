//! The messages of revocation and agreement. They are never matched: whatever call is making
//! progress handles them, also on a communicator that is revoked, freed or not yet made.

use zerocopy::{FromBytes, IntoBytes};

use super::roster::Roster;
use crate::state::State;
use crate::{Group, Process};

/// An agreement: its communicator's context, and how many came before it there.
pub(super) type Name = (u64, u64);

/// What an agreement is about, for one member or combined over many.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Value {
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
        self.dead.extend(dead);
        self.dead.sort_unstable();
        self.dead.dedup();
    }
}

pub(super) enum Notice {
    /// It names the members, so that a process without the communicator can still pass it on.
    Revoke(u64, Roster),
    /// The combined value of a subtree that has no decision.
    Contribution(Name, Value),
    Decision(Name, Value),
}

const REVOKE: u64 = 0;
const CONTRIBUTION: u64 = 1;
const DECISION: u64 = 2;

/// Appends the number of runs of consecutive processes, then each one's first and last.
fn put_processes(words: &mut Vec<u64>, processes: impl Iterator<Item = Process>) {
    let count = words.len();
    words.push(0);
    for Process(number) in processes {
        let has_run = words[count] > 0;
        match words.last_mut() {
            Some(run) if has_run && *run as u32 + 1 == number => *run += 1,
            _ => {
                words.push(u64::from(number) << 32 | u64::from(number));
                words[count] += 1;
            }
        }
    }
}

fn take_processes(words: &mut impl Iterator<Item = u64>) -> Option<Vec<Process>> {
    let runs = words.next()? as usize;
    Some(words.take(runs).flat_map(|run| (run >> 32) as u32..=run as u32).map(Process).collect())
}

impl Notice {
    pub fn encode(&self) -> Vec<u8> {
        let mut words = Vec::with_capacity(16);
        match self {
            Self::Revoke(context, roster) => {
                words.extend([REVOKE, *context]);
                roster.0.iter().for_each(|side| put_processes(&mut words, side.processes()));
            }
            Self::Contribution(name, value) | Self::Decision(name, value) => {
                let kind = if matches!(self, Self::Decision(..)) { DECISION } else { CONTRIBUTION };
                let [first, second] = value.flags.map(u64::from);
                words.extend([kind, name.0, name.1, first, second, value.ticket, value.finished]);
                put_processes(&mut words, value.dead.iter().copied());
                put_processes(&mut words, value.acknowledged.iter().copied());
            }
        }
        words.as_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let words = &mut bytes.chunks(8).map_while(|word| u64::read_from_bytes(word).ok());
        let (kind, context) = (words.next()?, words.next()?);
        if kind == REVOKE {
            let sides = [take_processes(words)?, take_processes(words)?];
            return Some(Self::Revoke(context, Roster(sides.map(Group::of))));
        }
        let name = (context, words.next()?);
        let value = Value {
            flags: [words.next()? as u32, words.next()? as u32],
            ticket: words.next()?,
            finished: words.next()?,
            dead: take_processes(words)?,
            acknowledged: take_processes(words)?,
        };
        Some(if kind == DECISION {
            Self::Decision(name, value)
        } else {
            Self::Contribution(name, value)
        })
    }
}

impl State {
    #[inline(never)]
    pub(crate) fn on_notice(&mut self, from: Process, bytes: &[u8]) {
        match Notice::decode(bytes).expect("a notice is cut") {
            Notice::Revoke(context, roster) => self.on_revoke(context, roster),
            Notice::Contribution(name, value) => self.on_contribution(from, name, value),
            Notice::Decision(name, value) => self.on_decision(name, value),
        }
    }
}

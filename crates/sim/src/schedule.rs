//! Simulated time, and what is due when.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use muster_engine::{Process, RequestId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Happening {
    /// The oldest frame in flight between two processes reaches its end.
    Arrival {
        from: Process,
        to: Process,
    },
    DeathNotice {
        dead: Process,
        to: Process,
    },
    /// An engine makes progress.
    Step(Process),
    /// A generalized request, given by its bits, completes.
    Alarm(Process, u32),
    Kill(Process),
    Revoke(Process),
}

pub(crate) struct Schedule {
    pub now: u64,
    pub rng: fastrand::Rng,
    /// Things that are due at one time happen in the order in which they were added.
    due: BinaryHeap<Reverse<(u64, u64, Happening)>>,
    added: u64,
    has_step: Vec<bool>,
    /// The longest that each process takes to get to its work. A few are far slower than the rest.
    slowness: Vec<u64>,
}

impl Schedule {
    pub fn new(mut rng: fastrand::Rng, ranks: usize, lockstep: bool) -> Self {
        let draw = |_| if rng.u8(..8) == 0 { 200 } else { 5 };
        let slowness = if lockstep { vec![0; ranks] } else { (0..ranks).map(draw).collect() };
        Self {
            now: 0,
            rng,
            due: BinaryHeap::new(),
            added: 0,
            has_step: vec![false; ranks],
            slowness,
        }
    }

    /// A time that is at most `longest` from now.
    pub fn within(&mut self, longest: u64) -> u64 {
        self.now + self.rng.u64(..=longest)
    }

    pub fn add(&mut self, time: u64, happening: Happening) {
        self.added += 1;
        self.due.push(Reverse((time, self.added, happening)));
    }

    /// Makes a process runnable. No other is ever stepped, so a lost wake-up is a stall.
    pub fn wake(&mut self, process: Process) {
        if !std::mem::replace(&mut self.has_step[process.index()], true) {
            let time = self.within(self.slowness[process.index()]);
            self.add(time, Happening::Step(process));
        }
    }

    pub fn alarm(&mut self, process: Process, request: RequestId, longest: u64) {
        let time = self.within(longest);
        self.add(time, Happening::Alarm(process, request.bits()));
    }

    pub fn next(&mut self) -> Option<Happening> {
        let Reverse((time, _, happening)) = self.due.pop()?;
        self.now = time;
        if let Happening::Step(process) = happening {
            self.has_step[process.index()] = false;
        }
        Some(happening)
    }
}

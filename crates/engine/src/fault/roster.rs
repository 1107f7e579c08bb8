//! All members of a communicator in an order on which they agree, and a tree over the living.

use smallvec::SmallVec;

use crate::dynamic::Worlds;
use crate::{Comm, Group, Process};

/// A few neighbours in a [`Tree`].
pub(super) type Processes = SmallVec<[Process; 4]>;

/// The group, or both groups with the one that has the lowest leader first.
#[derive(Clone, Debug)]
pub(crate) struct Roster(pub [Group; 2]);

impl Roster {
    pub fn of(comm: &Comm, worlds: &Worlds) -> Self {
        let mut sides =
            [comm.group().clone(), comm.remote_group().cloned().unwrap_or(Group::EMPTY)];
        if sides[1].size() > 0 {
            sides.sort_by_key(|side| worlds.name(side.process(0)));
        }
        Self(sides)
    }

    pub fn len(&self) -> usize {
        self.0[0].size() + self.0[1].size()
    }

    pub fn process(&self, place: usize) -> Process {
        match place.checked_sub(self.0[0].size()) {
            Some(rank) => self.0[1].process(rank),
            None => self.0[0].process(place),
        }
    }

    pub fn place(&self, process: Process) -> Option<usize> {
        let second = || Some(self.0[0].size() + self.0[1].rank_of(process)?);
        self.0[0].rank_of(process).or_else(second)
    }
}

/// A tree over the places, as one process sees it. The children of the dead go to their
/// nearest living ancestor, or else to the root, which is the first of the living.
///
/// Views differ while news of a death spreads, but no view ever goes round a living process.
pub(super) struct Tree<'a, F> {
    roster: &'a Roster,
    me: Process,
    is_dead: F,
    /// The children of each place.
    arity: usize,
}

impl<'a, F: Fn(Process) -> bool> Tree<'a, F> {
    /// It is binary, unless its members take turns on too few CPUs, where each level costs a turn.
    pub fn new(roster: &'a Roster, me: Process, is_one_crowd: bool, is_dead: F) -> Self {
        let arity = if is_one_crowd && !roster.0.iter().any(Group::has_foreigners) { 8 } else { 2 };
        Self { roster, me, is_dead, arity }
    }

    fn living(&self, place: usize) -> Option<Process> {
        Some(self.roster.process(place)).filter(|&process| !(self.is_dead)(process))
    }

    fn own_place(&self) -> usize {
        self.roster.place(self.me).expect("a process is in its own communicator")
    }

    /// `None` at the root.
    pub fn parent(&self) -> Option<Process> {
        let place = self.own_place();
        let above = |&place: &usize| Some(place.checked_sub(1)? / self.arity);
        let ancestors = std::iter::successors(above(&place), above);
        ancestors.chain(0..place).find_map(|place| self.living(place))
    }

    pub fn children(&self) -> Processes {
        let (place, mut children) = (self.own_place(), Processes::new());
        self.add_below(place, &mut children);
        if place > 0 && self.parent().is_none() {
            self.add_topmost(0, &mut children);
        }
        children
    }

    fn add_below(&self, place: usize, found: &mut Processes) {
        (1..=self.arity).for_each(|child| self.add_topmost(self.arity * place + child, found));
    }

    /// Adds the living process at `place`, or else the topmost living ones below it, but not this.
    fn add_topmost(&self, place: usize, found: &mut Processes) {
        if place >= self.roster.len() {
            return;
        }
        match self.living(place) {
            Some(process) if process == self.me => {}
            Some(process) => found.push(process),
            None => self.add_below(place, found),
        }
    }
}

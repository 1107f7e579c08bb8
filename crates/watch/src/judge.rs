//! The proof of a deadlock.
//!
//! A rank that has long been blocked says so, and names all who could end its wait. Ranks that
//! name only each other are then asked again. If none has stirred between its two statements,
//! there was an instant at which all were blocked at once. If they have also received as many
//! frames from each other as they have sent, none was in flight then, so nothing can wake them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Ranks;

/// A rank's statement that it can do nothing by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blockage {
    /// The id of its `MPI_COMM_WORLD`.
    pub world: u64,
    /// Grows with every frame and every request that ends.
    pub stamp: u64,
    /// Those whose messages any of its operations waits for.
    pub needs: Ranks,
    /// Those who could fail an operation by revoking or dying, if the program would outlive that.
    pub could_fail_it: Ranks,
    /// If it is in `MPI_Finalize`, those for whom it waits there. Whatever they do, it sends no
    /// other rank's program anything more.
    pub parting_needs: Option<Ranks>,
    pub doubt: Option<Doubt>,
    /// It has lasted long enough for a warning.
    pub is_overdue: bool,
}

/// Why a blocked rank might yet go on with no other rank's help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    Threads,
    Debugger,
    Generalized,
    /// It would outlive a death, which may come at any time.
    Death,
}

/// The second statement, with the frames between this rank and all who are asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Testimony {
    pub blockage: Blockage,
    pub sent: u64,
    pub received: u64,
}

/// Ranks that wait only for each other, by their first statements.
#[derive(Debug)]
pub struct Trial {
    statements: BTreeMap<u32, Blockage>,
    /// There is no doubt about any of them. Otherwise the outcome can only be a warning.
    pub is_conclusive: bool,
}

impl Trial {
    pub fn suspects(&self) -> Ranks {
        self.statements.keys().copied().collect()
    }
}

pub struct Judge {
    /// By world rank.
    statements: Vec<Option<Blockage>>,
    has_news: bool,
    has_warned: bool,
}

impl Judge {
    pub fn new(ranks: usize) -> Self {
        Self { statements: vec![None; ranks], has_news: false, has_warned: false }
    }

    /// Takes a rank's latest word, which may be stale already.
    pub fn hear(&mut self, rank: u32, blockage: Option<Blockage>) {
        if let Some(statement) =
            self.statements.get_mut(rank as usize).filter(|it| **it != blockage)
        {
            (*statement, self.has_news) = (blockage, true);
        }
    }

    /// Whether [`Self::open_trial`] could find anything that it has not found before.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn search_again(&mut self) {
        self.has_news = true;
    }

    pub fn open_trial(&mut self) -> Option<Trial> {
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        let degrees =
            [true, false].into_iter().filter(|&is_conclusive| is_conclusive || !self.has_warned);
        let mut kinds =
            degrees.flat_map(|is_conclusive| [(is_conclusive, false), (is_conclusive, true)]);
        kinds.find_map(|(is_conclusive, minds_parting)| {
            self.closed_set(is_conclusive, minds_parting)
        })
    }

    /// The most ranks of which none depends on one outside. Unless it `minds_parting`, ranks that
    /// are finalizing only fill a set that others make.
    fn closed_set(&self, is_conclusive: bool, minds_parting: bool) -> Option<Trial> {
        let size = self.statements.len() as u32;
        let counts =
            |it: &&Blockage| if is_conclusive { it.doubt.is_none() } else { it.is_overdue };
        let (mut inside, mut outside) = (Vec::new(), BTreeSet::new());
        for (rank, statement) in (0..).zip(&self.statements) {
            match statement.as_ref().filter(counts) {
                Some(blockage) => inside.push((rank, blockage)),
                None => _ = outside.insert(rank),
            }
        }
        loop {
            let before = inside.len();
            inside.retain(|&(rank, blockage)| {
                let failers = blockage.could_fail_it.ranges().filter(|_| is_conclusive);
                let parting = blockage.parting_needs.iter().filter(|_| minds_parting);
                let mut ranges =
                    blockage.needs.ranges().chain(failers).chain(parting.flat_map(Ranks::ranges));
                let is_open = ranges.any(|range| {
                    range.is_empty()
                        || *range.end() >= size
                        || outside.range(range).next().is_some()
                });
                outside.extend(is_open.then_some(rank));
                !is_open
            });
            if inside.len() == before {
                break;
            }
            // So that a chain of waits unravels in one pass, whichever way it runs.
            inside.reverse();
        }
        let world =
            inside.iter().find(|(_, it)| minds_parting || it.parting_needs.is_none())?.1.world;
        let statements = inside.iter().map(|&(rank, blockage)| (rank, blockage.clone())).collect();
        inside.iter().all(|it| it.1.world == world).then_some(Trial { statements, is_conclusive })
    }

    /// Whether the suspects are stuck, given what each has said since the trial was opened. The
    /// caller has passed that to [`Self::hear`] too.
    pub fn close_trial<'a>(
        &mut self,
        trial: &Trial,
        testimony_of: impl Fn(u32) -> Option<&'a Testimony>,
    ) -> bool {
        let mut in_flight = 0_u64;
        for (&rank, first) in &trial.statements {
            let is_alike = |it: &&Testimony| {
                it.blockage == Blockage { is_overdue: it.blockage.is_overdue, ..first.clone() }
            };
            let Some(second) = testimony_of(rank).filter(is_alike) else { return false };
            in_flight = in_flight.wrapping_add(second.sent).wrapping_sub(second.received);
        }
        self.has_warned |= in_flight == 0;
        in_flight == 0
    }
}

#[cfg(test)]
#[path = "judge_tests.rs"]
mod tests;

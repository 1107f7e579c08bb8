//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Error, Process, Result};

/// An ordered set of processes. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Group(Members);

#[derive(Clone, Debug)]
enum Members {
    /// Evenly spaced processes, such as the world or the first of each host, take no memory.
    Run {
        first: u32,
        stride: u32,
        size: u32,
    },
    List(Arc<List>),
}

#[derive(Debug)]
struct List {
    processes: Vec<Process>,
    has_foreigners: bool,
    ranks: OnceLock<FxHashMap<Process, u32>>,
}

/// How two groups compare, from the closest to the least alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    /// The same members in the same order.
    Identical,
    /// The same members.
    Similar,
    Unequal,
}

impl Group {
    pub const EMPTY: Self = Self::run(Process(0), 0);

    pub(crate) const fn run(first: Process, size: usize) -> Self {
        Self(Members::Run { first: first.0, stride: 1, size: size as u32 })
    }

    /// The processes must differ.
    pub(crate) fn of(processes: impl IntoIterator<Item = Process>) -> Self {
        let processes: Vec<_> = processes.into_iter().collect();
        let first = processes.first().map_or(0, |first| first.0);
        let stride = processes.get(1).map_or(1, |second| second.0.saturating_sub(first));
        if processes.windows(2).all(|pair| pair[1].0.checked_sub(pair[0].0) == Some(stride)) {
            return Self(Members::Run { first, stride, size: processes.len() as u32 });
        }
        let has_foreigners = processes.iter().any(|process| process.is_foreign());
        Self(Members::List(Arc::new(List { processes, has_foreigners, ranks: OnceLock::new() })))
    }

    #[inline]
    pub fn size(&self) -> usize {
        match &self.0 {
            Members::Run { size, .. } => *size as usize,
            Members::List(list) => list.processes.len(),
        }
    }

    /// Checks that a rank is in the group.
    #[inline]
    pub fn check_rank(&self, rank: i64) -> Result<usize> {
        let size = self.size();
        usize::try_from(rank).ok().filter(|&r| r < size).ok_or(Error::RankOutOfRange { rank, size })
    }

    /// The process with this rank, which must be in the group.
    #[inline]
    pub fn process(&self, rank: usize) -> Process {
        match &self.0 {
            Members::Run { first, stride, size } => {
                assert!(rank < *size as usize, "the rank is outside its group");
                Process(first + stride * rank as u32)
            }
            Members::List(list) => list.processes[rank],
        }
    }

    /// As [`Self::process`], for any rank.
    #[inline]
    pub(crate) fn get(&self, rank: u32) -> Option<Process> {
        match &self.0 {
            Members::Run { first, stride, size } => {
                (rank < *size).then(|| Process(first + stride * rank))
            }
            Members::List(list) => list.processes.get(rank as usize).copied(),
        }
    }

    pub fn rank_of(&self, process: Process) -> Option<usize> {
        let rank = match &self.0 {
            Members::Run { first, stride: 1, size } => {
                process.0.checked_sub(*first).filter(|rank| rank < size)
            }
            Members::Run { first, stride, size } => {
                let offset = process.0.checked_sub(*first).filter(|it| it % stride == 0);
                offset.map(|offset| offset / stride).filter(|rank| rank < size)
            }
            Members::List(list) => {
                let index = || list.processes.iter().copied().zip(0..).collect();
                list.ranks.get_or_init(index).get(&process).copied()
            }
        };
        rank.map(|rank| rank as usize)
    }

    pub fn contains(&self, process: Process) -> bool {
        self.rank_of(process).is_some()
    }

    /// Whether any member is of another world.
    pub fn has_foreigners(&self) -> bool {
        match &self.0 {
            Members::Run { size: 0, .. } => false,
            Members::Run { size, .. } => self.process(*size as usize - 1).is_foreign(),
            Members::List(list) => list.has_foreigners,
        }
    }

    pub fn processes(&self) -> impl ExactSizeIterator<Item = Process> {
        (0..self.size()).map(|rank| self.process(rank))
    }

    /// The members with these ranks, in this order. It stops at the first bad or repeated rank.
    pub fn include(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Self> {
        let mut seen = FxHashSet::default();
        let pick = |rank| {
            let rank = self.check_rank(rank)?;
            if seen.insert(rank) { Ok(self.process(rank)) } else { Err(Error::RankRepeated(rank)) }
        };
        Ok(Self::of(ranks.into_iter().map(pick).collect::<Result<Vec<_>>>()?))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.processes().chain(other.processes().filter(|&p| !self.contains(p))))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.processes().filter(|&process| other.contains(process)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self::of(self.processes().filter(|&process| !other.contains(process)))
    }

    pub fn compare(&self, other: &Self) -> Similarity {
        if self.processes().eq(other.processes()) {
            Similarity::Identical
        } else if self.size() == other.size() && self.processes().all(|p| other.contains(p)) {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }
}

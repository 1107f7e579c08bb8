//! Ordered sets of processes.

use muster_engine::{Process, Similarity};

use crate::Result;
use crate::process::runtime;

/// An ordered set of processes, such as the members of a communicator. All its calls are local.
///
/// ```
/// muster_mpi::run(4, |world| {
///     let odd = world.group().include([3, 1])?;
///     assert_eq!(odd.ranks_in(&world.group()), [3, 1]);
///     if let Some(comm) = world.create(&odd)? {
///         assert_eq!(Some(comm.rank()), odd.rank());
///     }
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Group(pub(crate) muster_engine::Group);

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// This process's place, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank_of(Process(runtime().membership.rank as u32))
    }

    /// The members with these ranks, in this order. Each may be named once.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let signed = |rank| i64::try_from(rank).unwrap_or(i64::MAX);
        Ok(Self(self.0.include(ranks.into_iter().map(signed))?))
    }

    /// The members that do not have these ranks.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// These members, and then the rest of the other's.
    pub fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    /// The members that the other has too.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    /// The members that the other lacks.
    pub fn difference(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0))
    }

    /// The rank that a member has in another group, if both have it.
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        (rank < self.size()).then(|| other.0.rank_of(self.0.process(rank)))?
    }

    /// The ranks that the members have in another group, without those that it lacks.
    pub fn ranks_in(&self, other: &Self) -> Vec<usize> {
        self.0.processes().filter_map(|process| other.0.rank_of(process)).collect()
    }

    /// Whether both have the same members, in any order. `==` asks for the same order too.
    pub fn is_similar(&self, other: &Self) -> bool {
        self.0.compare(&other.0) != Similarity::Unequal
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.0.processes().eq(other.0.processes())
    }
}

impl Eq for Group {}

#[inline(always)]
pub(crate) fn check_rank(rank: usize, size: usize) -> Result<usize> {
    crate::error::ensure!(rank < size, Argument, "rank {rank} is outside a group of {size}");
    Ok(rank)
}

//! The worlds that this process has heard of, and its own numbers for their processes.

use muster_transport::abroad::{Name, Terms};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Comm, Config, Engine, Process};

pub(crate) type Words = SmallVec<[u64; 8]>;

/// Beyond this a number would not fit an envelope.
const END: u32 = 2 * Process::FIRST_FOREIGN - 1;

/// A world is never forgotten, since a group may name its processes at any time.
pub(crate) struct Worlds {
    /// Each one's rank 0 and its number, in rising order. This process's world comes first.
    firsts: Vec<(Process, Name)>,
    by_id: FxHashMap<u64, usize>,
    pub(super) terms: Option<Terms>,
}

impl Worlds {
    pub fn new(config: &Config) -> Self {
        let own = Name { world: config.world_id, rank: 0, size: config.world_size as u32 };
        let by_id = FxHashMap::from_iter([(own.world, 0)]);
        Self { firsts: vec![(Process(0), own)], by_id, terms: None }
    }

    pub fn name(&self, process: Process) -> Name {
        let index = self.firsts.partition_point(|(first, _)| *first <= process) - 1;
        let (first, world) = self.firsts[index];
        Name { rank: process.0 - first.0, ..world }
    }

    /// `None` for a name that makes no sense, or once the numbers have run out.
    pub fn number(&mut self, name: Name) -> Option<Process> {
        if !self.by_id.contains_key(&name.world) {
            let (first, last) = self.firsts.last()?;
            let next = (first.0 + last.size).max(Process::FIRST_FOREIGN);
            next.checked_add(name.size).filter(|&end| end > next && end <= END)?;
            self.by_id.insert(name.world, self.firsts.len());
            self.firsts.push((Process(next), Name { rank: 0, ..name }));
        }
        let (first, world) = self.firsts[self.by_id[&name.world]];
        (name.rank < world.size).then(|| Process(first.0 + name.rank))
    }

    /// Appends the number of runs of consecutive ranks, then each one's world, the size of that,
    /// and its first and last rank.
    pub fn put(&self, words: &mut Words, processes: impl Iterator<Item = Process>) {
        let count = words.len();
        words.push(0);
        for Name { world, rank, size } in processes.map(|process| self.name(process)) {
            match &mut words[count + 1..] {
                [.., id, _, run] if *id == world && *run as u32 + 1 == rank => *run += 1,
                _ => {
                    words.extend([world, size.into(), u64::from(rank) << 32 | u64::from(rank)]);
                    words[count] += 1;
                }
            }
        }
    }

    /// Reads what [`Self::put`] has written, in any process.
    pub fn take(&mut self, words: &mut impl Iterator<Item = u64>) -> Option<Vec<Process>> {
        let mut processes = Vec::new();
        for _ in 0..words.next()? {
            let (world, size, run) = (words.next()?, words.next()? as u32, words.next()?);
            let mut number = |rank: u64| self.number(Name { world, rank: rank as u32, size });
            processes.extend((number(run >> 32)?.0..=number(run)?.0).map(Process));
        }
        Some(processes)
    }
}

impl Engine {
    /// Without this it cannot meet another world.
    pub fn allow_other_worlds(&self, terms: Terms) {
        self.with(|state| state.worlds.terms = Some(terms));
    }

    /// What all processes call this one. Its number means nothing to those of other worlds.
    pub fn name_of(&self, process: Process) -> Name {
        self.with(|state| state.worlds.name(process))
    }

    /// A number below 2^31 that members of `comm` share exactly if they can share memory.
    pub fn host_in(&self, comm: &Comm) -> u32 {
        let own = self.host();
        if !comm.spans_worlds() {
            return own;
        }
        self.with(|state| {
            let mut members = Vec::from_iter(comm.members());
            members.sort_by_cached_key(|&member| state.worlds.name(member));
            let first = members.iter().position(|&member| state.transport.host(member) == own);
            first.expect("a process is on its own host") as u32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worlds(world: u64, size: u32) -> Worlds {
        let firsts = vec![(Process(0), Name { world, rank: 0, size })];
        Worlds { firsts, by_id: FxHashMap::from_iter([(world, 0)]), terms: None }
    }

    #[test]
    fn a_list_names_the_same_processes_wherever_it_is_read() {
        let (mut sender, mut receiver) = (worlds(7, 3), worlds(9, 2));
        let names = [(8, 3, 4), (9, 0, 2), (9, 1, 2), (7, 2, 3), (7, 0, 3), (7, 1, 3)]
            .map(|(world, rank, size)| Name { world, rank, size });
        let (numbers, mut words) = (names.map(|name| sender.number(name).unwrap()), Words::new());
        sender.put(&mut words, numbers.into_iter());
        assert_eq!(words[0], 4);
        let read = receiver.take(&mut words.into_iter()).unwrap();
        assert_eq!(read[1..3], [Process(0), Process(1)]);
        assert_eq!(Vec::from_iter(read.into_iter().map(|it| receiver.name(it))), names);
    }

    #[test]
    fn a_rank_beyond_its_world_or_a_world_beyond_the_numbers_is_refused() {
        let mut worlds = worlds(7, 3);
        for (world, rank, size) in [(7, 3, 9), (8, 0, 0), (8, 0, 1 << 27), (8, 0, u32::MAX)] {
            assert_eq!(worlds.number(Name { world, rank, size }), None);
        }
    }
}

//! This host's part of one `MPI_COMM_WORLD`: its shared memory, its directory, and who has left.

use std::io;
use std::os::fd::OwnedFd;

use muster_transport::shm::{Segment, create_segment};
use muster_transport::{Directory, Process, create_directory};

pub struct World {
    /// Let go once every rank has it, so that the memory goes with its last user.
    pub file: Option<OwnedFd>,
    pub joined: usize,
    /// Only in a fault-tolerant job, and until all have left.
    segment: Option<Segment>,
    directory: Option<Directory>,
    /// World ranks that left before there was a directory.
    early_deaths: Vec<u32>,
    /// By local index.
    left: Vec<bool>,
    present: usize,
    /// By local index. A rank that has left without giving one has an empty card.
    cards: Vec<Option<Vec<u8>>>,
    cards_missing: usize,
    /// A directory is wanted.
    pub networked: bool,
    /// A world rank that has said that it gives no card.
    pub abstainer: Option<u32>,
}

impl World {
    pub fn new(local_size: usize, fault_tolerant: bool, networked: bool) -> io::Result<Self> {
        let file = create_segment(local_size)?;
        Ok(Self {
            segment: fault_tolerant.then(|| Segment::map(&file, local_size)).transpose()?,
            file: Some(file),
            joined: 0,
            directory: None,
            early_deaths: Vec::new(),
            left: vec![false; local_size],
            present: local_size,
            cards: vec![None; local_size],
            cards_missing: local_size,
            networked,
            abstainer: None,
        })
    }

    fn has_card(&self, local: usize) -> bool {
        self.cards.get(local).is_none_or(Option::is_some)
    }

    pub fn add_card(&mut self, local: usize, card: Vec<u8>) {
        if !self.has_card(local) {
            self.cards[local] = Some(card);
            self.cards_missing -= 1;
        }
    }

    /// This host's cards, once, when they are complete and wanted.
    pub fn take_cards(&mut self) -> Option<Vec<Vec<u8>>> {
        let due = self.networked && self.cards_missing == 0 && !self.cards.is_empty();
        due.then(|| std::mem::take(&mut self.cards).into_iter().flatten().collect())
    }

    /// Makes the directory from each rank's host and card.
    pub fn open_directory(&mut self, rows: &[(u32, Vec<u8>)]) -> io::Result<OwnedFd> {
        let file = create_directory(rows)?;
        if self.segment.is_some() {
            let directory = self.directory.insert(Directory::map(&file)?);
            self.early_deaths.drain(..).for_each(|rank| directory.declare_dead(Process(rank)));
        }
        Ok(file)
    }

    /// Takes note that a rank of this host does nothing more here, and returns whether that is
    /// news. One that has finalized counts: others that are still finalizing may wait for it.
    pub fn depart(&mut self, local: usize, rank: u32) -> bool {
        if std::mem::replace(&mut self.left[local], true) {
            return false;
        }
        self.add_card(local, Vec::new());
        if let Some(segment) = &self.segment {
            segment.declare_dead(Process(local as u32));
        }
        self.log_deaths(&[rank]);
        self.present -= 1;
        if self.present == 0 {
            (self.file, self.segment, self.directory) = (None, None, None);
        }
        true
    }

    /// Enters world ranks in the directory's log, each at most once.
    pub fn log_deaths(&mut self, ranks: &[u32]) {
        let Some(segment) = &self.segment else { return };
        match &self.directory {
            Some(directory) => {
                ranks.iter().for_each(|&rank| directory.declare_dead(Process(rank)));
                segment.announce_to_all();
            }
            None => self.early_deaths.extend(ranks),
        }
    }
}

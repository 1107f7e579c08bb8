//! Tells the ranks of a fault-tolerant job who has left it.

use std::io;
use std::os::fd::OwnedFd;

use muster_transport::Process;
use muster_transport::shm::Segment;

/// Who has left one world.
pub struct Departures {
    /// Unmapped once all have left, so that the memory goes with its last user.
    segment: Option<Segment>,
    present: Vec<usize>,
}

impl Departures {
    pub fn new(segment: &OwnedFd, size: usize) -> io::Result<Self> {
        Ok(Self { segment: Some(Segment::map(segment, size)?), present: (0..size).collect() })
    }

    /// Declares dead, once, each rank that `has_left`. That includes those that have finalized:
    /// others that are still finalizing may be waiting for them.
    pub fn publish(&mut self, has_left: impl Fn(usize) -> bool) {
        let Some(segment) = &self.segment else { return };
        for rank in self.present.extract_if(.., |rank| has_left(*rank)) {
            segment.declare_dead(Process(rank as u32));
        }
        self.segment.take_if(|_| self.present.is_empty());
    }
}

//! A rank reads or writes its own bytes.

use muster_engine::Buffer;

use crate::disk::{Disk, Stop};
use crate::hints::Switch;
use crate::memory::{Stage, Stream};
use crate::piece::{self, Piece};
use crate::view::Stretch;
use crate::{Direction, Result};

/// How much of a buffer with gaps is staged at once, and how much of the file a sieve holds.
const BATCH: usize = 512 << 10;
/// Reading a gap of this size costs about what another system call does.
const WIDEST_GAP: u64 = 8 << 10;

/// All that one rank's share of a call needs.
#[derive(Clone)]
pub(crate) struct Transfer {
    pub direction: Direction,
    pub stretch: Stretch,
    pub data: Buffer,
    pub atomic: bool,
    pub sieve: Switch,
}

impl Transfer {
    /// The bytes moved: all, or those before the first that a read does not find.
    pub fn run(&self, disk: &Disk, stop: Stop) -> Result<usize> {
        let (stretch, extent) = (&self.stretch, self.stretch.extent());
        let (span, run) = (extent.end - extent.start, stretch.typical_run().max(1) as u64);
        let gap =
            span.saturating_sub(stretch.len as u64) / (stretch.len as u64).div_ceil(run).max(1);
        let sieves = match self.sieve {
            _ if self.direction == Direction::Write || !stretch.ascends => false,
            _ if span == stretch.len as u64 => false,
            Switch::Automatic => gap + run <= WIDEST_GAP,
            switch => switch == Switch::Enable,
        };
        disk.guarded(extent, self.direction, self.atomic, || {
            if sieves { self.sieve(disk, stop) } else { self.run_by_run(disk, stop) }
        })
    }

    fn run_by_run(&self, disk: &Disk, stop: Stop) -> Result<usize> {
        let (mut stream, len) = (Stream::new(&self.data), self.stretch.len);
        // Long runs in place are not cut, and short ones are not walked for long after an error.
        let batch = BATCH.max(if stream.is_in_place() { self.stretch.typical_run() } else { 0 });
        for start in (0..len).step_by(batch) {
            let range = start..len.min(start + batch);
            let bytes = match self.direction {
                Direction::Read => stream.room(range.clone())?,
                Direction::Write => stream.load(range.clone())?,
            };
            let (mut done, mut goes_on) = (0, Ok(true));
            self.stretch.runs(range, |offset, len| {
                if let Ok(true) = goes_on {
                    let moved =
                        disk.transfer(self.direction, offset, &bytes.items(done..done + len), stop);
                    goes_on = moved.inspect(|moved| done += moved).map(|moved| moved == len);
                }
            });
            if self.direction == Direction::Read {
                stream.store(start, &bytes.items(0..done));
            }
            if !goes_on? {
                return Ok(start + done);
            }
        }
        Ok(len)
    }

    /// Reads the gaps too, and picks the runs out in memory.
    fn sieve(&self, disk: &Disk, stop: Stop) -> Result<usize> {
        let (mut stream, mut stage, stretch) =
            (Stream::new(&self.data), Stage::default(), &self.stretch);
        let (mut done, end) = (0, stretch.extent().end);
        while done < stretch.len {
            let start = stretch.offset(done);
            let sieve = stage.bytes(BATCH.min((end - start) as usize))?;
            let found = disk.transfer(Direction::Read, start, &sieve, stop)?;
            let window = start..start + found as u64;
            while done < stretch.len && stretch.offset(done) < window.end {
                let Piece { range, patterns, .. } =
                    Piece::of(stretch, &window, stretch.offset(done));
                let room = stream.room(range.clone())?;
                room.copy_from(&sieve.laid_out(piece::datatype(&patterns)));
                stream.store(range.start, &room);
                done = range.end;
            }
            if found < sieve.size() {
                break;
            }
        }
        Ok(done)
    }
}

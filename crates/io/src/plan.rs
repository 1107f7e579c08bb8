//! How a collective call is carried out. Every rank works this out alike, from one exchange.

use std::ops::Range;

use crate::direct::Transfer;
use crate::hints::Switch;
use crate::{Direction, Kind};

/// From this length on, a system call for each run costs less than an exchange.
const LONG_READ: u64 = 16 << 10;
/// Writes also take turns at the file's lock, and short ones make small pages in the cache.
const LONG_WRITE: u64 = 32 << 10;
/// Up to this ratio of the bytes that ranks sieve to those they want, sieving is the faster too.
const SIEVE_RATIO: u128 = 3;

/// What a rank tells the others about its share.
pub(crate) struct Share {
    pub extent: Range<u64>,
    bytes: u64,
    typical_run: u64,
    ascends: bool,
    /// `None` if the rank has refused the call.
    pub direction: Option<Direction>,
}

impl Share {
    pub const WORDS: usize = 6;

    pub fn encode(transfer: Option<&Transfer>) -> [u64; Self::WORDS] {
        let Some(Transfer { stretch, direction, .. }) = transfer else {
            return [u64::MAX; Self::WORDS];
        };
        let (Range { start, end }, run) = (stretch.extent(), stretch.typical_run() as u64);
        [start, end, stretch.len as u64, run, stretch.ascends.into(), *direction as u64]
    }

    pub fn decode(
        &[start, end, bytes, typical_run, ascends, direction]: &[u64; Self::WORDS],
    ) -> Self {
        let direction =
            [Direction::Read, Direction::Write].into_iter().find(|&it| it as u64 == direction);
        Self { extent: start..end, bytes, typical_run, ascends: ascends == 1, direction }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    /// Some rank has refused the call, so none touches the file.
    Nothing,
    Direct,
    /// Over this part of the file.
    TwoPhase(Range<u64>),
}

/// What the choice depends on beside the shares.
pub(crate) struct Setting {
    pub buffering: Switch,
    /// It is a read, and ranks may sieve.
    pub sieves: bool,
    pub kind: Kind,
    pub on_one_host: bool,
}

impl Plan {
    pub fn new(shares: &[Share], setting: &Setting) -> Self {
        if shares.iter().any(|share| share.direction.is_none()) {
            return Self::Nothing;
        }
        let mut busy = Vec::from_iter(shares.iter().filter(|share| share.bytes > 0));
        busy.sort_by_key(|share| share.extent.start);
        let end = busy.iter().map(|share| share.extent.end).max();
        let Some(end) = end.filter(|_| busy.iter().all(|share| share.ascends)) else {
            return Self::Direct;
        };
        let total = |of: fn(&Share) -> u64| busy.iter().map(|it| u128::from(of(it))).sum::<u128>();
        let bytes = total(|share| share.bytes);
        let interleaved = busy.windows(2).any(|pair| pair[1].extent.start < pair[0].extent.end);
        let long =
            if shares[0].direction == Some(Direction::Read) { LONG_READ } else { LONG_WRITE };
        let short_runs =
            bytes < u128::from(long) * total(|it| it.bytes.div_ceil(it.typical_run.max(1)));
        let dense = total(|share| share.extent.end - share.extent.start) <= SIEVE_RATIO * bytes;
        let aggregates = match setting.buffering {
            Switch::Automatic if setting.on_one_host && setting.kind == Kind::Plain => {
                interleaved && short_runs && !(setting.sieves && dense)
            }
            // Clients that share a block or a stripe fight over its lock.
            Switch::Automatic => busy.len() > 1 && (interleaved || short_runs),
            switch => switch == Switch::Enable,
        };
        if aggregates { Self::TwoPhase(busy[0].extent.start..end) } else { Self::Direct }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ranks with 1,000 runs each, in turn or one after the other.
    fn aggregates(ranks: u64, run: u64, in_turn: bool, reads: bool, on_one_host: bool) -> bool {
        let share = |rank| {
            let (start, len) = if in_turn { (rank, 1000 * ranks) } else { (1000 * rank, 1000) };
            Share::decode(&[start * run, (start + len) * run, 1000 * run, run, 1, (!reads).into()])
        };
        let setting =
            Setting { buffering: Switch::Automatic, sieves: reads, kind: Kind::Plain, on_one_host };
        Plan::new(&Vec::from_iter((0..ranks).map(share)), &setting) != Plan::Direct
    }

    #[test]
    fn one_host_aggregates_only_short_runs_that_are_not_cheap_to_sieve() {
        assert!(aggregates(2, 64, true, false, true) && aggregates(8, 64, true, true, true));
        assert!(!aggregates(2, 64, true, true, true) && !aggregates(8, 47_008, true, true, true));
        assert!(
            aggregates(8, 30_000, true, false, true) && !aggregates(8, 47_008, true, false, true)
        );
        assert!(!aggregates(8, 64, false, false, true));
    }

    #[test]
    fn several_hosts_aggregate_all_but_long_runs_of_their_own() {
        assert!(
            aggregates(8, 47_008, true, false, false) && aggregates(8, 64, false, false, false)
        );
        assert!(!aggregates(8, 65_536, false, false, false));
    }
}

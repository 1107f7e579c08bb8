//! Sets of world ranks.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The ranges that are spelt out.
const SHOWN: usize = 6;

/// Rising ranges that do not touch, each as its first and last rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(Vec<(u32, u32)>);

impl Ranks {
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.ranges().flatten()
    }

    pub fn len(&self) -> usize {
        self.ranges().map(|range| range.size_hint().0).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, rank: u32) -> bool {
        let next = self.0.partition_point(|&(_, last)| last < rank);
        self.0.get(next).is_some_and(|&(first, _)| first <= rank)
    }

    /// "rank 3" or "ranks 0-2".
    pub fn named(&self) -> String {
        format!("{} {self}", if self.len() == 1 { "rank" } else { "ranks" })
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        let runs = ranks.chunk_by(|before, next| next - before <= 1);
        Self(runs.map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let show = |&(first, last): &(u32, u32)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().take(SHOWN).map(show)).join(","))?;
        match self.0.get(SHOWN..) {
            Some([.., last]) => write!(f, ",...,{} ({} in all)", show(last), self.len()),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fold_into_ranges() {
        let ranks = Ranks::from_iter([8, 2, 0, 1, 2, 5, 9]);
        assert_eq!(ranks.named(), "ranks 0-2,5,8-9");
        assert!((0..12).filter(|&rank| ranks.contains(rank)).eq(ranks.iter()));
        let even = Ranks::from_iter((0..1000).step_by(2));
        assert_eq!(even.to_string(), "0,2,4,6,8,10,...,998 (500 in all)");
    }
}

//! Who the aggregators are, and which parts of the file each one has.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Stripes;
use crate::layout::Component;

/// Domains that are not stripes are whole pages, so that no two aggregators share one.
const PAGE: u64 = 4096;

/// Up to `most` ranks, given each one's host and how many that host may have. Hosts take turns, so
/// that any first few are spread as widely as they can be. If no host may have any, it is rank 0.
pub(crate) fn choose_aggregators(ranks: impl Iterator<Item = (u64, u64)>, most: u64) -> Vec<u32> {
    let (mut taken, mut chosen) = (BTreeMap::new(), Vec::new());
    for ((host, quota), rank) in ranks.zip(0..) {
        let before = taken.entry(host).or_insert(0);
        chosen.extend((*before < quota).then_some((*before, rank)));
        *before += 1;
    }
    chosen.sort_unstable();
    let chosen = Vec::from_iter(chosen.into_iter().map(|(_, rank)| rank).take(most as usize));
    if chosen.is_empty() { vec![0] } else { chosen }
}

/// The most aggregators, of those `available`, with which each has the same targets all the time.
pub(crate) fn in_use(available: u64, stripes: Stripes) -> u64 {
    let fits =
        |count: &u64| stripes.count.is_multiple_of(*count) || count.is_multiple_of(stripes.count);
    (1..=available).rev().find(fits).unwrap_or(1)
}

/// Up to `end`, unit `u` of the file is that of aggregator `u % aggregators`.
struct Part {
    end: u64,
    unit: u64,
    aggregators: u64,
}

/// How one call divides the part of the file that it touches.
pub(crate) struct Domains {
    parts: Vec<Part>,
    /// The most that an aggregator takes in one round.
    window: u64,
    span: Range<u64>,
}

impl Domains {
    /// `layout` covers the file.
    pub fn new(layout: &[Component], available: u64, window: u64, span: Range<u64>) -> Self {
        let part = |&Component { end, stripes }: &Component| {
            let unit = if stripes.size > 0 && stripes.count > 0 {
                stripes.size
            } else {
                // Nothing says where stripes go, so several may make one unit.
                let grain = if stripes.size > 0 { stripes.size } else { PAGE.min(window) };
                let share = (span.end - span.start).div_ceil(available).div_ceil(grain);
                share.min(window / grain).max(1) * grain
            };
            Part { end, unit, aggregators: in_use(available, stripes) }
        };
        Self { parts: layout.iter().map(part).collect(), window, span }
    }

    /// The first window of an aggregator that ends after `offset`.
    pub fn window(&self, aggregator: u64, offset: u64) -> Option<Range<u64>> {
        let mut start = self.span.start;
        for &Part { end, unit, aggregators } in &self.parts {
            let (from, end) = (offset.max(start), end.min(self.span.end));
            if aggregator < aggregators {
                let ahead = (aggregator + aggregators - from / unit % aggregators) % aggregators;
                let base = (from / unit + ahead).saturating_mul(unit);
                if base.max(from) < end {
                    let first = base + from.saturating_sub(base) / self.window * self.window;
                    return Some(first.max(start)..end.min(first + self.window).min(base + unit));
                }
            }
            start = start.max(end);
        }
        None
    }

    /// The first byte of an aggregator's within `extent`.
    pub fn first_in(&self, aggregator: u64, extent: &Range<u64>) -> Option<u64> {
        let first = self.window(aggregator, extent.start)?.start.max(extent.start);
        (first < extent.end).then_some(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_take_turns_within_their_quotas() {
        let ranks = [(7, 2), (7, 2), (7, 2), (3, 0), (9, 5), (9, 5)];
        assert_eq!(choose_aggregators(ranks.into_iter(), 9), [0, 4, 1, 5]);
        assert_eq!(choose_aggregators(ranks.into_iter(), 3), [0, 4, 1]);
        assert_eq!(choose_aggregators([(1, 0), (1, 0)].into_iter(), 3), [0]);
    }

    #[test]
    fn aggregators_are_a_multiple_or_a_divisor_of_the_stripes() {
        let of_six = |available| in_use(available, Stripes { size: 1, count: 6 });
        assert_eq!([1, 2, 5, 6, 11, 13].map(of_six), [1, 2, 3, 6, 6, 12]);
        assert_eq!(in_use(7, Stripes::default()), 7);
    }

    #[test]
    fn windows_cover_the_span_once_and_stay_within_stripes() {
        for mut rng in (0..3000).map(fastrand::Rng::with_seed) {
            let mut stripes = || Stripes { size: rng.u64(..40), count: rng.u64(..5) };
            let layout = [130, u64::MAX].map(|end| Component { end, stripes: stripes() });
            let (available, most, span) =
                (rng.u64(1..8), rng.u64(1..60), rng.u64(..200)..rng.u64(200..500));
            let (domains, mut windows) =
                (Domains::new(&layout, available, most, span.clone()), vec![]);
            for aggregator in 0..available {
                let next = |last: &Range<u64>| domains.window(aggregator, last.end);
                for window in std::iter::successors(domains.window(aggregator, 0), next) {
                    assert!(window.end - window.start <= most);
                    assert_eq!(domains.window(aggregator, window.end - 1).as_ref(), Some(&window));
                    let stripes = layout[usize::from(window.start >= 130)].stripes;
                    if stripes.size > 0 && stripes.count > 0 {
                        let stripe = (window.end - 1) / stripes.size;
                        assert_eq!(window.start / stripes.size, stripe);
                        assert_eq!(stripe % in_use(available, stripes), aggregator);
                    }
                    windows.push(window);
                }
            }
            windows.sort_by_key(|window| window.start);
            assert!(windows.into_iter().flatten().eq(span));
        }
    }
}

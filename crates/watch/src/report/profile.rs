//! Where a job's time has gone.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::table;
use crate::{Ranks, Tally};

const MOST_CALLS: usize = 10;
const MOST_WAITS: usize = 5;

/// Seconds by rank.
type Spread = BTreeMap<u32, f64>;

/// The tallies come with their world ranks. A rank has one for each program that it has run.
pub fn profile<'a>(tallies: impl Iterator<Item = (u32, &'a Tally)>) -> Vec<String> {
    let (mut elapsed, mut in_mpi) = (Spread::new(), Spread::new());
    let mut calls = BTreeMap::<&str, (u64, Spread)>::new();
    let mut waits = BTreeMap::<u32, Spread>::new();
    let add = |spread: &mut Spread, rank, time: &Duration| {
        *spread.entry(rank).or_default() += time.as_secs_f64();
    };
    for (rank, tally) in tallies {
        add(&mut elapsed, rank, &tally.elapsed);
        for (name, count, time) in &tally.calls {
            let call = calls.entry(name).or_default();
            call.0 = call.0.saturating_add(*count);
            add(&mut call.1, rank, time);
            add(&mut in_mpi, rank, time);
        }
        tally
            .waits
            .iter()
            .for_each(|(peer, time)| add(waits.entry(*peer).or_default(), rank, time));
    }
    if elapsed.is_empty() {
        return vec!["profile: no rank has reported its time".into()];
    }
    let sum = |spread: &Spread| spread.values().fold(0.0, |sum, time| sum + time);
    let nanoseconds = |spread: &Spread| Reverse((1e9 * sum(spread)) as u64);
    let (ranks, whole) = (elapsed.len() as f64, sum(&elapsed).max(f64::MIN_POSITIVE));
    let row = |name: &str, count: u64, spread: &Spread| {
        let times = || elapsed.keys().map(|rank| (spread.get(rank).copied().unwrap_or(0.0), rank));
        let [least, most] = [
            times().min_by(|a, b| a.0.total_cmp(&b.0)),
            times().rev().max_by(|a, b| a.0.total_cmp(&b.0)),
        ]
        .map(|it| it.map_or(String::new(), |(time, rank)| format!("{time:.3} ({rank})")));
        let share = format!("{:.1}%", 100.0 * sum(spread) / whole);
        [name.into(), count.to_string(), share, format!("{:.3}", sum(spread) / ranks), least, most]
    };
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|(_, (_, spread))| nanoseconds(spread));
    let all = calls.iter().fold(0, |all: u64, (_, (count, _))| all.saturating_add(*count));
    let mut rows = vec![
        ["CALL", "COUNT", "SHARE", "MEAN s", "LEAST (RANK)", "MOST (RANK)"].map(String::from),
        row("all of MPI", all, &in_mpi),
    ];
    rows.extend(calls.iter().take(MOST_CALLS).map(|(name, (count, it))| row(name, *count, it)));

    let who = Ranks::from_iter(elapsed.keys().copied()).named();
    let mut lines = vec![format!("profile of {who}, over {:.3} s:", whole / ranks)];
    lines.extend(table(&rows, |column| column > 0));
    // Less than a thousandth of a rank's time is noise.
    waits.values_mut().for_each(|spread| spread.retain(|_, time| *time > whole / ranks / 1000.0));
    let mut waits = Vec::from_iter(waits.into_iter().filter(|(_, spread)| !spread.is_empty()));
    waits.sort_by_key(|(_, spread)| nanoseconds(spread));
    for (peer, spread) in waits.iter().take(MOST_WAITS) {
        let waiters = Ranks::from_iter(spread.keys().copied()).named();
        lines.push(format!("  {waiters} waited {:.3} s in all for rank {peer}", sum(spread)));
    }
    lines
}

//! Each storage target is written by fixed aggregators.

use std::collections::{BTreeMap, BTreeSet};

use muster_io::{Direction, Hints, Kind};
use muster_sim::{Disk, Job, each_seed};

use crate::{hints, interleave, move_records, open};

const STRIPE: u64 = 96;

/// A `lov_user_md_v1`.
fn layout(count: u16) -> Vec<u8> {
    let words = [0x0BD1_0BD0, 1, 0, 0, 0, 0, STRIPE as u32, count.into()];
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Who has written to each target, in calls that start anywhere. Two ranks share a host.
fn writers(seed: u64, disk: &Disk, hints: &Hints, targets: u64) -> BTreeMap<u64, BTreeSet<u32>> {
    let mut job = Job::new(seed, 14);
    (job.conditions.run, job.conditions.hosts) = (2, 7);
    job.run(|rank| {
        let (disk, hints) = (disk.clone(), hints.clone());
        async move {
            let file = open(&rank, &disk, hints).await;
            let in_force = file.hints().0;
            assert!(in_force.contains(&("striping_factor".into(), targets.to_string())));
            interleave(&rank, &file).await;
            for records in [0..5, 5..6, 9..30] {
                move_records(&rank, &file, Direction::Write, records).await.unwrap();
            }
            file.close().await.unwrap();
        }
    });
    let mut writers = BTreeMap::<_, BTreeSet<_>>::new();
    for call in &disk.platter().calls {
        assert_eq!(
            call.range.start / STRIPE,
            (call.range.end - 1) / STRIPE,
            "a write crosses stripes"
        );
        writers.entry(call.range.start / STRIPE % targets).or_default().insert(call.process.0);
    }
    writers
}

fn lists(writers: BTreeMap<u64, BTreeSet<u32>>) -> Vec<Vec<u32>> {
    writers.into_values().map(Vec::from_iter).collect()
}

#[test]
fn on_lustre_by_its_layout_whatever_the_hints_say() {
    each_seed(0..10, |seed| {
        let of_count = |count: u16| {
            let disk = Disk::holding(Vec::new());
            disk.platter().kind = Kind::Lustre;
            disk.platter().lustre_layout = Some(layout(count));
            lists(writers(seed, &disk, &hints(&[("striping_unit", &50)]), count.into()))
        };
        assert_eq!(of_count(3), [[0, 6], [2, 8], [4, 10]]);
        assert_eq!(of_count(8), [[0], [2], [4], [6], [0], [2], [4], [6]]);
    });
}

#[test]
fn elsewhere_by_the_hints() {
    each_seed(0..10, |seed| {
        let hints = hints(&[("striping_unit", &STRIPE), ("striping_factor", &4), ("cb_nodes", &3)]);
        assert_eq!(
            lists(writers(seed, &Disk::holding(Vec::new()), &hints, 4)),
            [[0], [2], [0], [2]]
        );
    });
}

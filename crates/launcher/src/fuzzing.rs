//! Entry points for fuzz targets. None may panic, whatever the bytes.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::head::{Head, Policy};
use crate::placement::{HostTable, Hosts, Mapping, slurm};
use crate::protocol::frames::{self, Inbox};
use crate::protocol::{Order, Piece, Timing};
use crate::start::{Envelope, Notice, Ticket, Tree};

/// Every decoder of the launcher's messages. What decodes as reports goes on to a head.
pub fn frames(bytes: &[u8]) {
    let _ = frames::read::<Order>(&mut &*bytes);
    let _ = frames::read::<(Ticket, Option<Tree>)>(&mut &*bytes);
    let _ = frames::read::<Envelope>(&mut &*bytes);
    let _ = Notice::parse(bytes);
    let mut inbox = Inbox::default();
    let _ = inbox.fill(bytes);
    let _ = inbox.peek::<Piece>();

    let policy = Policy {
        fault_tolerant: bytes.len().is_multiple_of(2),
        remote: true,
        timing: Timing(Duration::from_secs(10)),
        timeout: None,
        grace_time: Duration::from_secs(3),
        print_exit_codes: true,
        quiet: false,
        profile: true,
    };
    let mut now = Instant::now();
    let mut head = Head::new(policy, ["a", "b"].map(String::from), now);
    head.place(&[vec![0, 2], vec![1]]);
    (0..2).for_each(|host| head.called(host, now));
    for (host, report) in (0..2).cycle().zip(std::iter::from_fn(|| inbox.take().ok()?)) {
        now += Duration::from_millis(500);
        head.report(host, report, now);
        head.tick(now);
        drop((head.take_actions(), head.last_words(now), head.status()));
    }
}

/// The host file's parser, and the mapping of ranks to what it finds.
pub fn host_file(bytes: &[u8]) {
    let mut hosts = Hosts::default();
    if hosts.add_text(Path::new("hosts"), &String::from_utf8_lossy(bytes)).is_ok() {
        let mapping = Mapping { by_node: bytes.len().is_multiple_of(2), ..Mapping::default() };
        if let Ok(layout) = mapping.deal(&HostTable::new(&hosts.entries), 50) {
            assert!(layout.iter().all(|ranks| !ranks.is_empty()));
            assert_eq!(layout.concat().len(), 50);
        }
    }
}

/// The parsers of Slurm's node lists and counts.
pub fn slurm_lists(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    drop((slurm::node_list(&text), slurm::counts(&text)));
}

#[cfg(test)]
mod tests {
    use crate::protocol::frames::encode;
    use crate::protocol::{Failure, Report};

    #[test]
    fn no_change_of_one_byte_in_valid_input_causes_a_panic() {
        let failure = Failure { status: 1, what: " died".into(), is_abort: false };
        let reports = [
            Report::Prepared(Vec::new()),
            Report::Prepared(Vec::new()),
            Report::Worlds(1),
            Report::Cards { world: 0, cards: vec![vec![1]] },
            Report::Suspect { world: 0, local: 1, suspect: 1, reason: "why".into() },
            Report::Failed { local: 0, failure },
            Report::Done(vec![(0, 137)]),
        ];
        let samples = [
            (super::frames as fn(&[u8]), Vec::from_iter(reports.iter().flat_map(encode))),
            (super::host_file, b"u@a:2\r\n[::1] slots=3 max_slots=9 # b\na".to_vec()),
            (super::slurm_lists, b"r[1-2]n[08-10,15],x".to_vec()),
        ];
        for (entry, sample) in samples {
            for (at, byte) in (0..sample.len()).flat_map(|at| (0..=255).map(move |it| (at, it))) {
                let mut bytes = sample.clone();
                bytes[at] = byte;
                assert!(std::panic::catch_unwind(|| entry(&bytes)).is_ok(), "{bytes:?}");
            }
        }
    }
}

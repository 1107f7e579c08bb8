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

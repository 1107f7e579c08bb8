//! The tests of OpenCoarrays, as Debian built them against its MPICH.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::job::Job;
use super::{APPLICATION_RANKS, Checks};
use crate::venv::debian;

const TESTS: &str = "usr/lib/x86_64-linux-gnu/open-coarrays/mpich/bin/OpenCoarrays-2.10.1-tests";
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// The numbers of images at which a test runs.
fn images(test: &str) -> &'static [usize] {
    match test {
        // Debian builds the library without failed images.
        _ if test.starts_with("image_fail") => &[],
        // It writes to images that may not have started, and the project does not run it.
        "increment_my_neighbor" => &[],
        "issue-515-mimic-mpi-gatherv" | "issue-552-send_by_ref-singleton" => &[2],
        "allocatable_p2p_event_post"
        | "issue-422-send-get"
        | "sendget_convert_char_array"
        | "sendget_convert_nums"
        | "static_event_post_issue_293"
        | "strided_sendget"
        | "sync_image_ring_abort_on_stopped_image" => &[4],
        "issue-488-multi-dim-cobounds"
        | "issue-493-coindex-slice"
        | "sync_team"
        | "team_number" => &[8],
        _ => &APPLICATION_RANKS,
    }
}

pub fn run(checks: &mut Checks) -> Result<()> {
    let tests = debian("coarrays", &["libcoarrays-mpich-dev"])?.join(TESTS);
    let entries =
        fs::read_dir(&tests).with_context(|| format!("cannot read {}", tests.display()))?;
    let mut names =
        Vec::from_iter(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()));
    names.sort();
    for ranks in [2, 4, 8] {
        checks.check(&format!("coarrays-{ranks}"), |prefix, directory| {
            let names = Vec::from_iter(names.iter().filter(|name| images(name).contains(&ranks)));
            super::each_passes(&names, directory, |name, directory| {
                let arguments = if name.starts_with("issue-488") { &["true"][..] } else { &[] };
                let said = Job::new(prefix, directory, ranks, TIME_LIMIT)
                    .run(&tests.join(name), arguments)?
                    .concat();
                ensure!(said.to_lowercase().contains("test passed"), "it said {said}");
                Ok(())
            })
        });
    }
    Ok(())
}

//! A file that the ranks of several hosts write together.

use std::path::PathBuf;

use muster_tests::{Cluster, Job, program};

/// A small tmpfs, until it is dropped. Hosts that are made afterwards see it too.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(place: PathBuf) -> Self {
        std::fs::create_dir(&place).unwrap();
        Job::new("mount")
            .args(["-t", "tmpfs", "-o", "size=8m", "full"])
            .arg(&place)
            .run()
            .succeeded();
        Self(place)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Job::new("umount").arg("--lazy").arg(&self.0).run();
    }
}

#[test]
fn a_full_disk_or_a_size_limit_reaches_all_hosts_within_a_second() {
    let directory = tempfile::tempdir().unwrap();
    let _disk = SmallDisk::mount(directory.path().join("full"));
    let cluster = Cluster::with_sshd(3);
    for trouble in ["full", "limit"] {
        let job = cluster.mpiexec("-hosts h0,h1,h2 -n 4 -wdir").arg(directory.path());
        let job =
            job.arg(program("library/file_errors")).args(["a_real_failure_reaches_all", trouble]);
        job.run().succeeded().silently().printed(["passed"; 4]);
    }
}

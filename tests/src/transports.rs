//! The transports that tests run on.

use std::time::Duration;

use xtask::test::{ALL_TRANSPORTS, ISOLATED, TRANSPORTS_VARIABLE, libfabric_2};

use crate::Job;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transport {
    pub name: &'static str,
    settings: &'static [(&'static str, &'static str)],
}

const OFI: (&str, &str) = ("MUSTER_TRANSPORT", "ofi");
/// Some cases send ten million messages, and a software provider makes system calls for each.
const OFI_LIMIT: Duration = Duration::from_secs(600);

impl Transport {
    const ALL: [Self; 8] = [
        Self { name: "shm", settings: &[("MUSTER_SINGLE_COPY", "on")] },
        Self { name: "shm_copying", settings: &[("MUSTER_SINGLE_COPY", "off")] },
        Self { name: "tcp", settings: &[("MUSTER_TRANSPORT", "tcp")] },
        Self {
            name: "tcp6",
            settings: &[("MUSTER_TRANSPORT", "tcp"), ("MUSTER_INTERFACES", "::1")],
        },
        Self { name: "ofi_tcp", settings: &[OFI, ("FI_PROVIDER", "tcp")] },
        Self { name: "ofi_net", settings: &[OFI, ("FI_PROVIDER", "net")] },
        Self { name: "ofi_sockets", settings: &[OFI, ("FI_PROVIDER", "sockets")] },
        Self { name: "ofi2_tcp", settings: &[OFI, ("FI_PROVIDER", "tcp")] },
    ];

    pub fn named(name: &str) -> Self {
        let found = Self::ALL.into_iter().find(|it| it.name == name);
        found.unwrap_or_else(|| panic!("{name} is none of {:?}", Self::ALL.map(|it| it.name)))
    }

    /// Those on which every case runs: shared memory and TCP, unless others are asked for.
    pub fn chosen() -> Vec<Self> {
        match std::env::var(TRANSPORTS_VARIABLE).as_deref() {
            Ok(ALL_TRANSPORTS) => Self::ALL.into(),
            Ok(names) => names.split(',').map(Self::named).collect(),
            Err(_) => Self::ALL[..3].into(),
        }
    }

    /// Makes a job use it. libfabric may pick any interface, so it gets a network of its own.
    pub fn carry(self, job: Job) -> Job {
        let job = self.settings.iter().fold(job, |job, (name, value)| job.env(name, value));
        if !self.settings.contains(&OFI) {
            return job;
        }
        let job = isolated(job).limit(OFI_LIMIT);
        match self.name {
            "ofi2_tcp" => job.env("LD_LIBRARY_PATH", libfabric_2().unwrap()),
            _ => job,
        }
    }
}

/// Runs a job in a new network namespace: see [`ISOLATED`].
pub fn isolated(job: Job) -> Job {
    job.under(ISOLATED)
}

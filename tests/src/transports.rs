//! The transports that tests run on.

use xtask::test::{ALL_TRANSPORTS, TRANSPORTS_VARIABLE, libfabric_2};

use crate::Job;

/// Gives a new network namespace loopback and `v0`, which leads nowhere.
const FURNISH: &str = "PATH=$PATH:/usr/sbin:/sbin && ip link set lo up \
    && ip link add v0 type veth peer name v1 && ip address add 10.9.0.1/24 dev v0 \
    && ip link set v0 up && ip link set v1 up \
    && until ip link show v0 | grep -q 'state UP'; do sleep 0.01; done && exec \"$@\"";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transport {
    pub name: &'static str,
    settings: &'static [(&'static str, &'static str)],
}

const OFI: (&str, &str) = ("MUSTER_TRANSPORT", "ofi");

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
        match self.name {
            "ofi2_tcp" => isolated(job).env("LD_LIBRARY_PATH", libfabric_2().unwrap()),
            _ if self.settings.contains(&OFI) => isolated(job),
            _ => job,
        }
    }
}

/// Runs a job in a new network namespace, with the addresses `127.0.0.1`, `::1` and `10.9.0.1`.
pub fn isolated(job: Job) -> Job {
    job.under(["unshare", "--net", "--map-root-user", "sh", "-c", FURNISH, "sh"])
}

//! How a process finds its job: through our `mpiexec`, through another launcher, or alone.
//!
//! This crate is linked into users' programs, where it is a guest: it installs no signal handler,
//! removes only the `tripwire` variables and opens descriptors close-on-exec. It may touch the
//! environment, one Unix socket to the node daemon, and C's streams, and starts a thread only to
//! abort. Under another launcher it also uses PMI or libpmix, and watches the job from threads.
//! To spawn it has `mpiexec` run, and a published name has a socket and a thread.

mod connect;
mod foreign;
#[doc(hidden)]
pub mod fuzzing;
mod guest;
pub mod masking;
mod membership;
pub mod names;
pub mod procfs;
pub mod settings;
pub mod spawn;
pub mod sysfs;
pub mod tripwire;
pub mod wire;

pub use connect::{ConnectError, connect, explain_transport, terms};
pub use foreign::LAUNCHER_MARKERS;
pub use membership::{
    InitialErrhandler, JoinError, Membership, Oversight, abort_status, join, say,
};
pub use muster_transport::abroad;
pub use settings::{Settings, SettingsError, TransportChoice};

/// The CPUs that this process can keep busy, given its affinity mask and its cgroup's quota.
pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

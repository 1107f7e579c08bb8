//! Where ranks run: on which host, and on which of its CPUs.

mod binding;
mod hosts;
mod mapping;
pub mod slurm;
#[cfg(test)]
mod tests;
mod topology;

pub use binding::Binding;
pub use hosts::{Entry, Host, HostTable, Hosts, this_host};
pub use mapping::Mapping;
pub use topology::{Cpus, Topology};

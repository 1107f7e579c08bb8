//! Where ranks run: on which host, and on which of its CPUs.

mod binding;
mod hosts;
#[cfg(test)]
mod tests;
mod topology;

pub use binding::Binding;
pub use hosts::{Hosts, this_host};
pub use topology::{Cpus, Topology};

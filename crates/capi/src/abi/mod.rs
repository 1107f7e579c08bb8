//! The ABI's types, constants and exported variables, and the little that is written for each ABI.

#[cfg_attr(abi = "mpich", path = "mpich.rs")]
#[cfg_attr(abi = "standard", path = "standard.rs")]
mod particular;

pub use particular::*;

include!(concat!(env!("OUT_DIR"), "/abi.rs"));

/// The type of every handle, but that of a file on MPICH's ABI and those of the tool interface.
pub type Handle = MPI_Comm;

//! What the network transports and the launcher's connections have in common.

pub mod auth;
#[cfg(test)]
mod auth_tests;
mod bell;
mod card;
mod far;
mod fork;
pub mod interfaces;
#[cfg(test)]
mod interfaces_tests;
mod job;
mod mixed;
pub(crate) mod poller;
mod span;
mod wire;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

pub(crate) use bell::Network;
pub use bell::NetworkBell;
pub use card::{Card, CardError};
pub(crate) use far::{BURST, Far};
pub use fork::Uninherited;
pub(crate) use job::{Book, Loss, patience};
pub use job::{Job, Reporter};
pub use mixed::Mixed;
pub(crate) use span::Span;
pub use wire::{Occasion, Wire};

/// A new descriptor takes the number of a closed standard stream, and with it all that the program
/// then prints. This moves it out of the way.
pub fn above_stdio(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    match descriptor.as_raw_fd() {
        0..3 => Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, 3)?),
        _ => Ok(descriptor),
    }
}

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256, "a longer read may be cut short") };
    let mut bytes = [0; N];
    let flags = rustix::rand::GetRandomFlags::empty();
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, flags))?;
    Ok(bytes)
}

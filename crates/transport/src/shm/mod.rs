//! Shared memory between the ranks of one host.

/// Makes the unnamed segment that `ranks` processes will share.
pub fn create_segment(_ranks: usize) -> std::io::Result<std::os::fd::OwnedFd> {
    Ok(rustix::fs::memfd_create("muster", rustix::fs::MemfdFlags::CLOEXEC)?)
}

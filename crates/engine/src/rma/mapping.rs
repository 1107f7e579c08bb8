//! Memory that the library allocates for a window, behind the members' controls.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::{NonNull, null_mut};

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

use super::control::Control;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// In bytes, with swap.
pub fn host_memory() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as u64 * u64::from(system.mem_unit)
}

/// How a mapping is divided.
#[derive(Clone, Copy)]
pub struct Extent {
    pub controls: usize,
    pub data: usize,
    /// A power of two, at least a page.
    pub alignment: usize,
}

impl Extent {
    fn data_offset(self) -> usize {
        (self.controls * size_of::<Control>()).next_multiple_of(self.alignment)
    }

    /// Pages are taken as they are touched, when it is too late for an error.
    fn checked_len(self) -> io::Result<usize> {
        let len = self.data_offset().saturating_add(self.data);
        if len as u64 > host_memory() { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(len) }
    }

    /// A file of zeros for all members to map.
    pub fn create_file(self) -> io::Result<OwnedFd> {
        let len = self.checked_len()? as u64;
        // Growing past the limit would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len) {
            return Err(io::Error::other("the window exceeds ulimit -f"));
        }
        let file = rustix::fs::memfd_create("muster-window", MemfdFlags::CLOEXEC)?;
        // Under strict accounting a page that cannot be had would raise SIGBUS.
        match std::fs::read("/proc/sys/vm/overcommit_memory").as_deref() {
            Ok(b"2\n") => rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, len)?,
            _ => rustix::fs::ftruncate(&file, len)?,
        }
        Ok(file)
    }
}

pub struct Mapping {
    reserved: (NonNull<u8>, usize),
    start: NonNull<u8>,
    extent: Extent,
}

// SAFETY: the mapping belongs to no thread, and only atomics in it are lent.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps a file that [`Extent::create_file`] made of the same extent, or else private zeros.
    pub fn new(extent: Extent, file: Option<BorrowedFd<'_>>) -> io::Result<Self> {
        let len = extent.checked_len()?;
        let room = len + extent.alignment - rustix::param::page_size();
        let access = if file.is_some() { ProtFlags::empty() } else { ACCESS };
        // SAFETY: a new mapping, at an address that the kernel chooses, disturbs no memory.
        let base = unsafe { mmap_anonymous(null_mut(), room, access, MapFlags::PRIVATE)? };
        let base = NonNull::new(base.cast::<u8>()).expect("mmap gave null");
        let start =
            base.map_addr(|it| it.saturating_add(it.get().wrapping_neg() % extent.alignment));
        let this = Self { reserved: (base, room), start, extent };
        if let Some(file) = file {
            let flags = MapFlags::SHARED | MapFlags::FIXED;
            // SAFETY: it replaces only what has just been reserved.
            unsafe { mmap(start.as_ptr().cast(), len, ACCESS, flags, file, 0)? };
        }
        Ok(this)
    }

    #[inline]
    pub fn controls(&self) -> &[Control] {
        // SAFETY: the mapping begins with these, it is aligned, and any bits are a `Control`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), self.extent.controls) }
    }

    /// The address of the data.
    pub fn data(&self) -> usize {
        self.start.as_ptr().expose_provenance() + self.extent.data_offset()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the window is freed, so nothing may use its memory.
        _ = unsafe { munmap(self.reserved.0.as_ptr().cast(), self.reserved.1) };
    }
}

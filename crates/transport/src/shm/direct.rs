//! Copies straight between two address spaces, with Linux's cross-memory attach.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use crate::Denied;

/// Lets `ancestor` and its descendants, the other ranks, copy this process's memory where the Yama
/// security module would forbid it.
pub fn admit_descendants_of(ancestor: u32) {
    if let Some(pid) = rustix::process::Pid::from_raw(ancestor as i32) {
        // This fails where there is no Yama, and then nothing needs allowing.
        _ = rustix::process::set_ptracer(rustix::process::PTracer::ProcessID(pid));
    }
}

/// How peers reach a rank's memory.
///
/// A pid means another process, or none, to a peer in another pid namespace. So a rank also
/// publishes a random word and where it keeps it, and a peer trusts the pid once it has read the
/// word from there.
#[repr(C)]
pub(super) struct Identity {
    pid: AtomicI32,
    address: AtomicU64,
    word: AtomicU64,
}

impl Identity {
    /// Invites direct copies, for as long as the result is kept.
    pub fn publish(&self) -> std::io::Result<Box<u64>> {
        let mut random = [0; 8];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::INSECURE)?;
        let word = Box::new(u64::from_ne_bytes(random));
        self.address.store((&raw const *word).expose_provenance() as u64, Ordering::Relaxed);
        self.word.store(*word, Ordering::Relaxed);
        self.pid.store(std::process::id() as i32, Ordering::Release);
        Ok(word)
    }

    /// The rank's address space, if this process may read it.
    pub fn verify(&self) -> Option<AddressSpace> {
        let space = AddressSpace(self.pid.load(Ordering::Acquire));
        let mut word = 0u64;
        let address = self.address.load(Ordering::Relaxed);
        // SAFETY: `word` has room for the eight bytes.
        unsafe { space.read(address, (&raw mut word).cast(), 8) }.ok()?;
        (word == self.word.load(Ordering::Relaxed)).then_some(space)
    }
}

#[derive(Clone, Copy)]
pub(super) struct AddressSpace(libc::pid_t);

impl AddressSpace {
    /// # Safety
    /// `local` is writable for `len` bytes.
    pub unsafe fn read(self, remote: u64, local: *mut u8, len: usize) -> Result<(), Denied> {
        // SAFETY: the kernel checks the remote range, and the caller vouches for the local one.
        copy(remote, local, len, |local, remote| unsafe {
            libc::process_vm_readv(self.0, local, 1, remote, 1, 0)
        })
    }

    /// # Safety
    /// The other process has lent `len` bytes at `remote` for writing.
    pub unsafe fn write(self, remote: u64, local: *const u8, len: usize) -> Result<(), Denied> {
        // SAFETY: the kernel checks both ranges, and the caller vouches for the remote one.
        copy(remote, local.cast_mut(), len, |local, remote| unsafe {
            libc::process_vm_writev(self.0, local, 1, remote, 1, 0)
        })
    }
}

/// Repeats `call` until all is copied: Linux moves at most 0x7ffff000 bytes at a time.
fn copy(
    remote: u64,
    local: *mut u8,
    len: usize,
    call: impl Fn(&libc::iovec, &libc::iovec) -> isize,
) -> Result<(), Denied> {
    let rest = |base: *mut u8, done| libc::iovec {
        iov_base: base.wrapping_add(done).cast(),
        iov_len: len - done,
    };
    let mut done = 0;
    while done < len {
        match call(&rest(local, done), &rest(remote as *mut u8, done)) {
            moved @ 1.. => done += moved as usize,
            _ => return Err(Denied),
        }
    }
    Ok(())
}

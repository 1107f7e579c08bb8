//! Turns handles into objects without a lock, and knows a freed or garbage handle when it sees one.
//!
//! A handle is `10`, a kind of 4 bits, a generation of 4 and an index of 22. No predefined handle
//! has that form, since generations begin at one. Requests of the engine begin with `11`. Where a
//! handle's type is a pointer, these 32 bits are its value.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::abi::{Handle, MPI_ERR_NO_MEM};
use crate::arg::Arg;
use crate::error::{Error, Result, ensure, error};

const INDEX_BITS: u32 = 22;
const CHUNK: usize = 2048;
const GENERATIONS: u32 = 15;
/// Freed entries that wait before one is used again, so that a stale handle stays recognisable.
const QUARANTINE: usize = 256;

/// The type of a handle: an `int`, or a pointer that is never followed.
pub trait Bits: Copy + PartialEq + std::fmt::LowerHex {
    fn from_bits(bits: u32) -> Self;
    /// Zero, which no table gives out, for a pointer that has too many.
    fn bits(self) -> u32;
}

impl Bits for c_int {
    #[inline(always)]
    fn from_bits(bits: u32) -> Self {
        bits as Self
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        self as u32
    }
}

impl Bits for usize {
    #[inline(always)]
    fn from_bits(bits: u32) -> Self {
        bits as Self
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        self.try_into().unwrap_or(0)
    }
}

/// A kind of handle.
pub struct Kind<H> {
    pub number: u32,
    /// With its article.
    pub noun: &'static str,
    pub class: c_int,
    pub null: H,
}

struct Entry<T> {
    /// Zero while the entry is free.
    handle: AtomicU32,
    holders: AtomicU32,
    /// The program's share of the holders, so that freeing twice cannot take the library's.
    owners: AtomicU32,
    object: AtomicPtr<T>,
}

struct Free {
    next: u32,
    /// Each index with its last generation.
    used: VecDeque<(u32, u32)>,
}

pub struct Table<T, H = Handle> {
    kind: Kind<H>,
    chunks: [OnceLock<Box<[Entry<T>]>>; (1 << INDEX_BITS) / CHUNK],
    free: Mutex<Free>,
    _owns: PhantomData<Arc<T>>,
}

/// An object whose count was not raised. It is good until its handle is freed, which the standard
/// forbids while another thread's call uses it. Clone the `Arc` before calling the program's code.
pub struct Ref<T>(ManuallyDrop<Arc<T>>);

impl<T> Ref<T> {
    /// For an object that lives as long as the process.
    #[inline]
    pub fn of(object: &'static Arc<T>) -> Self {
        // SAFETY: the copy is never dropped, and the original outlives it.
        Self(ManuallyDrop::new(unsafe { std::ptr::read(object) }))
    }
}

impl<T> Deref for Ref<T> {
    type Target = Arc<T>;

    #[inline]
    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

impl<T, H: Bits> Table<T, H> {
    pub const fn new(kind: Kind<H>) -> Self {
        Self {
            kind,
            chunks: [const { OnceLock::new() }; _],
            free: Mutex::new(Free { next: 0, used: VecDeque::new() }),
            _owns: PhantomData,
        }
    }

    /// Gives a handle, which the program owns, to the object that `make` builds for it.
    pub fn insert_with(&self, make: impl FnOnce(H) -> Arc<T>) -> Result<H> {
        let (index, generation) = self.vacancy()?;
        let handle =
            H::from_bits(1 << 31 | self.kind.number << 26 | generation << INDEX_BITS | index);
        let empty = || {
            let (handle, holders, owners, object) = Default::default();
            Entry { handle, holders, owners, object }
        };
        let chunk = self.chunks[index as usize / CHUNK]
            .get_or_init(|| (0..CHUNK).map(|_| empty()).collect());
        let entry = &chunk[index as usize % CHUNK];
        entry.object.store(Arc::into_raw(make(handle)).cast_mut(), Ordering::Relaxed);
        entry.holders.store(1, Ordering::Relaxed);
        entry.owners.store(1, Ordering::Relaxed);
        entry.handle.store(handle.bits(), Ordering::Release);
        Ok(handle)
    }

    pub fn insert(&self, object: T) -> Result<H> {
        self.insert_with(|_| Arc::new(object))
    }

    fn vacancy(&self) -> Result<(u32, u32)> {
        let mut free = self.free.lock();
        let full = free.next == 1 << INDEX_BITS;
        if (full || free.used.len() > QUARANTINE)
            && let Some((index, generation)) = free.used.pop_front()
        {
            return Ok((index, generation % GENERATIONS + 1));
        }
        let (noun, limit) = (self.kind.noun, free.next);
        ensure!(!full, MPI_ERR_NO_MEM, "cannot make {noun}: {limit} exist, which is the limit");
        free.next += 1;
        Ok((free.next - 1, 1))
    }

    #[inline]
    fn entry(&self, handle: H) -> Option<&Entry<T>> {
        let handle = handle.bits();
        let index = handle as usize % (1 << INDEX_BITS);
        let entry = self.chunks[index / CHUNK].get()?.get(index % CHUNK)?;
        (handle != 0 && entry.handle.load(Ordering::Acquire) == handle).then_some(entry)
    }

    #[inline]
    pub fn find(&self, handle: H) -> Option<Ref<T>> {
        let object = self.entry(handle)?.object.load(Ordering::Relaxed);
        // SAFETY: a live entry owns one count of this `Arc`, which a `Ref` never gives up.
        Some(Ref(ManuallyDrop::new(unsafe { Arc::from_raw(object) })))
    }

    #[inline(always)]
    pub fn get(&self, handle: Arg<H>) -> Result<Ref<T>> {
        self.find(handle.get()).ok_or_else(|| self.refuse(handle))
    }

    /// Why `handle` will not do.
    #[cold]
    pub fn refuse(&self, handle: Arg<H>) -> Error {
        let (Kind { noun, class, null, number }, name, value) =
            (&self.kind, handle.name(), handle.get());
        match value.bits() >> INDEX_BITS {
            _ if value == *null => error!(*class, "{name} is the null handle, not {noun}"),
            top if top >> 4 == 1 << 5 | number && top & 15 != 0 => {
                error!(*class, "{name} ({value:#x}) is {noun} that has been freed")
            }
            _ => error!(*class, "{name} ({value:#x}) is not {noun} that this call can take"),
        }
    }

    /// Refuses also a handle that the program has freed and only the library still holds.
    pub fn check_owned(&self, handle: Arg<H>) -> Result {
        match self.entry(handle.get()) {
            Some(entry) if entry.owners.load(Ordering::Relaxed) > 0 => Ok(()),
            _ => Err(self.refuse(handle)),
        }
    }

    /// Gives up one of the program's shares, if it has any. The last holder gets the object.
    pub fn release(&self, handle: H) -> Option<Arc<T>> {
        let owners = &self.entry(handle)?.owners;
        owners.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1)).ok()?;
        self.remove_holder(handle)
    }

    /// The last holder frees the handle and gets the object.
    fn remove_holder(&self, handle: H) -> Option<Arc<T>> {
        let entry = self.entry(handle)?;
        if entry.holders.fetch_sub(1, Ordering::AcqRel) != 1 {
            return None;
        }
        entry.handle.store(0, Ordering::Relaxed);
        let object = entry.object.load(Ordering::Relaxed);
        let bits = handle.bits();
        self.free.lock().used.push_back((bits % (1 << INDEX_BITS), bits >> INDEX_BITS & 15));
        // SAFETY: only the last holder gets here, and it takes over the entry's count.
        Some(unsafe { Arc::from_raw(object) })
    }

    /// Keeps a handle alive, whatever the program frees. A predefined one needs no keeping.
    pub fn hold(&'static self, handle: H) -> Held<T, H> {
        if let Some(entry) = self.entry(handle) {
            entry.holders.fetch_add(1, Ordering::Relaxed);
        }
        Held { table: self, handle }
    }
}

/// A handle that the library holds.
pub struct Held<T: 'static, H: Bits + 'static = Handle> {
    table: &'static Table<T, H>,
    handle: H,
}

impl<T, H: Bits> Held<T, H> {
    pub fn handle(&self) -> H {
        self.handle
    }

    /// Gives the program one more share, which it must free.
    pub fn hand_out(&self) -> H {
        if let Some(entry) = self.table.entry(self.handle) {
            entry.holders.fetch_add(1, Ordering::Relaxed);
            entry.owners.fetch_add(1, Ordering::Relaxed);
        }
        self.handle
    }

    /// The object, unless the handle is predefined.
    pub fn object(&self) -> Option<Ref<T>> {
        self.table.find(self.handle)
    }
}

impl<T, H: Bits> Clone for Held<T, H> {
    fn clone(&self) -> Self {
        self.table.hold(self.handle)
    }
}

impl<T, H: Bits> Drop for Held<T, H> {
    fn drop(&mut self) {
        self.table.remove_holder(self.handle);
    }
}

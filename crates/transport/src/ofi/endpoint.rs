//! A reliable-datagram endpoint with its queue, its addresses and its packet buffers.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::{NonNull, null_mut};

use super::library::{OfiError, as_guest, sized_for};
use super::provider::{Provider, Wish};
use super::sys::*;
use crate::net::Card;

/// The most that `ofi_rxm` sends without a protocol of its own.
const PACKET: usize = 16 << 10;
const BLOCK: usize = 32;
const RECEIVES: usize = 128;
/// One read of the queue lets `ofi_rxm` take in up to 32 packets. Reading fewer would use up the
/// receives, and have it keep the rest in a pool of its own.
const COMPLETIONS: usize = 64;
/// The most sends and writes that callers may have outstanding. The queue has room for these.
pub const MAX_POSTED: usize = 1024;

/// An object that is closed when dropped. `T` starts with a [`Fid`].
struct Object<T>(NonNull<T>);

impl<T> Object<T> {
    fn open(
        provider: &Provider,
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self, OfiError> {
        let mut object = null_mut();
        let code = open(&mut object);
        NonNull::new(object)
            .filter(|_| code == 0)
            .map(Self)
            .ok_or_else(|| provider.error(call, code))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }

    fn fid(&self) -> *mut Fid {
        self.get().cast()
    }

    fn bind<U>(&self, other: &Object<U>, flags: u64) -> c_int {
        // SAFETY: both are open.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) }
    }

    fn enable(&self) -> c_int {
        // SAFETY: it is open, and this command takes no argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), FI_ENABLE, null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// Registered memory. It must be dropped before its [`Endpoint`].
pub struct Region {
    mr: Object<Mr>,
    /// What a peer calls its first byte.
    pub address: u64,
}

// SAFETY: a domain may be used by any one thread at a time, and this moves with its endpoint.
unsafe impl Send for Region {}

impl Region {
    pub fn key(&self) -> u64 {
        // SAFETY: it is open.
        unsafe { (*self.mr.get()).key }
    }

    fn descriptor(&self) -> *mut c_void {
        // SAFETY: it is open.
        unsafe { (*self.mr.get()).mem_desc }
    }
}

#[repr(C, align(64))]
struct Storage {
    /// The provider's, under `FI_CONTEXT` and `FI_CONTEXT2`.
    context: [usize; 8],
    index: usize,
    descriptor: *mut c_void,
    bytes: [u8; PACKET],
}

/// A buffer and the context of an operation. Whoever holds this may use it; while an operation is
/// outstanding nobody does, and its [`Completion`] gives it back.
pub struct Slot(NonNull<Storage>);

// SAFETY: the storage belongs to no thread.
unsafe impl Send for Slot {}

impl Slot {
    /// Slots are numbered from zero.
    pub fn index(&self) -> usize {
        // SAFETY: the endpoint keeps the storage.
        unsafe { (*self.0.as_ptr()).index }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: as above, and no operation uses it now.
        unsafe { &mut (*self.0.as_ptr()).bytes }
    }

    fn parts(&self) -> (*mut u8, *mut c_void, Context) {
        let storage = self.0.as_ptr();
        // SAFETY: the endpoint keeps the storage.
        unsafe { ((&raw mut (*storage).bytes).cast(), (*storage).descriptor, storage.cast()) }
    }
}

struct Block(NonNull<[MaybeUninit<Storage>]>);

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the endpoint that used it is closed.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// What became of an attempt to start an operation.
pub enum Posted {
    /// It has the slot until it completes.
    Started,
    /// It is done, and will have no completion.
    Done(Slot),
    /// The provider has no room or no connection yet.
    Later(Slot),
    Failed(Slot, OfiError),
}

pub struct Completion {
    pub slot: Slot,
    /// The bytes received, or libfabric's error number.
    pub result: Result<usize, c_int>,
}

/// Fields are closed in this order.
pub struct Endpoint {
    ep: Object<Ep>,
    regions: Vec<Region>,
    av: Object<Av>,
    cq: Object<Cq>,
    domain: Object<Domain>,
    fabric: Object<Fabric>,
    blocks: Vec<Block>,
    free: Vec<Slot>,
    wait: Option<OwnedFd>,
    name: Vec<u8>,
    /// `sockets` neither sends nor wakes a sleeper unless its queue is being read.
    is_sluggish: bool,
    pub provider: Provider,
}

// SAFETY: under `FI_THREAD_DOMAIN` any one thread at a time may use all of it.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn open(wish: Wish) -> Result<Self, OfiError> {
        as_guest(|| sized_for(wish.ranks, || Self::open_on(Provider::choose(wish)?)))
    }

    fn open_on(provider: Provider) -> Result<Self, OfiError> {
        let (it, info, none) = (&provider, provider.info.as_ptr(), null_mut());
        let check = |call, code| if code == 0 { Ok(()) } else { Err(it.error(call, code)) };
        let is_sluggish = it.core() == "sockets";
        // SAFETY: each call is given objects that are open, and attributes for which zeros are the
        // defaults. The wait descriptor stays open with its queue.
        unsafe {
            if is_sluggish {
                // It would acknowledge each packet, and when that fails because the sender has
                // died, drop the packets that it has yet to read.
                (*(*info).tx_attr).op_flags = FI_INJECT_COMPLETE;
            }
            let open = it.library.fabric;
            let fabric = Object::open(it, "fi_fabric", |out| open((*info).fabric_attr, out, none))?;
            let open = (*(*fabric.get()).ops).domain;
            let domain = Object::open(it, "fi_domain", |out| open(fabric.get(), info, out, none))?;
            let calls = &*(*domain.get()).ops;
            let open_queue = |wait_obj| {
                let (size, format) = (2 * (MAX_POSTED + RECEIVES), FI_CQ_FORMAT_MSG);
                let mut attr = CqAttr { size, format, wait_obj, ..std::mem::zeroed() };
                Object::open(it, "fi_cq_open", |out| {
                    (calls.cq_open)(domain.get(), &mut attr, out, none)
                })
            };
            // The descriptor of `net` stays readable for ever after the first completion.
            let waitable =
                (!is_sluggish && it.core() != "net").then(|| open_queue(FI_WAIT_FD).ok()).flatten();
            let can_wait = waitable.is_some();
            let cq = waitable.map_or_else(|| open_queue(FI_WAIT_NONE), Ok)?;
            let mut attr = AvAttr { r#type: (*(*info).domain_attr).av_type, ..std::mem::zeroed() };
            let av = Object::open(it, "fi_av_open", |out| {
                (calls.av_open)(domain.get(), &mut attr, out, none)
            })?;
            let ep = Object::open(it, "fi_endpoint", |out| {
                (calls.endpoint)(domain.get(), info, out, none)
            })?;
            check("fi_ep_bind", ep.bind(&av, 0))?;
            check("fi_ep_bind", ep.bind(&cq, FI_SEND | FI_RECV))?;
            check("fi_enable", ep.enable())?;

            let (mut name, mut len) = (vec![0; Card::MAX_FIELD], Card::MAX_FIELD);
            check(
                "fi_getname",
                ((*(*ep.get()).cm).getname)(ep.fid(), name.as_mut_ptr(), &mut len),
            )?;
            check("fi_getname", if len > name.len() { FI_ETOOSMALL } else { 0 })?;
            name.truncate(len);
            let (mut wait, control): (c_int, _) = (-1, (*(*cq.fid()).ops).control);
            let has_wait = can_wait && control(cq.fid(), FI_GETWAIT, (&raw mut wait).cast()) == 0;
            let wait = (has_wait && wait >= 0).then(|| BorrowedFd::borrow_raw(wait));
            let wait = wait.and_then(|wait| rustix::io::fcntl_dupfd_cloexec(wait, 3).ok());
            let (regions, blocks, free) = Default::default();
            Ok(Self {
                ep,
                regions,
                av,
                cq,
                domain,
                fabric,
                blocks,
                free,
                wait,
                name,
                is_sluggish,
                provider,
            })
        }
    }

    /// Writes its part of this rank's card.
    pub fn publish(&self, card: &mut Card) {
        (card.provider, card.endpoint) = (self.provider.name.clone(), self.name.clone());
    }

    /// As in `libfabric 1.17, provider net on eth0`.
    pub fn describe(&self) -> String {
        let Provider { library, name, domain, .. } = &self.provider;
        format!("libfabric {}, provider {name} on {domain}", library.version())
    }

    pub(super) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(super) fn packet_size(&self) -> usize {
        PACKET.min(self.provider.max_message)
    }

    /// How many receives to keep posted.
    pub(super) fn receives(&self) -> usize {
        RECEIVES.min(self.provider.receives)
    }

    pub(super) fn needs_local_regions(&self) -> bool {
        self.provider.mr_mode & FI_MR_LOCAL != 0
    }

    /// What is readable when there may be progress, after [`Self::may_sleep`].
    pub(super) fn take_wait_descriptor(&mut self) -> Option<OwnedFd> {
        self.wait.take()
    }

    pub(super) fn may_sleep(&mut self) -> bool {
        let fabric = self.fabric.get();
        // SAFETY: both are open.
        unsafe { ((*(*fabric).ops).trywait)(fabric, &mut self.cq.fid(), 1) == 0 }
    }

    /// Adds a peer's address, and returns the provider's number for it.
    pub(super) fn insert(&mut self, name: &[u8]) -> Result<u64, OfiError> {
        // The provider reads as much as its format has.
        let (mut padded, mut number) = ([0; Card::MAX_FIELD + 1], FI_ADDR_UNSPEC);
        padded[..name.len()].copy_from_slice(name);
        let av = self.av.get();
        // SAFETY: it is open, and is given one address and room for one number.
        match unsafe { ((*(*av).ops).insert)(av, padded.as_ptr(), 1, &mut number, 0, null_mut()) } {
            1 => Ok(number),
            code => {
                Err(self.provider.error("fi_av_insert", if code < 0 { code } else { libc::EINVAL }))
            }
        }
    }

    /// # Safety
    /// The memory stays mapped, and fit for `access`, as long as the result lives.
    pub(super) unsafe fn register(
        &mut self,
        start: *const u8,
        len: usize,
        access: u64,
    ) -> Result<Region, OfiError> {
        let (it, domain) = (&self.provider, self.domain.get());
        let check = |call, code| if code == 0 { Ok(()) } else { Err(it.error(call, code)) };
        // Anyone who can reach a software provider can write with a key that they guess.
        let random = crate::net::random().map_err(|_| it.error("getrandom", libc::EIO))?;
        let key = u64::from_ne_bytes(random) >> (65 - 8 * it.key_size.clamp(1, 8));
        // SAFETY: the domain is open, and the caller vouches for the memory.
        let mr = Object::open(it, "fi_mr_reg", |out| unsafe {
            ((*(*domain).mr).reg)(domain.cast(), start, len, access, 0, key, 0, out, null_mut())
        })?;
        if it.mr_mode & FI_MR_ENDPOINT != 0 {
            check("fi_mr_bind", mr.bind(&self.ep, 0))?;
            check("fi_mr_enable", mr.enable())?;
        }
        Ok(Region { mr, address: if it.mr_mode & FI_MR_VIRT_ADDR != 0 { start as u64 } else { 0 } })
    }

    pub(super) fn acquire(&mut self) -> Result<Slot, OfiError> {
        if self.free.is_empty() {
            self.grow()?;
        }
        Ok(self.free.pop().expect("it has grown"))
    }

    pub(super) fn release(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    #[cold]
    fn grow(&mut self) -> Result<(), OfiError> {
        let block = Block(Box::leak(Box::new_zeroed_slice(BLOCK)).into());
        let (start, mut descriptor) = (block.0.cast::<Storage>(), null_mut());
        if self.needs_local_regions() {
            let access = FI_SEND | FI_RECV | if self.provider.has_rma { FI_WRITE } else { 0 };
            // SAFETY: blocks are dropped after regions.
            let region = unsafe {
                self.register(start.as_ptr().cast(), BLOCK * size_of::<Storage>(), access)
            }?;
            descriptor = region.descriptor();
            self.regions.push(region);
        }
        for offset in 0..BLOCK {
            // SAFETY: it lies in the block, and zeros are a valid `Storage`.
            let storage = unsafe { start.add(offset).as_mut() };
            (storage.index, storage.descriptor) = (self.blocks.len() * BLOCK + offset, descriptor);
            self.free.push(Slot(storage.into()));
        }
        self.blocks.push(block);
        Ok(())
    }

    fn judge(&mut self, call: &'static str, code: isize, slot: Slot) -> Posted {
        match -code as c_int {
            0 => Posted::Started,
            FI_EAGAIN => Posted::Later(slot),
            code => Posted::Failed(slot, self.provider.error(call, code)),
        }
    }

    pub(super) fn receive(&mut self, slot: Slot) -> Posted {
        let (ep, (bytes, descriptor, context)) = (self.ep.get(), slot.parts());
        let len = self.packet_size();
        // SAFETY: the slot has that many bytes, and is the provider's until it completes.
        let code =
            unsafe { ((*(*ep).msg).recv)(ep, bytes, len, descriptor, FI_ADDR_UNSPEC, context) };
        self.judge("fi_recv", code, slot)
    }

    /// Sends the slot's first `len` bytes.
    pub(super) fn send(&mut self, slot: Slot, len: usize, to: u64) -> Posted {
        assert!(len <= PACKET);
        let (ep, (bytes, descriptor, context)) = (self.ep.get(), slot.parts());
        // SAFETY: the slot has that many bytes, and is the provider's until it completes. Reading
        // no completion only makes progress.
        unsafe {
            if len <= self.provider.inject_size && !self.is_sluggish {
                return match ((*(*ep).msg).inject)(ep, bytes, len, to) {
                    0 => Posted::Done(slot),
                    code => self.judge("fi_inject", code, slot),
                };
            }
            let code = ((*(*ep).msg).send)(ep, bytes, len, descriptor, to, context);
            if self.is_sluggish {
                ((*(*self.cq.get()).ops).read)(self.cq.get(), null_mut(), 0);
            }
            self.judge("fi_send", code, slot)
        }
    }

    /// Writes `bytes` into a peer's region, and completes once they are there. If the provider
    /// needs them in a region and they have none, they go through the slot and must fit it.
    ///
    /// # Safety
    /// `bytes` and `region` outlive the operation.
    pub(super) unsafe fn write(
        &mut self,
        mut slot: Slot,
        (bytes, region): (&[u8], Option<&Region>),
        to: u64,
        (addr, key): (u64, u64),
    ) -> Posted {
        let (mut start, mut descriptor) =
            (bytes.as_ptr(), region.map_or(null_mut(), Region::descriptor));
        if region.is_none() && self.needs_local_regions() {
            slot.bytes()[..bytes.len()].copy_from_slice(bytes);
            (start, descriptor) = (slot.parts().0, slot.parts().1);
        }
        let message = RmaMessage {
            msg_iov: &libc::iovec { iov_base: start.cast_mut().cast(), iov_len: bytes.len() },
            desc: &mut descriptor,
            iov_count: 1,
            addr: to,
            rma_iov: &RmaIov { addr, len: bytes.len(), key },
            rma_iov_count: 1,
            context: slot.parts().2,
            data: 0,
        };
        let (ep, flags) = (self.ep.get(), FI_COMPLETION | FI_DELIVERY_COMPLETE);
        // SAFETY: the caller vouches for the bytes. The message itself is not kept.
        let code = unsafe { ((*(*ep).rma).writemsg)(ep, &message, flags) };
        self.judge("fi_writemsg", code, slot)
    }

    /// Makes progress, and adds some of the operations that have ended.
    pub(super) fn complete(&mut self, ended: &mut Vec<Completion>) -> Result<(), OfiError> {
        // An injected message that fails has no context.
        let mut add = |context: Context, result| {
            ended.extend(
                NonNull::new(context.cast()).map(|it| Completion { slot: Slot(it), result }),
            );
        };
        let (cq, mut entries) = (self.cq.get(), MaybeUninit::<[CqEntry; COMPLETIONS]>::uninit());
        let first = entries.as_mut_ptr().cast::<CqEntry>();
        // SAFETY: the queue fills as many entries as it says, and each context is a slot's. An
        // error's entry has room behind it for the fields of later releases.
        unsafe {
            match ((*(*cq).ops).read)(cq, first, COMPLETIONS) as c_int {
                count @ 0.. => std::slice::from_raw_parts(first, count as usize)
                    .iter()
                    .for_each(|entry| add(entry.op_context, Ok(entry.len))),
                code if -code == FI_EAGAIN || -code == FI_EINTR => {}
                code if -code == FI_EAVAIL => {
                    let mut error: [CqError; 2] = std::mem::zeroed();
                    if ((*(*cq).ops).readerr)(cq, error.as_mut_ptr(), 0) > 0 {
                        add(error[0].op_context, Err(error[0].err));
                    }
                }
                code => return Err(self.provider.error("fi_cq_read", code)),
            }
        }
        Ok(())
    }
}

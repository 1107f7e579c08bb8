//! A reliable-datagram endpoint with its queue, its addresses and its packet buffers.

mod object;
mod operations;
mod slot;

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::null_mut;

use object::Object;
pub use object::Region;
pub use operations::{Completion, Posted};
use slot::Block;
pub use slot::Slot;

use super::library::{OfiError, as_guest, sized_for};
use super::provider::{Provider, Wish};
use super::sys::*;
use crate::net::Card;

/// The most that `ofi_rxm` sends without a protocol of its own.
const PACKET: usize = 16 << 10;
const RECEIVES: usize = 128;
/// The most sends and writes that callers may have outstanding. The queue has room for these.
pub const MAX_POSTED: usize = 1024;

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
}

//! Starting receives, sends and writes, and collecting those that have ended.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

use super::{Endpoint, PACKET, Region, Slot};
use crate::ofi::library::OfiError;
use crate::ofi::sys::*;

/// One read of the queue lets `ofi_rxm` take in up to 32 packets. Reading fewer would use up the
/// receives, and have it keep the rest in a pool of its own.
const COMPLETIONS: usize = 64;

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

impl Endpoint {
    fn judge(&mut self, call: &'static str, code: isize, slot: Slot) -> Posted {
        match -code as c_int {
            0 => Posted::Started,
            FI_EAGAIN => Posted::Later(slot),
            code => Posted::Failed(slot, self.provider.error(call, code)),
        }
    }

    pub(in crate::ofi) fn receive(&mut self, slot: Slot) -> Posted {
        let (ep, (bytes, descriptor, context)) = (self.ep.get(), slot.parts());
        let len = self.packet_size();
        // SAFETY: the slot has that many bytes, and is the provider's until it completes.
        let code =
            unsafe { ((*(*ep).msg).recv)(ep, bytes, len, descriptor, FI_ADDR_UNSPEC, context) };
        self.judge("fi_recv", code, slot)
    }

    /// Sends the slot's first `len` bytes.
    pub(in crate::ofi) fn send(&mut self, slot: Slot, len: usize, to: u64) -> Posted {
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
    pub(in crate::ofi) unsafe fn write(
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
    pub(in crate::ofi) fn complete(&mut self, ended: &mut Vec<Completion>) -> Result<(), OfiError> {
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

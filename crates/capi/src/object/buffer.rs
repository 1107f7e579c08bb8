//! The buffers that a program attaches for buffered sends.

use std::ffi::c_void;
use std::sync::Arc;

use muster_engine::{BSEND_OVERHEAD, Comm, RequestId, SendPool};
use parking_lot::Mutex;

use super::{comm, request};
use crate::abi::*;
use crate::arg::{Arg, Int, Out};
use crate::callback::Opaque;
use crate::error::{Result, ensure};
use crate::runtime::engine;

const _: () = assert!(BSEND_OVERHEAD <= MPI_BSEND_OVERHEAD as usize);

/// The process's own.
pub static OF_PROCESS: Attachment = Attachment::new();

/// The place for an object's buffer.
pub struct Attachment(Mutex<Option<Attached>>);

struct Attached {
    pool: Arc<SendPool>,
    address: Opaque,
    size: i64,
}

/// The room for a buffered send on `comm`. Only the nearest buffer counts, even if it is full.
pub fn pool_for(comm: &Comm) -> Arc<SendPool> {
    let of_session = || comm::session(comm)?.buffer.pool();
    let nearest =
        comm::extras(comm).buffer.pool().or_else(of_session).or_else(|| OF_PROCESS.pool());
    nearest.unwrap_or_else(|| SendPool::new(0))
}

impl Attachment {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn pool(&self) -> Option<Arc<SendPool>> {
        self.0.lock().as_ref().map(|attached| Arc::clone(&attached.pool))
    }

    pub fn attach(&self, buffer: Arg<*mut c_void>, size: Arg<i64>) -> Result {
        let (capacity, size) = match buffer.get().addr() {
            MPI_BUFFER_AUTOMATIC => (usize::MAX, 0),
            _ => (size.natural(MPI_ERR_ARG)?, size.get()),
        };
        ensure!(
            capacity == 0 || !buffer.get().is_null(),
            MPI_ERR_BUFFER,
            "buffer is a null pointer"
        );
        let mut attached = self.0.lock();
        ensure!(attached.is_none(), MPI_ERR_BUFFER, "a buffer is attached already");
        *attached =
            Some(Attached { pool: SendPool::new(capacity), address: Opaque(buffer.get()), size });
        Ok(())
    }

    /// With nothing attached it gives a null buffer, which libraries rely on to save and restore one.
    pub fn detach(&self, buffer_addr: Out<*mut c_void>, size: Out<impl Int>) -> Result {
        let attached = self.0.lock().take();
        if let Some(attached) = &attached {
            engine().wait_until(|| attached.pool.is_empty().then_some(()));
        }
        buffer_addr
            .set(attached.as_ref().map_or(std::ptr::null_mut(), |attached| attached.address.0));
        size.put_or_undefined(Some(attached.map_or(0, |attached| attached.size)))
    }

    fn start_flush(&self) -> Result<RequestId> {
        Ok(self.pool().map_or(Ok(RequestId::SENT), |pool| engine().flush(&pool))?)
    }

    pub fn flush(&self) -> Result {
        Ok(engine().wait(self.start_flush()?).map(drop)?)
    }

    pub fn iflush(&self, request: Out<MPI_Request>) -> Result {
        request.put(request::plain(self.start_flush()?))
    }
}

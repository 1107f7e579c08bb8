//! A client of PMIx, through the real libpmix.

mod library;
mod sys;

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::store::{Place, Store};
use muster_transport::net::above_stdio;
use muster_transport::without_signals;
use sys::{ByteObject, Data, Info, Opaque, Proc, Status, Value};

/// The far end of the lifeline. An event handler gets no argument of ours.
static SERVER: OnceLock<OwnedFd> = OnceLock::new();

pub struct Pmix {
    call: sys::Functions,
    me: Proc,
    lifeline: OwnedFd,
}

enum Found {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Pmix {
    pub fn open(lookup: impl Fn(&str) -> Option<String>) -> io::Result<(Place, Self)> {
        let (lifeline, server) = UnixStream::pair()?;
        let (lifeline, server) = (above_stdio(lifeline.into())?, above_stdio(server.into())?);
        SERVER.get_or_init(|| server);
        let me = Proc { nspace: [0; 256], rank: 0 };
        let mut pmix = Self { call: library::load(lookup)?, me, lifeline };
        // It starts a thread, which writes to a socket without MSG_NOSIGNAL.
        // SAFETY: `me` is writable, and no attributes are given.
        let status = without_signals(|| unsafe { (pmix.call.init)(&mut pmix.me, null_mut(), 0) });
        pmix.check("PMIx_Init", status)?;

        static LOST: [Status; 2] = [sys::ERR_LOST_CONNECTION, sys::ERR_LOST_CONNECTION_TO_SERVER];
        let (register, none) = (pmix.call.register_event_handler, null_mut());
        // SAFETY: the codes and the handler last for ever, and the rest may be null.
        unsafe { register(LOST.as_ptr(), LOST.len(), null_mut(), 0, hang_up, none, none) };

        let number = |rank, key, attributes| match pmix.find(rank, key, attributes)? {
            Found::Number(number) => Ok(number as usize),
            _ => Err(io::Error::other(format!("PMIx's {key:?} is no number"))),
        };
        let (rank, if_known) = (pmix.me.rank, [Info::flag(sys::OPTIONAL)]);
        let size = number(sys::RANK_WILDCARD, sys::JOB_SIZE, &[])?;
        let appnum = number(rank, sys::APPNUM, &if_known).ok();
        let universe = number(sys::RANK_WILDCARD, sys::UNIV_SIZE, &if_known).ok();
        Ok((Place::new(rank as usize, size, appnum, universe), pmix))
    }

    fn check(&self, call: &str, status: Status) -> io::Result<()> {
        if status == sys::SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static string for any number.
        let name = unsafe { CStr::from_ptr((self.call.error_string)(status)) };
        Err(io::Error::other(format!("{call} failed with {}", name.to_string_lossy())))
    }

    fn find(&self, rank: u32, key: &CStr, attributes: &[Info]) -> io::Result<Found> {
        let (owner, mut value) = (Proc { rank, ..self.me }, null_mut::<Value>());
        let list = attributes.first().map_or(null(), std::ptr::from_ref);
        // SAFETY: the arguments outlive the call. On success the value is ours, holds the member
        // that its kind names, and came from malloc as did its bytes.
        unsafe {
            let status = (self.call.get)(&owner, key.as_ptr(), list, attributes.len(), &mut value);
            self.check(&format!("PMIx_Get of {key:?}"), status)?;
            let found = match value.as_ref() {
                Some(Value { kind: sys::UINT32, data }) => Found::Number(data.uint32),
                Some(Value { kind: sys::BYTE_OBJECT, data }) if !data.bo.bytes.is_null() => {
                    let bytes = std::slice::from_raw_parts(data.bo.bytes, data.bo.size).to_vec();
                    libc::free(data.bo.bytes.cast());
                    Found::Bytes(bytes)
                }
                _ => Found::Other,
            };
            libc::free(value.cast());
            Ok(found)
        }
    }
}

unsafe extern "C" fn hang_up(
    _handler: usize,
    _event: Status,
    _source: *const Proc,
    _details: *mut Info,
    _details_len: usize,
    _results: *mut Info,
    _results_len: usize,
    handled: Option<sys::Handled>,
    context: Opaque,
) {
    if let Some(server) = SERVER.get() {
        let _ = rustix::net::shutdown(server, rustix::net::Shutdown::Both);
    }
    if let Some(handled) = handled {
        // SAFETY: a handler must call this once, with the context that it was given.
        unsafe {
            handled(sys::EVENT_ACTION_COMPLETE, null_mut(), 0, null_mut(), null_mut(), context)
        };
    }
}

impl Store for Pmix {
    fn put(&self, key: &str, value: &[u8]) -> io::Result<()> {
        let (key, mut data) = (CString::new(key)?, Data { whole: [0; 3] });
        data.bo = ByteObject { bytes: value.as_ptr().cast_mut(), size: value.len() };
        let mut value = Value { kind: sys::BYTE_OBJECT, data };
        // SAFETY: it only reads the key and the value, and keeps copies.
        self.check("PMIx_Put", unsafe { (self.call.put)(sys::GLOBAL, key.as_ptr(), &mut value) })?;
        // SAFETY: the library is initialized.
        self.check("PMIx_Commit", unsafe { (self.call.commit)() })
    }

    fn fence(&self) -> io::Result<()> {
        let all = Proc { rank: sys::RANK_WILDCARD, ..self.me };
        // SAFETY: both lists have one element, and outlive the call.
        let status = unsafe { (self.call.fence)(&all, 1, &Info::flag(sys::COLLECT_DATA), 1) };
        self.check("PMIx_Fence", status)
    }

    fn get(&self, rank: usize, key: &str) -> io::Result<Vec<u8>> {
        match self.find(rank as u32, &CString::new(key)?, &[])? {
            Found::Bytes(bytes) => Ok(bytes),
            _ => Err(io::Error::other(format!("PMIx's {key:?} is not what Muster stored"))),
        }
    }

    fn finalize(&self) -> io::Result<()> {
        // SAFETY: no attributes are given.
        self.check("PMIx_Finalize", unsafe { (self.call.finalize)(null(), 0) })
    }

    fn abort(&self, status: u8) {
        // SAFETY: the message is a C string, and no list of processes means all.
        unsafe { (self.call.abort)(status.into(), c"MPI_Abort".as_ptr(), null_mut(), 0) };
    }

    fn keeps_status(&self) -> bool {
        true
    }

    fn lifeline(&self) -> BorrowedFd<'_> {
        self.lifeline.as_fd()
    }
}

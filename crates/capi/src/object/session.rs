//! Sessions.

use std::ffi::c_int;
use std::sync::Arc;

use parking_lot::Mutex;

use super::buffer::Attachment;
use super::errhandler::Handler;
use crate::abi::*;
use crate::arg::Arg;
use crate::error::Result;
use crate::table::{Kind, Table};

pub static SESSIONS: Table<Session> = Table::new(Kind {
    number: 10,
    noun: "a session",
    class: MPI_ERR_SESSION,
    null: MPI_SESSION_NULL,
});

pub struct Session {
    pub handler: Mutex<Handler>,
    pub thread_level: c_int,
    pub buffer: Attachment,
}

/// The session that a group or a communicator is derived from, unless that is the World Model.
pub type Ancestor = Option<Arc<Session>>;

pub fn get(handle: Arg<MPI_Session>) -> Result<Arc<Session>> {
    Ok(Arc::clone(&*SESSIONS.get(handle)?))
}

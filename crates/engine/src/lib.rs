//! What MPI's operations mean: requests, matching, communicators and collectives.
//!
//! An [`Engine`] is a value, whose state is in no global. It touches users' buffers and one
//! transport. Only `idle`, `lock`, `background`, `rma` and the roll call read a clock, sleep or map
//! memory, so the simulator can step any number of engines in one thread.

mod background;
mod buffer;
pub mod coll;
mod comm;
mod counters;
mod dynamic;
mod engine;
mod error;
mod fault;
mod group;
mod idle;
mod lock;
mod outside;
mod p2p;
mod request;
pub mod rma;
mod state;
mod task;
pub mod watch;

pub use background::{Background, DISK_THREAD, OWN_THREADS, WATCH_THREAD, spawn_without_signals};
pub use buffer::{Blocks, Buffer};
pub use comm::{Comm, Split};
pub use counters::Counters;
pub use dynamic::Bridge;
pub use engine::{Config, Engine};
pub use error::{Error, Failure, Result};
pub use group::{Group, Similarity};
pub use muster_transport::{Process, will_read};
pub use muster_watch::Role;
pub use p2p::{
    BSEND_OVERHEAD, Message, Mode, Purpose, SendPool, SendRecv, Source, TAG_UB, partitioned,
};
pub use request::{MAX_REQUESTS, Outcome, RequestId, Status};

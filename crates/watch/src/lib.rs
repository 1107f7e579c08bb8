//! What ranks tell `mpiexec` of themselves, and what follows from it: the proof of a deadlock, and
//! the reports. It is pure computation, shared by the ranks, the launcher and the simulator.

mod judge;
mod message;
mod portrait;
mod ranks;
pub mod report;

pub use judge::{Blockage, Doubt, Judge, Testimony, Trial};
pub use message::{
    Absence, Answer, MAX_PACKET, News, Passage, Question, Record, TRACE_BYTES, Tally, TraceMark,
};
pub use portrait::{
    Activity, Awaited, Depths, Frame, Lock, Message, Peer, Portrait, Role, Venue, Wait, Waiter,
};
pub use ranks::Ranks;

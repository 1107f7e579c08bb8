//! Many real engines in one thread, on a seeded network.
//!
//! A [`Job`] runs one `async` program on every rank. Time is a number, and everything that varies
//! follows from the job's seed. A run fails if it stalls, if an engine is left holding anything, or
//! if [`Memory`] is written after it was retired. The checks are this crate's tests, and
//! [`each_seed`] prints the command that replays one that fails.

mod disk;
mod job;
mod memory;
mod network;
mod rank;
mod replay;
mod schedule;
mod watcher;
mod world;

pub use disk::{Call, Disk, Mishap, Platter};
pub use job::{Ending, Fault, Job, Kill};
pub use memory::{Layout, Memory, combine_words};
pub use network::{Conditions, Traffic};
pub use rank::Rank;
pub use replay::each_seed;
pub use watcher::Findings;

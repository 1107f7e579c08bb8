//! Safe MPI for Rust, with a launcher built in and no C library to install.
//!
//! # A first program
//!
//! [`run`] starts copies of the program, the *ranks*, and calls a closure in each. Its argument
//! is the *communicator* that holds them all. So this needs only `cargo run`:
//!
//! ```
//! use muster_mpi::Op;
//!
//! muster_mpi::run(4, |world| {
//!     let sum = world.allreduce_one(world.rank() + 1, Op::SUM)?;
//!     assert_eq!(sum, 1 + 2 + 3 + 4);
//!     Ok(())
//! });
//! ```
//!
//! Under `mpiexec` or `srun` the same binary joins that job instead, whatever its size, and may
//! share it with ranks in C, Fortran or Python. If one rank panics or returns an error, the whole
//! job ends with the message and the rank.
//!
//! # Messages
//!
//! A message is a slice of [`Plain`] items, with a tag to tell it from others. A receive names a
//! source and a tag, or takes [`Any`]. A struct becomes plain with one derive.
//!
//! ```
//! use muster_mpi::Any;
//! use muster_mpi::zerocopy::{FromBytes, Immutable, IntoBytes};
//!
//! #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
//! #[zerocopy(crate = "muster_mpi::zerocopy")] // unless you depend on zerocopy yourself
//! #[repr(C)]
//! struct Particle {
//!     position: [f64; 3],
//!     id: u64,
//! }
//!
//! muster_mpi::run(2, |world| {
//!     if world.rank() == 0 {
//!         world.send(&[Particle { position: [0.0; 3], id: 7 }; 100], 1, 0)?;
//!     } else {
//!         let (particles, status) = world.recv_vec::<Particle>(Any, Any)?;
//!         assert_eq!((particles.len(), particles[0].id, status.source), (100, 7, 0));
//!     }
//!     Ok(())
//! });
//! ```
//!
//! With the feature `serde`, `Comm::send_value` and its kin take strings, maps and any other value.
//!
//! # Collectives
//!
//! All ranks of a communicator make a collective call together, such as [`Comm::bcast`],
//! [`Comm::gather`] or [`Comm::allreduce`]. A reduction takes an [`Op`]: a built-in one, or a closure.
//!
//! ```
//! use muster_mpi::Op;
//!
//! muster_mpi::run(3, |world| {
//!     let own = [world.rank() as f64, 10.0];
//!     let range = Op::commutative(|a: [f64; 2], b| [a[0].min(b[0]), a[1].max(b[1])]);
//!     assert_eq!(world.allreduce_one(own, range)?, [0.0, 10.0]);
//!     Ok(())
//! });
//! ```
//!
//! # Computing while data moves
//!
//! Calls that begin with `i` return a [`Request`] at once. They either own their buffer, such as a
//! `Vec`, or borrow it through a [`scope`], which ends only when its operations have. Either way
//! the compiler keeps you away from memory that is still in use.
//!
//! ```
//! muster_mpi::run(4, |world| {
//!     let (rank, size) = (world.rank(), world.size());
//!     let (edge, mut halo) = ([rank; 8], [0; 8]);
//!     muster_mpi::scope(|scope| {
//!         world.irecv(scope.lend_mut(&mut halo), (rank + size - 1) % size, 0)?;
//!         world.isend(scope.lend(&edge), (rank + 1) % size, 0)?;
//!         // Compute here.
//!         Ok(())
//!     })?;
//!     assert_eq!(halo, [(rank + size - 1) % size; 8]);
//!     Ok(())
//! });
//! ```
//!
//! # Surviving dead ranks
//!
//! In a [fault-tolerant](Job::fault_tolerant) job a death is an [`Error`] like any other. A rank that
//! sees one [revokes](Comm::revoke) the communicator, which frees those that wait for it. Then all
//! [agree](Comm::agree) on whether the step has worked, and if not they [shrink](Comm::shrink) and try again.
//!
//! ```
//! use muster_mpi::{Error, Job, Op};
//!
//! Job::new(4).fault_tolerant().run(|mut comm| {
//!     if comm.rank() == 2 {
//!         std::process::exit(1);
//!     }
//!     let survivors = loop {
//!         let count = comm.allreduce_one(1, Op::SUM);
//!         match count {
//!             Ok(_) | Err(Error::Revoked) => {}
//!             Err(Error::ProcFailed { .. }) => comm.revoke()?,
//!             Err(other) => return Err(other.into()),
//!         }
//!         match comm.agree(count.is_ok()) {
//!             Ok(true) => break count?,
//!             _ => comm = comm.shrink()?,
//!         }
//!     };
//!     assert_eq!(survivors, 3);
//!     Ok(())
//! });
//! ```
//!
//! # Tests
//!
//! Inside a `#[test]`, call [`test()`] in place of [`run`]. An assertion that fails on any rank fails
//! the test, under `cargo test` and under nextest.
//!
//! A job that deadlocks ends after five seconds, with a report of each rank's call and its line.
//! [`Comm::set_name`] makes that easier to read.
//!
//! # What else there is
//!
//! | For | See |
//! |---|---|
//! | Subsets of the ranks, and pairs of groups | [`Comm::split`], [`Group`], [`Comm::intercomm_create`] |
//! | Looking at a message before receiving it | [`Comm::probe`], [`Comm::mprobe`] |
//! | One file that all ranks read and write | [`File`] |
//! | Memory that other ranks read and write | [`Window`] |
//! | Starting more processes | [`Comm::spawn`] |
//!
//! Any thread may use any communicator. As always in MPI, the collective calls on one communicator
//! must come in the same order at all ranks, and so from one thread at a time.

#![deny(missing_docs)]

mod buffer;
mod coll;
mod comm;
mod data;
mod error;
mod fault;
mod file;
mod group;
mod job;
mod loan;
mod message;
mod op;
mod p2p;
mod process;
pub mod request;
mod scope;
mod spawn;
mod tracking;
#[cfg(feature = "serde")]
mod value;
mod view;
mod window;

pub use buffer::{Buffer, BufferMut, Lent, LentMut};
pub use coll::Root;
pub use comm::Comm;
pub use data::{Integer, Number, Plain};
pub use error::{Error, Result};
pub use fault::Agreement;
pub use file::{File, OpenOptions, Position};
pub use group::Group;
pub use job::{Job, Outcome, run, test};
pub use message::{Envelope, Message};
pub use op::Op;
pub use p2p::{Any, Source, Status, Tag};
pub use process::{abort, is_fault_tolerant, universe_size};
pub use request::{Request, wait_all, wait_any};
pub use scope::{Scope, scope};
pub use spawn::Program;
pub use view::View;
pub use window::{Lock, Window};
pub use zerocopy;

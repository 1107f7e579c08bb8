//! Files: views, pointers, and independent and two-phase reads and writes.
//!
//! It touches an engine and one [`FileSystem`]. Only `posix` makes system calls, so the simulator
//! runs everything else on files of its own.

mod access;
mod arrangement;
mod coverage;
mod direct;
mod disk;
mod domains;
mod error;
mod file;
mod hints;
mod layout;
mod memory;
mod open;
mod piece;
mod plan;
mod posix;
mod shared;
mod system;
mod turn;
mod two_phase;
mod verdict;
mod view;

pub use access::{Access, Direction, Position};
pub use error::{Class, Error, Result};
pub use file::{File, Whence};
pub use hints::Hints;
pub use memory::Stage;
pub use open::{Amode, Opening, delete};
pub use posix::Posix;
pub use system::{FileSystem, Job, Kind, OpenFlags, Storage, Stripes};
pub use view::View;

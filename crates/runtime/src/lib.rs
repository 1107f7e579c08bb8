//! A process's life in its job: joining, spawning, meeting other jobs, and leaving.
//!
//! It ties an engine to what `bootstrap` finds, for the C and the Rust API alike. A [`Runtime`] is
//! a value: the API that holds it has the globals.

mod error;
mod info;
mod keys;
mod meeting;
mod parents;
mod runtime;
mod spawn;

pub use error::{Class, Error, Result};
pub use info::Info;
pub use keys::Request;
pub use parents::Parents;
pub use runtime::{Runtime, Threads};
pub use spawn::{Count, Spawned, Wish};

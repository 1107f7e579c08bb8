//! Communicators whose members come from several worlds.

mod meet;
mod ties;
mod worlds;

pub use meet::Bridge;
pub(crate) use ties::Ties;
pub(crate) use worlds::{Words, Worlds};

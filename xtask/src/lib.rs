//! The project's own commands, one module each. It runs Cargo and writes only to the target
//! directory and to a prefix that the user names. The tests use it to stage an install.

pub mod bench;
pub mod conformance;
pub mod dist;
pub mod install;
pub mod outside;
pub mod run;
pub mod soak;
pub mod test;
pub mod venv;
pub mod workspace;

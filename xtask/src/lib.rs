//! The project's own commands, one module each. They keep their files under the target directory,
//! unless the user names a place. The tests use this library to stage an install.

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

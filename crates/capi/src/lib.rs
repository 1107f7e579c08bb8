//! The C API: handles, argument checks and error handlers over one engine.
//!
//! This source is compiled once for each ABI, by a package that generates `abi` and `exports` from
//! the table in `spec/`. It holds all of the library's globals. It is a guest in its process: no
//! signal handlers, no allocator hooks, and no call to a name that it exports.

mod abi;
mod api;
mod arg;
mod callback;
mod check;
mod code;
mod entry;
mod error;
mod hardware;
mod memory;
mod model;
mod object;
mod runtime;
mod settings;
mod table;
mod tracking;

/// `MPI_` and `PMPI_` functions, which wrap their arguments and call into `api`.
mod exports {
    use crate::abi::*;
    use crate::arg::{Arg, Out};
    use crate::entry::{Needs, Origin};

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

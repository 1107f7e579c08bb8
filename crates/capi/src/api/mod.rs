//! What each function of the standard means. `MPI_Comm_rank` and its `_c` form, if it has one,
//! call `comm_rank`, with the parameters that `spec/` lists.

#![expect(clippy::too_many_arguments, reason = "the signatures are the standard's")]

mod abi;
mod attribute;
mod batch;
mod blocks;
mod buffer;
mod cartesian;
mod collective;
mod comm;
mod completion;
mod convert;
mod datatype;
mod dims;
mod environment;
mod epoch;
mod errors;
mod fault;
mod file;
mod file_access;
#[cfg(abi = "mpich")]
mod fortran;
mod gpu;
mod graph;
mod group;
mod hardware;
mod info;
mod neighbor;
mod one_sided;
mod op;
mod p2p;
mod pack;
mod partitioned;
mod probe;
mod process;
mod session;
mod status;
mod tool;
mod topology;
mod type_create;
mod window;

#[cfg(abi = "mpich")]
pub use fortran::*;
pub use {
    abi::*, attribute::*, batch::*, buffer::*, cartesian::*, collective::*, comm::*, completion::*,
    convert::*, datatype::*, dims::*, environment::*, epoch::*, errors::*, fault::*, file::*,
    file_access::*, gpu::*, graph::*, group::*, hardware::*, info::*, neighbor::*, one_sided::*,
    op::*, p2p::*, pack::*, partitioned::*, probe::*, process::*, session::*, status::*, tool::*,
    topology::*, type_create::*, window::*,
};

/// What nearly every function here needs.
mod prelude {
    pub use std::ffi::{c_char, c_int, c_void};

    pub use crate::abi::*;
    pub use crate::arg::{Arg, Int, Out};
    pub(crate) use crate::error::{Error, Result, ensure, error};
    pub use crate::runtime::engine;

    pub type Input = Arg<*const c_void>;
    pub type Output = Arg<*mut c_void>;
    pub type Text = Arg<*const c_char>;
    pub type Count = Arg<i64>;
    pub type TypeArg = Arg<MPI_Datatype>;
    pub type CommArg = Arg<MPI_Comm>;
    pub type GroupArg = Arg<MPI_Group>;
    pub type OpArg = Arg<MPI_Op>;
    pub type StatusArg = Arg<*mut MPI_Status>;
}

//! Type maps, packing and reduction kernels.
//!
//! Pure computation: this crate touches only the buffers it is handed. A [`Datatype`] keeps its
//! bounds, a loop program that says where its bytes lie, and a signature that says what they are.
//! Names, attributes, envelopes and the committed flag belong to the language bindings.

mod address;
mod array;
mod basic;
mod bounds;
mod construct;
mod cursor;
mod datatype;
mod error;
mod external32;
mod portable;
mod program;
mod reduce;
mod shared;
mod signature;
mod transfer;
mod walk;

pub use address::displaced;
pub use array::{Distribution, Order};
pub use basic::{Basic, TypeClass};
pub use cursor::{Cursor, copy};
pub use datatype::{Datatype, MAX_DEPTH};
pub use error::Error;
pub use reduce::{Kernel, Op};

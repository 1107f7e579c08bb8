//! The operation of a reduction.

use std::fmt::Debug;
use std::sync::Arc;

use muster_datatype::Kernel;

use crate::Buffer;

/// An operation that a program supplies. It is called with no lock held, on any of the program's
/// threads that is in MPI.
pub trait UserFunction: Debug + Send + Sync {
    fn commutes(&self) -> bool;

    /// Sets each item of `right` to that of `left` combined with it.
    fn apply(&self, left: &Buffer, right: &Buffer);
}

/// An associative operation on the items of one datatype.
#[derive(Clone, Debug)]
pub enum Reduction {
    Predefined(Kernel),
    User(Arc<dyn UserFunction>),
}

impl Reduction {
    pub(super) fn commutes(&self) -> bool {
        match self {
            Self::Predefined(_) => true,
            Self::User(function) => function.commutes(),
        }
    }

    /// Sets `out` to `left` combined with `right`. `out` may be either; if it is `left`, then
    /// `right` may be overwritten too.
    #[inline]
    pub fn combine(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        match self {
            _ if out.size() == 0 => {}
            Self::Predefined(kernel) => out.reduce(*kernel, left, right),
            Self::User(function) if out.is(right) => function.apply(left, out),
            Self::User(function) if out.is(left) => {
                function.apply(left, right);
                out.copy_from(right);
            }
            Self::User(function) => {
                out.copy_from(right);
                function.apply(left, out);
            }
        }
    }
}

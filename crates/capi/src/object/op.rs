//! Reduction operations.

use std::fmt;
use std::sync::Arc;

use muster_datatype::{Datatype, Kernel, Op};
use muster_engine::Buffer;
use muster_engine::coll::{Reduction, UserFunction};

use super::datatype::{DATATYPES, Object};
use crate::abi::*;
use crate::arg::Arg;
use crate::callback::OpFunction;
use crate::error::{Error, Result, ensure};
use crate::table::{Held, Kind, Table};

pub static OPS: Table<UserOp> =
    Table::new(Kind { number: 6, noun: "an operation", class: MPI_ERR_OP, null: MPI_OP_NULL });

#[derive(Clone, Copy)]
pub struct UserOp {
    pub function: OpFunction,
    pub commutes: bool,
}

/// An operation in use. The program may free both it and the datatype before the reduction ends.
struct Bound(UserOp, Held<Object>);

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a user-defined operation")
    }
}

impl UserFunction for Bound {
    fn commutes(&self) -> bool {
        self.0.commutes
    }

    fn apply(&self, left: &Buffer, right: &Buffer) {
        self.0.function.apply(left, right, self.1.handle());
    }
}

#[inline]
pub fn predefined(handle: MPI_Op) -> Option<Op> {
    Some(match handle {
        MPI_MAX => Op::Max,
        MPI_MIN => Op::Min,
        MPI_SUM => Op::Sum,
        MPI_PROD => Op::Prod,
        MPI_LAND => Op::Land,
        MPI_BAND => Op::Band,
        MPI_LOR => Op::Lor,
        MPI_BOR => Op::Bor,
        MPI_LXOR => Op::Lxor,
        MPI_BXOR => Op::Bxor,
        MPI_MINLOC => Op::Minloc,
        MPI_MAXLOC => Op::Maxloc,
        MPI_REPLACE => Op::Replace,
        MPI_NO_OP => Op::NoOp,
        _ => return None,
    })
}

/// The operation as it applies to the datatype that has the handle `datatype` and the map `map`.
#[inline]
pub fn reduction(
    handle: Arg<MPI_Op>,
    datatype: Arg<MPI_Datatype>,
    map: &Datatype,
) -> Result<Reduction> {
    let Some(op) = predefined(handle.get()) else {
        let bound = Bound(**OPS.get(handle)?, DATATYPES.hold(datatype.get()));
        return Ok(Reduction::User(Arc::new(bound)));
    };
    let name = handle.name();
    ensure!(
        !matches!(op, Op::Replace | Op::NoOp),
        MPI_ERR_OP,
        "{name} is {}, which serves only one-sided calls",
        op.name()
    );
    Kernel::new(op, map).map(Reduction::Predefined).map_err(|cause| Error::from(cause).about(name))
}

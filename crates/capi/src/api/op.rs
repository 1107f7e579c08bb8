//! User-defined operations, and reductions within one process.

use muster_datatype::Op;

use super::prelude::*;
use crate::callback::OpFunction;
use crate::memory::buffer;
use crate::object::op::{self, OPS, UserOp};

fn create(function: OpFunction, commute: Arg<c_int>, op: Out<MPI_Op>) -> Result {
    let is_null = matches!(function, OpFunction::Int(None) | OpFunction::Count(None));
    ensure!(!is_null, MPI_ERR_ARG, "user_fn is a null pointer");
    op.put(OPS.insert(UserOp { function, commutes: commute.get() != 0 })?)
}

pub fn op_create(user_fn: Arg<MPI_User_function>, commute: Arg<c_int>, op: Out<MPI_Op>) -> Result {
    create(OpFunction::Int(user_fn.get()), commute, op)
}

pub fn op_create_c(
    user_fn: Arg<MPI_User_function_c>,
    commute: Arg<c_int>,
    op: Out<MPI_Op>,
) -> Result {
    create(OpFunction::Count(user_fn.get()), commute, op)
}

pub fn op_free(op: Out<MPI_Op>) -> Result {
    OPS.get(op.get())?;
    OPS.release(op.get().get());
    op.put(MPI_OP_NULL)
}

pub fn op_commutative(op: OpArg, commute: Out<c_int>) -> Result {
    let commutes = match op::predefined(op.get()) {
        Some(op) => !matches!(op, Op::Replace | Op::NoOp),
        None => OPS.get(op)?.commutes,
    };
    commute.put(commutes.into())
}

pub fn reduce_local(
    inbuf: Input,
    inoutbuf: Output,
    count: Count,
    datatype: TypeArg,
    op: OpArg,
) -> Result {
    let (left, right) = (buffer(inbuf, count, datatype)?, buffer(inoutbuf, count, datatype)?);
    super::collective::check_apart(Some(&left), &right)?;
    op::reduction(op, datatype, left.datatype())?.combine(&left, &right, &right);
    Ok(())
}

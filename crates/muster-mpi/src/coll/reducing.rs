//! The collectives that combine data.

use muster_engine::Buffer;
use muster_engine::coll::{Collective, Reduction};

use super::{Root, check_counts};
use crate::error::ensure;
use crate::tracking::Call;
use crate::{Comm, Op, Plain, Result};

#[inline(always)]
fn check_alike<T>(operands: &[T], results: &[T]) -> Result {
    let (given, room) = (operands.len(), results.len());
    ensure!(given == room, Argument, "there are {given} operands, but room for {room} results");
    Ok(())
}

/// # Reductions
///
/// Each combines the ranks' operands item by item. On an intercommunicator a group gets the
/// result of the other.
///
/// ```
/// use muster_mpi::Op;
///
/// muster_mpi::run(4, |world| {
///     let mut histogram = [0_u32; 2];
///     histogram[world.rank() % 2] += 1;
///     world.allreduce_in_place(&mut histogram, Op::SUM)?;
///     assert_eq!(histogram, [2, 2]);
///
///     // Where this rank's ten items begin among those of all.
///     let mut offset = [0];
///     world.exscan(&[10], &mut offset, Op::SUM)?;
///     assert_eq!(offset, [10 * world.rank()]);
///     Ok(())
/// });
/// ```
impl Comm {
    #[inline(always)]
    fn reduction<T: Plain>(
        &self,
        (operands, results): (Option<&[T]>, &mut [T]),
        op: Op<T>,
        describe: impl FnOnce(Option<Buffer>, Buffer, Reduction) -> Collective,
    ) -> Result {
        self.collective(
            #[inline(always)]
            |loan| {
                // SAFETY: the buffers get its datatype, and a blocking collective keeps nothing.
                let (op, item) = unsafe { op.into_parts() };
                let send = operands.map(|operands| loan.typed_input(operands, Some(&item)));
                Ok(describe(send, loan.typed_output(results, Some(&item)), op))
            },
        )
    }

    /// Gives the root the results.
    #[track_caller]
    pub fn reduce<T: Plain>(
        &self,
        operands: &[T],
        results: &mut [T],
        op: Op<T>,
        root: impl Into<Root>,
    ) -> Result {
        let _visit = self.visit(Call::Reduce);
        let role = self.role(root)?;
        if role.is_root && role.has_block {
            check_alike(operands, results)?;
        }
        let results = if role.is_root { results } else { &mut [] };
        self.reduction((role.has_block.then_some(operands), results), op, |send, recv, op| {
            Collective::Reduce { send, recv, op, root: role.root }
        })
    }

    /// [`Self::reduce`] of one item. Only the root gets the result.
    #[track_caller]
    pub fn reduce_one<T: Plain>(
        &self,
        item: T,
        op: Op<T>,
        root: impl Into<Root>,
    ) -> Result<Option<T>> {
        let (root, mut result) = (root.into(), [item]);
        self.reduce(&[item], &mut result, op, root)?;
        Ok(self.role(root)?.is_root.then_some(result[0]))
    }

    /// Gives every rank the results.
    #[inline]
    #[track_caller]
    pub fn allreduce<T: Plain>(&self, operands: &[T], results: &mut [T], op: Op<T>) -> Result {
        let _visit = self.visit(Call::Allreduce);
        check_alike(operands, results)?;
        let call = |send, recv, op| Collective::Allreduce { send, recv, op };
        self.reduction((Some(operands), results), op, call)
    }

    /// [`Self::allreduce`] whose results replace its operands.
    #[inline]
    #[track_caller]
    pub fn allreduce_in_place<T: Plain>(&self, items: &mut [T], op: Op<T>) -> Result {
        let _visit = self.visit(Call::Allreduce);
        self.check_intra("call in place")?;
        self.reduction((None, items), op, |send, recv, op| Collective::Allreduce { send, recv, op })
    }

    /// [`Self::allreduce`] of one item.
    #[inline]
    #[track_caller]
    pub fn allreduce_one<T: Plain>(&self, item: T, op: Op<T>) -> Result<T> {
        let mut result = [item];
        self.allreduce(&[item], &mut result, op).map(|()| result[0])
    }

    /// Gives each rank of this group its block of the results. `counts` has their lengths.
    #[track_caller]
    pub fn reduce_scatter<T: Plain>(
        &self,
        operands: &[T],
        block: &mut [T],
        counts: &[usize],
        op: Op<T>,
    ) -> Result {
        let _visit = self.visit(Call::Reduce_scatter);
        check_counts(counts, self.size(), operands.len())?;
        let (count, room) = (counts[self.rank()], block.len());
        ensure!(count == room, Argument, "this rank gets {count} results, but has room for {room}");
        self.reduction((Some(operands), block), op, |send, recv, op| {
            let send = send.expect("the operands are given");
            Collective::ReduceScatter { send, recv, counts: counts.to_vec(), op }
        })
    }

    /// Gives each rank the results of the ranks up to and including it.
    #[track_caller]
    pub fn scan<T: Plain>(&self, operands: &[T], results: &mut [T], op: Op<T>) -> Result {
        let _visit = self.visit(Call::Scan);
        self.prefix(operands, results, op, true)
    }

    /// Gives each rank the results of the ranks before it. Those of rank 0 stay as they are.
    #[track_caller]
    pub fn exscan<T: Plain>(&self, operands: &[T], results: &mut [T], op: Op<T>) -> Result {
        let _visit = self.visit(Call::Exscan);
        self.prefix(operands, results, op, false)
    }

    fn prefix<T: Plain>(
        &self,
        operands: &[T],
        results: &mut [T],
        op: Op<T>,
        inclusive: bool,
    ) -> Result {
        self.check_intra("scan")?;
        check_alike(operands, results)?;
        let call = |send, recv, op| Collective::Scan { send, recv, op, inclusive };
        self.reduction((Some(operands), results), op, call)
    }
}

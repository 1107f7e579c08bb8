//! Puts, gets and atomic accesses.

use muster_datatype::{Basic, Datatype, Op as Predefined};
use muster_engine::RequestId;
use muster_engine::rma::{Completion, Operation, Target};

use super::Window;
use crate::data::basic;
use crate::loan::{Loan, blocking, describe};
use crate::process::without_unwinding;
use crate::request::Transfer;
use crate::tracking::Call;
use crate::{Buffer, BufferMut, Error, Integer, Op, Plain, Request, Result};

/// A rank, and an index into its items.
type Place = (usize, usize);

/// An access, with buffers of its own to point to.
enum Access {
    Put(muster_engine::Buffer),
    Get(muster_engine::Buffer),
    /// The operand, and the room for what was there.
    Accumulate(muster_engine::Buffer, Predefined, Option<muster_engine::Buffer>),
    /// The new item, the expected one, and the room for what was there.
    CompareAndSwap([muster_engine::Buffer; 3]),
}

fn predefined<T: Plain>(op: &Op<T>) -> Result<(Predefined, &'static Datatype)> {
    op.as_predefined().ok_or_else(|| Error::Argument("a window cannot apply a closure".into()))
}

/// # Accesses
///
/// Each names a rank and an index into its items, and needs an epoch. When it returns, its own
/// buffer is free or filled. What it writes to the window is there once the epoch is closed or flushed.
impl<T: Plain> Window<T> {
    /// Writes items.
    #[inline]
    #[track_caller]
    pub fn put(&self, data: &[T], rank: usize, index: usize) -> Result {
        let _visit = self.visit(Call::Put);
        self.run((rank, index), |loan| Access::Put(loan.input(data)))
    }

    /// Reads items.
    #[inline]
    #[track_caller]
    pub fn get(&self, room: &mut [T], rank: usize, index: usize) -> Result {
        let _visit = self.visit(Call::Get);
        self.run((rank, index), |loan| Access::Get(loan.output(room)))
    }

    /// [`Self::put`] that does not block.
    #[track_caller]
    pub fn iput<B: Buffer<Item = T>>(
        &self,
        data: B,
        rank: usize,
        index: usize,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Rput);
        self.start_with((rank, index), data, Access::Put)
    }

    /// [`Self::get`] that does not block, so that many can cross a network at once.
    #[track_caller]
    pub fn iget<B: BufferMut<Item = T>>(
        &self,
        room: B,
        rank: usize,
        index: usize,
    ) -> Result<Request<Transfer<B>>> {
        let _visit = self.visit(Call::Rget);
        self.start_with((rank, index), room, Access::Get)
    }

    /// Combines items with those that are there, atomically. `op` is a built-in one.
    #[track_caller]
    pub fn accumulate(&self, operands: &[T], rank: usize, index: usize, op: Op<T>) -> Result {
        let _visit = self.visit(Call::Accumulate);
        let (op, item) = predefined(&op)?;
        self.run((rank, index), |loan| {
            Access::Accumulate(loan.typed_input(operands, Some(item)), op, None)
        })
    }

    /// As [`Self::accumulate`] for one item, and gives what was there before.
    #[inline]
    #[track_caller]
    pub fn fetch_and_op(&self, operand: T, rank: usize, index: usize, op: Op<T>) -> Result<T> {
        let _visit = self.visit(Call::Fetch_and_op);
        self.fetch((rank, index), operand, predefined(&op)?)
    }

    /// Reads an item atomically.
    #[track_caller]
    pub fn load(&self, rank: usize, index: usize) -> Result<T> {
        let _visit = self.visit(Call::Fetch_and_op);
        self.fetch((rank, index), T::new_zeroed(), (Predefined::NoOp, Datatype::basic(Basic::Byte)))
    }

    /// Replaces an item atomically, and gives what was there before.
    #[track_caller]
    pub fn swap(&self, item: T, rank: usize, index: usize) -> Result<T> {
        let _visit = self.visit(Call::Fetch_and_op);
        self.fetch((rank, index), item, (Predefined::Replace, Datatype::basic(Basic::Byte)))
    }

    /// As [`Self::swap`], but replaces the item only if it is the one `expected`.
    #[track_caller]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Integer,
    {
        let _visit = self.visit(Call::Compare_and_swap);
        let (item, new, expected, mut old) =
            (Some(Datatype::basic(basic::<T>())), [new], [expected], [new]);
        let (new, expected, room) = (&new, &expected, &mut old);
        self.run((rank, index), |loan| {
            let [new, expected] = [new, expected].map(|one| loan.typed_input(one, item));
            Access::CompareAndSwap([new, expected, loan.typed_output(room, item)])
        })?;
        Ok(old[0])
    }

    /// `item` is the datatype of `T`, or bytes.
    #[inline(always)]
    fn fetch(
        &self,
        place: Place,
        operand: T,
        (op, item): (Predefined, &'static Datatype),
    ) -> Result<T> {
        let item = Some(item).filter(|item| item.size() == size_of::<T>());
        let (operand, mut old) = (&[operand], [operand]);
        let room = &mut old;
        self.run(place, |loan| {
            Access::Accumulate(
                loan.typed_input(operand, item),
                op,
                Some(loan.typed_output(room, item)),
            )
        })?;
        Ok(old[0])
    }

    /// If it fails, nothing has begun that is still running.
    #[inline(always)]
    fn begin(&self, (rank, index): Place, access: &Access) -> Result<RequestId> {
        let (operation, shape) = match access {
            Access::Put(origin) => (Operation::Put(origin), origin),
            Access::Get(result) => (Operation::Get(result), result),
            Access::Accumulate(origin, op, result) => {
                (Operation::Accumulate { origin, op: *op, result: result.as_ref() }, origin)
            }
            Access::CompareAndSwap([origin, compare, result]) => {
                (Operation::CompareAndSwap { origin, compare, result }, origin)
            }
        };
        let (rank, displacement) = (self.target(rank)?, index.try_into().unwrap_or(isize::MAX));
        let target =
            Target { rank, displacement, count: shape.count(), datatype: shape.datatype() };
        Ok(self.enter()?.operate(operation, target, Completion::ByRequest)?)
    }

    /// `describe` gives outputs of the loan where the access writes.
    #[inline(always)]
    fn run<'call>(
        &'call self,
        place: Place,
        describe: impl FnOnce(Loan<'call>) -> Access + 'call,
    ) -> Result {
        // SAFETY: it waits for the request, with which the access lets go of its buffers.
        unsafe {
            blocking(
                #[inline(always)]
                move |engine, loan| {
                    let id = self.begin(place, &describe(loan))?;
                    Ok(engine.wait(id)?.into_result().map(drop)?)
                },
            )
        }
    }

    /// If the access writes the buffer, `B` is a [`BufferMut`].
    fn start_with<B: Buffer>(
        &self,
        place: Place,
        mut data: B,
        access: fn(muster_engine::Buffer) -> Access,
    ) -> Result<Request<Transfer<B>>> {
        // SAFETY: the request keeps the buffer.
        let access = access(unsafe { describe(data.items(), None) });
        let id = without_unwinding(|| self.begin(place, &access))?;
        Ok(Request::new(Transfer(data), id))
    }
}

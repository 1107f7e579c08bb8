//! Put, get and the accumulates.

use muster_datatype::{Datatype, Kernel, Op};
use muster_engine::rma::{Completion, Operation, Target};
use muster_engine::{Buffer, RequestId};

use super::prelude::*;
use super::window::WinArg;
use crate::check;
use crate::memory::{Base, buffer};
use crate::object::{datatype, op, request, window};

type Rank = Arg<c_int>;
type Displacement = Arg<MPI_Aint>;

/// The arguments that name data in a window.
#[derive(Clone, Copy)]
struct Remote {
    rank: Rank,
    displacement: Displacement,
    count: usize,
    datatype: TypeArg,
    win: WinArg,
    completion: Completion,
}

impl Remote {
    /// `check` sees the target's datatype.
    #[inline(always)]
    fn operate(
        self,
        operation: Operation,
        check: impl FnOnce(&Datatype) -> Result,
    ) -> Result<RequestId> {
        let Self { displacement, count, .. } = self;
        let window = window::get(self.win)?;
        let rank = check::dest(self.rank, window.comm())?;
        if count == 0 && self.datatype.get() == MPI_DATATYPE_NULL {
            return Ok(RequestId::SENT);
        }
        let datatype = &*datatype::committed(self.datatype)?;
        check(datatype)?;
        let Some(rank) = rank else { return Ok(RequestId::SENT) };
        let target =
            Target { rank: rank as usize, displacement: displacement.get(), count, datatype };
        Ok(window.operate(operation, target, self.completion)?)
    }

    #[inline(always)]
    fn put(self, origin: Buffer) -> Result<RequestId> {
        self.operate(Operation::Put(&origin), |_| Ok(()))
    }

    #[inline(always)]
    fn get(self, result: Buffer) -> Result<RequestId> {
        self.operate(Operation::Get(&result), |_| Ok(()))
    }

    /// `origin` is not looked at for `MPI_NO_OP`.
    #[inline(always)]
    fn accumulate(
        self,
        origin: impl FnOnce() -> Result<Buffer>,
        result: Option<Buffer>,
        handle: OpArg,
    ) -> Result<RequestId> {
        let (name, result) = (handle.name(), result.as_ref());
        let op = op::predefined(handle.get())
            .ok_or_else(|| error!(MPI_ERR_OP, "{name} is not a predefined operation"))?;
        ensure!(
            op != Op::NoOp || result.is_some(),
            MPI_ERR_OP,
            "MPI_NO_OP is for calls that fetch"
        );
        let origin = &if op == Op::NoOp { Buffer::empty() } else { origin()? };
        self.operate(Operation::Accumulate { origin, op, result }, |datatype| {
            Kernel::accumulating(op, datatype)
                .map(drop)
                .map_err(|cause| Error::from(cause).about(name))
        })
    }
}

/// The plain form and the one with a request, of calls whose arguments are `$before`, the four
/// that name the target's data, and `$after`.
macro_rules! operations {
    ($($plain:ident, $with_request:ident($($before:ident: $b:ty),+; $($after:ident: $a:ty),*) =
        |$remote:ident| $body:expr;)+) => {$(
        operations!(@ $plain($($before: $b),+; $($after: $a),*;) BySynchronisation,
            $remote, $body.map(drop));
        operations!(@ $with_request($($before: $b),+; $($after: $a),*; request) ByRequest,
            $remote, request.put(request::plain($body?)));
    )+};
    (@ $name:ident($($before:ident: $b:ty),+; $($after:ident: $a:ty),*; $($request:ident)?)
        $completion:ident, $remote:ident, $body:expr) => {
        #[inline(never)]
        pub fn $name(
            $($before: $b,)+
            rank: Rank,
            displacement: Displacement,
            count: Count,
            datatype: TypeArg,
            $($after: $a,)*
            win: WinArg,
            $($request: Out<MPI_Request>)?
        ) -> Result {
            let (count, completion) = (count.natural(MPI_ERR_COUNT)?, Completion::$completion);
            let $remote = Remote { rank, displacement, count, datatype, win, completion };
            $body
        }
    };
}

operations! {
    put_any, rput(origin: Input, len: Count, of: TypeArg;) = |at| at.put(buffer(origin, len, of)?);
    get_any, rget(origin: Output, len: Count, of: TypeArg;) = |at| at.get(buffer(origin, len, of)?);
    accumulate, raccumulate(origin: Input, len: Count, of: TypeArg; op: OpArg) =
        |at| at.accumulate(|| buffer(origin, len, of), None, op);
    get_accumulate, rget_accumulate(
        origin: Input, len: Count, of: TypeArg, result: Output, room: Count, to: TypeArg; op: OpArg
    ) = |at| at.accumulate(|| buffer(origin, len, of), Some(buffer(result, room, to)?), op);
}

/// A put or a get, which first tries the window's shortcut.
macro_rules! transfers {
    ($($name:ident($base:ty): $shortcut:ident, $any:ident;)+) => {$(
        #[inline(always)]
        pub fn $name(
            origin: $base, len: Count, of: TypeArg,
            rank: Rank, displacement: Displacement, count: Count, datatype: TypeArg, win: WinArg,
        ) -> Result {
            if (len.get(), of.get()) == (count.get(), datatype.get())
                && let Some(own) = Base::from(origin).plain_bytes(len.get(), of.get())
                && let Some(window) = window::find(win.get())
                && window.$shortcut(&own, rank.get() as usize, displacement.get()).is_some()
            {
                return Ok(());
            }
            $any(origin, len, of, rank, displacement, count, datatype, win)
        }
    )+};
}

transfers! {
    put(Input): try_put, put_any;
    get(Output): try_get, get_any;
}

#[inline(always)]
fn one(datatype: TypeArg, rank: Rank, displacement: Displacement, win: WinArg) -> Remote {
    Remote {
        rank,
        displacement,
        count: 1,
        datatype,
        win,
        completion: Completion::BySynchronisation,
    }
}

#[inline(always)]
pub fn fetch_and_op(
    origin: Input,
    result: Output,
    datatype: TypeArg,
    rank: Rank,
    displacement: Displacement,
    op: OpArg,
    win: WinArg,
) -> Result {
    if let Some(own) = Base::from(origin).plain_bytes(1, datatype.get())
        && let Some(old) = Base::from(result).plain_bytes(1, datatype.get())
        && let Some(basic) = datatype::named(datatype.get())
        && let Some((window, op)) = window::find(win.get()).zip(op::predefined(op.get()))
        && window
            .try_fetch_and_op((&own, &old), (basic, op), rank.get() as usize, displacement.get())
            .is_some()
    {
        return Ok(());
    }
    fetch_and_any_op(origin, result, datatype, rank, displacement, op, win)
}

#[inline(never)]
fn fetch_and_any_op(
    origin: Input,
    result: Output,
    datatype: TypeArg,
    rank: Rank,
    displacement: Displacement,
    op: OpArg,
    win: WinArg,
) -> Result {
    let map = &*datatype::committed(datatype)?;
    let result = Some(Base::from(result).items(0, 1, map)?);
    let origin = || Base::from(origin).items(0, 1, map);
    one(datatype, rank, displacement, win).accumulate(origin, result, op).map(drop)
}

pub fn compare_and_swap(
    origin: Input,
    compare: Input,
    result: Output,
    datatype: TypeArg,
    rank: Rank,
    displacement: Displacement,
    win: WinArg,
) -> Result {
    let map = &*datatype::committed(datatype)?;
    let is_discrete = [Op::Band, Op::Lxor].iter().any(|&op| Kernel::new(op, map).is_ok());
    ensure!(
        is_discrete && datatype::get(datatype)?.is_predefined(),
        MPI_ERR_TYPE,
        "datatype is not a predefined integer, logical or byte type"
    );
    let item = |base: Base| base.items(0, 1, map);
    let (origin, compare, result) =
        (&item(origin.into())?, &item(compare.into())?, &item(result.into())?);
    let operation = Operation::CompareAndSwap { origin, compare, result };
    one(datatype, rank, displacement, win).operate(operation, |_| Ok(())).map(drop)
}

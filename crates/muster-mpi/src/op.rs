//! The operations of reductions.

use std::marker::PhantomData;
use std::sync::Arc;

use muster_datatype::{Basic, Datatype, Kernel, Op as Predefined};
use muster_engine::Buffer;
use muster_engine::coll::{Reduction, UserFunction};

use crate::data::{basic, width};
use crate::process::ending_job_on_panic;
use crate::{Integer, Number, Plain};

/// How a reduction combines two items.
///
/// Operands are combined in an order that depends only on the ranks and their hosts, so a
/// floating-point result has the same bits at every rank and in every run.
///
/// ```
/// use muster_mpi::Op;
///
/// muster_mpi::run(3, |world| {
///     let digit = world.rank() as u64 + 1;
///     assert_eq!(world.allreduce_one(digit, Op::MAX)?, 3);
///
///     // A number and its power of ten, side by side.
///     let append = Op::ordered(|a: [u64; 2], b| [a[0] * b[1] + b[0], a[1] * b[1]]);
///     assert_eq!(world.allreduce_one([digit, 10], append)?[0], 123);
///     Ok(())
/// });
/// ```
#[derive(Clone)]
pub struct Op<'f, T> {
    kind: Kind<'f>,
    item: PhantomData<fn(T) -> T>,
}

/// In both, the datatype has the layout of the items.
#[derive(Clone)]
enum Kind<'f> {
    Predefined(Predefined, Basic),
    Closure(Arc<dyn UserFunction + 'f>, Datatype),
}

impl<T: Number> Op<'static, T> {
    /// The sum. Integers wrap.
    pub const SUM: Self = Self::predefined(Predefined::Sum);
    /// The product. Integers wrap.
    pub const PROD: Self = Self::predefined(Predefined::Prod);
    /// The least. A NaN wins, and -0 is less than +0.
    pub const MIN: Self = Self::predefined(Predefined::Min);
    /// The greatest. A NaN wins.
    pub const MAX: Self = Self::predefined(Predefined::Max);

    const fn predefined(op: Predefined) -> Self {
        Self { kind: Kind::Predefined(op, basic::<T>()), item: PhantomData }
    }
}

impl<T: Integer> Op<'static, T> {
    /// The bitwise AND.
    pub const BAND: Self = Self::predefined(Predefined::Band);
    /// The bitwise OR.
    pub const BOR: Self = Self::predefined(Predefined::Bor);
    /// The bitwise exclusive OR.
    pub const BXOR: Self = Self::predefined(Predefined::Bxor);
}

impl<'f, T: Plain> Op<'f, T> {
    /// An associative function whose operands may change places.
    ///
    /// In a nonblocking reduction it runs on any of the program's threads that is in an MPI call.
    /// If it panics, or what it owns does as it is dropped, the job ends.
    pub fn commutative(function: impl Fn(T, T) -> T + Send + Sync + 'f) -> Self {
        Self::closure(function, true)
    }

    /// As [`Self::commutative`], but the first operand always comes from the lower ranks.
    pub fn ordered(function: impl Fn(T, T) -> T + Send + Sync + 'f) -> Self {
        Self::closure(function, false)
    }

    fn closure(function: impl Fn(T, T) -> T + Send + Sync + 'f, commutes: bool) -> Self {
        let item = Datatype::new_contiguous(width::<T>() as i64, Datatype::basic(Basic::Byte));
        let closure = Arc::new(Closure { function: Some(function), commutes, item: PhantomData });
        let kind = Kind::Closure(closure, item.expect("a type's size fits"));
        Self { kind, item: PhantomData }
    }

    /// `None` for a closure.
    pub(crate) fn as_predefined(&self) -> Option<(Predefined, &'static Datatype)> {
        match self.kind {
            Kind::Predefined(op, basic) => Some((op, Datatype::basic(basic))),
            Kind::Closure(..) => None,
        }
    }

    /// The reduction, and the datatype that its buffers must have.
    ///
    /// # Safety
    /// The reduction is used only on such buffers, and it and its clones are dropped within `'f`.
    #[inline(always)]
    pub(crate) unsafe fn into_parts(self) -> (Reduction, Datatype) {
        match self.kind {
            Kind::Predefined(op, basic) => {
                let datatype = Datatype::basic(basic);
                let kernel = Kernel::new(op, datatype).expect("the bounds on `T` see to that");
                (Reduction::Predefined(kernel), datatype.clone())
            }
            Kind::Closure(function, datatype) => {
                type Shared<'f> = Arc<dyn UserFunction + 'f>;
                // SAFETY: only the lifetime changes, and the caller keeps to the true one.
                let function =
                    unsafe { std::mem::transmute::<Shared<'f>, Shared<'static>>(function) };
                (Reduction::User(function), datatype)
            }
        }
    }
}

impl<T> std::fmt::Debug for Op<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.kind {
            Kind::Predefined(op, _) => f.write_str(op.name()),
            Kind::Closure(closure, _) => closure.fmt(f),
        }
    }
}

struct Closure<T, F> {
    /// Taken only as this is dropped.
    function: Option<F>,
    commutes: bool,
    item: PhantomData<fn(T) -> T>,
}

impl<T, F> Drop for Closure<T, F> {
    /// A nonblocking reduction drops it inside any MPI call, and none of those may unwind.
    fn drop(&mut self) {
        ending_job_on_panic(|| self.function = None);
    }
}

impl<T, F> std::fmt::Debug for Closure<T, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a closure")
    }
}

impl<T: Plain, F: Fn(T, T) -> T + Send + Sync> UserFunction for Closure<T, F> {
    fn commutes(&self) -> bool {
        self.commutes
    }

    fn apply(&self, left: &Buffer, right: &Buffer) {
        let count = left.size().min(right.size()) / width::<T>();
        let (left, right) = (left.base().cast::<T>(), right.base().cast::<T>());
        let function = self.function.as_ref().expect("it is taken last");
        ending_job_on_panic(|| {
            for index in 0..count {
                // SAFETY: both buffers hold `count` items with no gaps, and the engine lets this
                // write the right one. Its working memory may be less aligned than `T`.
                unsafe {
                    let (left, right) = (left.add(index), right.add(index));
                    let item = function(left.read_unaligned(), right.read_unaligned());
                    right.write_unaligned(item);
                }
            }
        });
    }
}

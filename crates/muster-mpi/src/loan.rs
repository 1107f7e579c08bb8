//! Lending slices to the engine for the length of a blocking call.

use std::marker::PhantomData;
use std::sync::Arc;

use muster_datatype::{Basic, Datatype};
use muster_engine::{Buffer, Engine};

use crate::process::{enter, without_unwinding};
use crate::{Plain, Result};

/// Makes buffers of slices that stay borrowed for `'call`.
#[derive(Clone, Copy)]
pub(crate) struct Loan<'call>(PhantomData<fn(&'call ()) -> &'call ()>);

/// # Safety
/// Every operation that `call` gives a buffer of the loan has ended when it returns, and writes
/// only to buffers that were lent for that.
#[inline(always)]
pub(crate) unsafe fn blocking<'call, R>(
    call: impl FnOnce(&'static Arc<Engine>, Loan<'call>) -> Result<R> + 'call,
) -> Result<R> {
    let engine = enter()?;
    without_unwinding(
        #[inline(always)]
        || call(engine, Loan(PhantomData)),
    )
}

/// The memory as bytes, or as items of `datatype`, which has the layout of `T`.
///
/// # Safety
/// As for [`Buffer::new`].
#[inline(always)]
pub(crate) unsafe fn describe<T: Plain>(items: *mut [T], datatype: Option<&Datatype>) -> Buffer {
    let (count, datatype) = match datatype {
        Some(datatype) => (items.len(), datatype),
        None => (items.len() * crate::data::width::<T>(), Datatype::basic(Basic::Byte)),
    };
    debug_assert_eq!(count * datatype.size(), items.len() * size_of::<T>());
    // SAFETY: the caller's contract. All bytes of plain items may be read, and any written.
    unsafe { Buffer::new(items.cast(), count, datatype.clone()) }
}

impl<'call> Loan<'call> {
    #[inline(always)]
    pub fn input<T: Plain>(self, items: &'call [T]) -> Buffer {
        self.typed_input(items, None)
    }

    #[inline(always)]
    pub fn output<T: Plain>(self, items: &'call mut [T]) -> Buffer {
        self.typed_output(items, None)
    }

    #[inline(always)]
    pub fn typed_input<T: Plain>(self, items: &'call [T], of: Option<&Datatype>) -> Buffer {
        // SAFETY: the borrow outlasts the call of `blocking`, whose contract does the rest.
        unsafe { describe(std::ptr::from_ref(items).cast_mut(), of) }
    }

    #[inline(always)]
    pub fn typed_output<T: Plain>(self, items: &'call mut [T], of: Option<&Datatype>) -> Buffer {
        // SAFETY: as above.
        unsafe { describe(items, of) }
    }
}

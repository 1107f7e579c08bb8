//! The kinds of request.

use std::sync::Arc;

use muster_engine::{Comm, RequestId, Status};
use parking_lot::Mutex;

use super::{Request, detach};
use crate::buffer::sealed::Abandoned;
use crate::data::width;
use crate::process::{engine, enter};
use crate::scope::Ledger;
use crate::{Buffer, Result};

/// The kind of a [`Request`].
pub trait Operation: sealed::Ending<Self::Output, Self::Buffer> {
    /// What [`Request::wait`] gives.
    type Output;
    /// What [`Request::into_buffer`] gives.
    type Buffer;
}

pub(super) mod sealed {
    use super::{Ledger, RequestId, Result, Status};

    pub trait Ending<Output, Buffer> {
        fn ledger(&self) -> Option<&Ledger>;
        /// The request has succeeded.
        fn finish(self, status: Status) -> Result<Output>;
        /// The request has ended.
        fn into_buffer(self) -> Buffer;
        /// The request has not ended, and nobody is left to wait for it.
        fn abandon(self, id: RequestId);
    }
}

/// Declares a kind of request that has a buffer.
macro_rules! kind {
    ($(#[$doc:meta])+ $name:ident -> $output:ty, $cancels:literal, $finish:expr) => {
        $(#[$doc])+
        pub struct $name<B>(pub(crate) B);

        impl<B: Buffer> Operation for $name<B> {
            type Output = $output;
            type Buffer = B;
        }

        impl<B: Buffer> sealed::Ending<$output, B> for $name<B> {
            #[inline(always)]
            fn ledger(&self) -> Option<&Ledger> {
                self.0.ledger()
            }

            #[inline(always)]
            fn finish(self, status: Status) -> Result<$output> {
                $finish(self.0, status)
            }

            fn into_buffer(self) -> B {
                self.0
            }

            #[inline(always)]
            fn abandon(self, id: RequestId) {
                if $cancels && self.0.ledger().is_none() {
                    _ = engine().cancel(id);
                }
                self.0.outlast(Abandoned(id));
            }
        }
    };
}

kind! {
    /// A send, a collective or an access to a window. It gives its buffer.
    Transfer -> B, false, |buffer, _| Ok(buffer)
}

kind! {
    /// A receive. It gives its buffer, and a [`Status`](crate::Status) that says how much is filled.
    Receive -> (B, crate::Status), true,
    |buffer, status| Ok((buffer, crate::Status::new::<B::Item>(status)?))
}

kind! {
    /// A read or a write of a file. It gives its buffer, and the number of items that have moved.
    Access -> (B, usize), false,
    |buffer, status: Status| Ok((buffer, status.bytes / width::<B::Item>()))
}

/// An operation that has no buffer, and gives a `T`.
pub struct Task<T>(Arc<Mutex<Option<Result<T>>>>);

impl<T: Send + 'static> Task<T> {
    /// For a request that only has to end for `value` to be right.
    pub(crate) fn giving(value: T) -> Self {
        Self(Arc::new(Some(Ok(value)).into()))
    }

    /// `work` awaits only the engine's own futures.
    pub(crate) fn start(
        comm: &Comm,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<Request<Self>> {
        let task = Self(Arc::default());
        let slot = Arc::clone(&task.0);
        let id = enter()?.spawn(comm, async move {
            let result = work.await;
            *slot.lock() = Some(result);
            Ok(Status::EMPTY)
        })?;
        Ok(Request::new(task, id))
    }
}

impl<T: Send + 'static> Operation for Task<T> {
    type Output = T;
    type Buffer = ();
}

impl<T: Send + 'static> sealed::Ending<T, ()> for Task<T> {
    fn ledger(&self) -> Option<&Ledger> {
        None
    }

    fn finish(self, _: Status) -> Result<T> {
        self.0.lock().take().expect("the task has ended")
    }

    fn into_buffer(self) {}

    fn abandon(self, id: RequestId) {
        detach(id, self);
    }
}

/// A request that a scope has taken over, and itself sees to the end of.
pub(super) struct Unattended;

impl Operation for Unattended {
    type Output = ();
    type Buffer = ();
}

impl sealed::Ending<(), ()> for Unattended {
    fn ledger(&self) -> Option<&Ledger> {
        None
    }

    fn finish(self, _: Status) -> Result {
        Ok(())
    }

    fn into_buffer(self) {}

    fn abandon(self, _: RequestId) {}
}

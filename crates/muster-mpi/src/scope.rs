//! Nonblocking operations on borrowed memory.

use std::cell::RefCell;
use std::marker::PhantomData;

use slab::Slab;

use crate::process::{engine, is_finished, without_unwinding};
use crate::request::{Ticket, wait_for_unattended, withdraw};
use crate::tracking::Call;
use crate::{Lent, LentMut, Plain, Result};

/// Room for as many requests as a halo exchange has, in one small allocation.
const USUAL_REQUESTS: usize = 32;

/// Lends slices to nonblocking operations. See [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    ledger: Ledger,
    /// Both are invariant, so that `'scope` cannot shrink to let a borrow end early.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

/// Runs `body`, whose nonblocking operations may borrow what was there before it.
///
/// It returns once they have all ended, also those whose [`Request`](crate::Request) was dropped or
/// forgotten. If `body` succeeds it waits for those, and gives the error of one that fails. After
/// any error it cancels the sends and receives that have not matched, and waits for the rest: a
/// collective ends only when all ranks have joined it, one has died, or it is revoked.
///
/// ```
/// muster_mpi::run(2, |world| {
///     let (peer, data, mut room) = (1 - world.rank(), [1.5; 4], [0.0; 16]);
///     muster_mpi::scope(|scope| {
///         world.isend(scope.lend(&data), peer, 0)?;
///         let request = world.irecv(scope.lend_mut(&mut room), peer, 0)?;
///         let (room, status) = request.wait()?;
///         assert_eq!(room[..status.count], data);
///         Ok(())
///     })?;
///     Ok(())
/// });
/// ```
///
/// What is lent stays borrowed to the end:
///
/// ```compile_fail,E0502
/// muster_mpi::run(2, |world| {
///     let mut room = [0; 4];
///     Ok(muster_mpi::scope(|scope| {
///         std::mem::forget(world.irecv(scope.lend_mut(&mut room), 0, 0)?);
///         Ok(println!("{room:?}"))
///     })?)
/// });
/// ```
#[inline]
#[track_caller]
pub fn scope<'env, R>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
) -> Result<R> {
    let ledger = Ledger(Slab::with_capacity(USUAL_REQUESTS).into());
    let scope = Scope { ledger, scope: PhantomData, env: PhantomData };
    let withdrawal = Withdrawal(&scope.ledger);
    let value = body(&scope);
    let _visit = Call::Waitall.begin();
    let value = value.and_then(|value| scope.ledger.settle().map(|()| value));
    drop(withdrawal);
    value
}

impl<'scope> Scope<'scope, '_> {
    /// Lets operations read a slice.
    #[inline]
    pub fn lend<T: Plain>(&'scope self, items: &'scope [T]) -> Lent<'scope, T> {
        Lent::new(items, &self.ledger)
    }

    /// Lets operations write a slice.
    #[inline]
    pub fn lend_mut<T: Plain>(&'scope self, items: &'scope mut [T]) -> LentMut<'scope, T> {
        LentMut::new(items, &self.ledger)
    }
}

/// The requests that use a scope's memory and have not ended.
pub struct Ledger(RefCell<Slab<Ticket>>);

impl Ledger {
    #[inline]
    pub(crate) fn enter(&self, ticket: Ticket) -> usize {
        self.0.borrow_mut().insert(ticket)
    }

    #[inline]
    pub(crate) fn strike(&self, entry: usize) {
        self.0.borrow_mut().remove(entry);
    }

    /// Leaves no request running, whatever it returns.
    fn settle(&self) -> Result {
        let mut all = self.0.borrow_mut();
        let mut tickets = all.drain();
        without_unwinding(|| {
            while let Some(ticket) = tickets.next() {
                let is_plain = ticket.failure.is_none() && !is_finished();
                if !is_plain || engine().wait_for_first_success(ticket.id, tickets.len()).is_none()
                {
                    return wait_for_unattended(std::iter::once(ticket).chain(tickets));
                }
            }
            Ok(())
        })
    }
}

/// Ends what is left when a scope fails or unwinds.
struct Withdrawal<'a>(&'a Ledger);

impl Drop for Withdrawal<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut all = self.0.0.borrow_mut();
        if !all.is_empty() {
            withdraw(all.drain().map(|ticket| ticket.id).collect());
        }
    }
}

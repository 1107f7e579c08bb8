//! Waiting for several requests.

use muster_engine::{Outcome, RequestId};

use super::kinds::Unattended;
use super::{Operation, Request, Ticket, end_if_finished};
use crate::Result;
use crate::process::{engine, without_unwinding};
use crate::tracking::Call;

/// [Waits](Request::wait) for each request, and gives their results in order.
///
/// Once one has failed it drops the others and gives that error. So a death is reported at once,
/// even if an earlier request is waiting for a survivor.
#[track_caller]
pub fn wait_all<O: Operation>(
    requests: impl IntoIterator<Item = Request<O>>,
) -> Result<Vec<O::Output>> {
    let mut requests = Vec::from_iter(requests);
    let _visit = Call::Waitall.begin();
    complete_all(&mut requests)?;
    requests.into_iter().map(Request::into_output).collect()
}

/// Blocks until some request has ended or a death has interrupted it, and gives its index.
/// `None` if there is no request.
///
/// ```
/// muster_mpi::run(3, |world| {
///     if world.rank() > 0 {
///         return Ok(world.send(&[world.rank()], 0, 0)?);
///     }
///     let mut requests = vec![world.irecv(vec![0_usize], 1, 0)?, world.irecv(vec![0], 2, 0)?];
///     while let Some(index) = muster_mpi::wait_any(&requests) {
///         let (data, status) = requests.swap_remove(index).wait()?;
///         assert_eq!(data, [status.source]);
///     }
///     Ok(())
/// });
/// ```
#[track_caller]
pub fn wait_any<O: Operation>(requests: &[Request<O>]) -> Option<usize> {
    let _visit = Call::Waitany.begin();
    let first_over = || requests.iter().position(Request::is_over);
    (!requests.is_empty()).then(|| engine().wait_until(first_over))
}

impl<O: Operation> Request<O> {
    fn is_over(&self) -> bool {
        self.id_to_await().is_none_or(|id| !matches!(engine().peek(id), Ok(None)))
    }

    fn has_failed(&self) -> bool {
        match self.id().map(|id| engine().peek(id)) {
            None => self.status().is_err(),
            Some(outcome) => matches!(outcome, Ok(Some(Outcome { failure: Some(_), .. }))),
        }
    }

    /// As `wait`, but keeps the result.
    fn conclude(&mut self) -> Result {
        self.block().or_else(|error| self.give_up(error).map(drop))
    }
}

/// Stops at the first failure that it sees.
fn complete_all<O: Operation>(mut requests: &mut [Request<O>]) -> Result {
    let mut mishaps = 0;
    while let Some((first, rest)) = requests.split_first_mut() {
        if let Some(status) =
            first.id_to_await().and_then(|id| engine().wait_for_first_success(id, rest.len()))
        {
            first.end(Ok(status));
        }
        while !first.is_over() {
            let failed = engine().wait_until(|| {
                let is_news = std::mem::replace(&mut mishaps, engine().mishaps()) != mishaps;
                let failed = is_news.then(|| rest.iter().position(Request::has_failed)).flatten();
                (failed.is_some() || first.is_over()).then_some(failed)
            });
            failed.map_or(Ok(()), |index| rest[index].conclude())?;
        }
        first.conclude()?;
        requests = rest;
    }
    Ok(())
}

/// As [`wait_all`], but all requests have ended when it returns.
#[cold]
pub(crate) fn wait_for_unattended(tickets: impl Iterator<Item = Ticket>) -> Result {
    let mut requests = Vec::from_iter(tickets.map(|ticket| Request::new(Unattended, ticket)));
    let result = complete_all(&mut requests);
    withdraw(requests.iter().filter_map(Request::id).collect());
    result
}

/// Cancels what can be, and waits for all to end.
#[cold]
pub(crate) fn withdraw(ids: Vec<RequestId>) {
    without_unwinding(|| {
        // All first, since a peer may be unable to finish one before it is rid of another.
        ids.iter().for_each(|&id| _ = engine().cancel(id));
        ids.iter().copied().for_each(end_if_finished);
        // A receive that was cancelled is no longer posted, so no death can interrupt this.
        ids.iter().for_each(|&id| _ = engine().wait(id));
    })
}

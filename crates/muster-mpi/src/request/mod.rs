//! Operations in progress, and what each kind gives when it ends.

mod kinds;
mod several;

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

pub use kinds::{Access, Operation, Receive, Task, Transfer};
use muster_engine::{Outcome, RequestId, Status};
pub use several::{wait_all, wait_any};
pub(crate) use several::{wait_for_unattended, withdraw};

use crate::process::{end_job, engine, is_finished};
use crate::tracking::Call;
use crate::{Error, Result};

/// A nonblocking operation. It holds the buffer until [`Self::wait`] gives that back.
///
/// Dropping it never blocks, and neither that nor `mem::forget` frees memory that is in use.
/// An operation on lent memory goes on until its [`scope`](crate::scope) ends. One that owns its
/// buffer goes on unobserved, except that a receive which has not matched is cancelled.
///
/// Once the closure of [`run`](crate::run) has returned, no peer answers. Waiting for a request or
/// testing it then cancels it, and if even that needs a peer the process exits with status 1.
///
/// ```
/// muster_mpi::run(2, |world| {
///     let peer = 1 - world.rank();
///     let incoming = world.irecv(vec![0; 1000], peer, 0)?;
///     let outgoing = world.isend(vec![world.rank(); 1000], peer, 0)?;
///     let (theirs, _status) = incoming.wait()?;
///     let ours = outgoing.wait()?;
///     assert_eq!(ours[0] + theirs[0], 1);
///     Ok(())
/// });
/// ```
pub struct Request<O: Operation> {
    /// Taken only as the request is consumed.
    operation: Option<O>,
    state: State,
}

enum State {
    /// With its entry in the operation's ledger, if that has one.
    Running(Ticket, usize),
    Ended(Result<Status, Box<Error>>),
}

/// The engine's request.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub id: RequestId,
    /// Where a task leaves an error that is not the engine's.
    pub failure: Option<Arc<OnceLock<Error>>>,
}

impl From<RequestId> for Ticket {
    #[inline]
    fn from(id: RequestId) -> Self {
        Self { id, failure: None }
    }
}

impl<O: Operation> Request<O> {
    /// From here on the operation's buffer is kept until the request has ended.
    #[inline(always)]
    pub(crate) fn new(operation: O, ticket: impl Into<Ticket>) -> Self {
        let ticket = ticket.into();
        let state = if ticket.id == RequestId::SENT {
            State::Ended(Ok(Status::EMPTY))
        } else {
            let entry = operation.ledger().map_or(0, |ledger| ledger.enter(ticket.clone()));
            State::Running(ticket, entry)
        };
        Self { operation: Some(operation), state }
    }

    /// Blocks until the operation ends, and gives its buffer and what else it has to tell.
    ///
    /// A receive from [`Any`](crate::Any) that a death interrupts ends with
    /// [`Error::ProcFailed`]. To keep it posted, or to keep the buffer after an error, call
    /// [`Self::complete`] first.
    #[inline(always)]
    #[track_caller]
    pub fn wait(self) -> Result<O::Output> {
        let _visit = Call::Wait.begin();
        self.into_output()
    }

    #[inline(always)]
    fn into_output(mut self) -> Result<O::Output> {
        let status = match self.block() {
            Ok(()) => self.status(),
            Err(error) => self.give_up(error),
        }?;
        self.operation.take().expect("it is taken once").finish(status)
    }

    #[cold]
    fn give_up(&mut self, error: Error) -> Result<Status> {
        match error {
            Error::ProcFailedPending { world_rank } if self.withdraw() => {
                Err(Error::ProcFailed { world_rank })
            }
            _ => self.status(),
        }
    }

    /// Blocks until the operation ends, so that [`Self::wait`] will not, and gives its error.
    /// After [`Error::ProcFailedPending`] it has not ended.
    #[inline(always)]
    #[track_caller]
    pub fn complete(&mut self) -> Result {
        let _visit = Call::Wait.begin();
        self.block()
    }

    #[inline(always)]
    fn block(&mut self) -> Result {
        if let Some(id) = self.id_to_await() {
            match engine().wait_for_success(id) {
                Some(status) => self.end(Ok(status)),
                None => self.hear(engine().wait(id))?,
            }
        }
        self.status().map(drop)
    }

    /// As [`Self::complete`], but returns false at once if the operation has not ended.
    #[inline]
    #[track_caller]
    pub fn test(&mut self) -> Result<bool> {
        let _visit = Call::Test.begin();
        if let Some(id) = self.id_to_await() {
            let Some(outcome) = engine().test(id).transpose() else { return Ok(false) };
            self.hear(outcome)?;
        }
        self.status().map(|_| true)
    }

    /// Withdraws a send or a receive that has not matched, and waits for any other operation to
    /// end. True if it was withdrawn: it then ends with [`Error::Cancelled`].
    #[track_caller]
    pub fn cancel(&mut self) -> bool {
        let _visit = Call::Wait.begin();
        self.withdraw()
    }

    fn withdraw(&mut self) -> bool {
        if let Some(id) = self.id() {
            _ = engine().cancel(id);
        }
        self.block() == Err(Error::Cancelled)
    }

    /// [Cancels](Self::cancel) the operation unless it has ended, and gives its buffer back
    /// however it has fared.
    #[track_caller]
    pub fn into_buffer(mut self) -> O::Buffer {
        self.cancel();
        assert!(self.id().is_none(), "what is cancelled cannot stay posted");
        self.operation.take().expect("it is taken once").into_buffer()
    }

    /// `None` once it has ended.
    #[inline(always)]
    fn id(&self) -> Option<RequestId> {
        match &self.state {
            State::Running(ticket, _) => Some(ticket.id),
            State::Ended(_) => None,
        }
    }

    /// As [`Self::id`], for a wait that must not last for ever.
    #[inline(always)]
    fn id_to_await(&self) -> Option<RequestId> {
        self.id().inspect(|&id| end_if_finished(id))
    }

    #[inline(always)]
    fn status(&self) -> Result<Status> {
        match &self.state {
            State::Ended(Ok(status)) => Ok(*status),
            State::Ended(Err(error)) => Err(crate::error::aside(|| Error::clone(error))),
            State::Running(..) => unreachable!("the operation has not ended"),
        }
    }

    /// Takes what the engine has reported. An error means that the request is still posted.
    #[inline(never)]
    fn hear(&mut self, outcome: muster_engine::Result<Outcome>) -> Result {
        match outcome.and_then(Outcome::into_result).map_err(Error::from) {
            Err(error @ Error::ProcFailedPending { .. }) => return Err(error),
            result => self.end(result),
        }
        Ok(())
    }

    /// The engine has let go of the buffer and of the id, which it may now use again.
    #[inline(always)]
    fn end(&mut self, result: Result<Status>) {
        let State::Running(ticket, entry) = &self.state else { return };
        if let Some(ledger) = self.operation.as_ref().and_then(O::ledger) {
            ledger.strike(*entry);
        }
        self.state =
            State::Ended(match (result, ticket.failure.as_ref().and_then(|it| it.get())) {
                (_, Some(failure)) => Err(failure.clone().into()),
                (Ok(status), None) if status.cancelled => Err(Error::Cancelled.into()),
                (result, None) => result.map_err(Box::new),
            });
    }
}

impl<O: Operation> Drop for Request<O> {
    #[inline(always)]
    fn drop(&mut self) {
        if let (Some(id), Some(operation)) = (self.id(), self.operation.take()) {
            operation.abandon(id);
        }
    }
}

impl<O: Operation> std::fmt::Debug for Request<O> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Request").field("has_ended", &self.id().is_none()).finish_non_exhaustive()
    }
}

/// Once this process has left its job, no peer answers and nothing reports a deadlock.
#[inline(always)]
fn end_if_finished(id: RequestId) {
    #[cold]
    fn end(id: RequestId) {
        while engine().progress() {}
        _ = engine().cancel(id);
        while engine().progress() {}
        if matches!(engine().peek(id), Ok(None)) {
            end_job(1, "an operation can no longer end, since this process has left its job");
        }
    }
    if is_finished() {
        end(id);
    }
}

/// Drops `kept` once the request has ended, with nobody waiting for that.
pub(crate) fn detach(id: RequestId, kept: impl Send + 'static) {
    // If no task can be had, it is leaked.
    let (engine, kept) = (engine(), ManuallyDrop::new(kept));
    let keeper = engine.spawn(engine.own(), async move {
        _ = engine.join(id).await;
        drop(ManuallyDrop::into_inner(kept));
        Ok(Status::EMPTY)
    });
    _ = engine.release(keeper.unwrap_or(id));
}

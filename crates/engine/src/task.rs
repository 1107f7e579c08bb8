//! Runs the `async fn`s in which protocols are written: on the caller's stack, or as a request.
//!
//! A task waits only for requests, and a request that ends puts its waiter on a ready list. So a
//! waker is no more than the task's index, and a thousand idle tasks cost a poll nothing.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use crate::buffer::Region;
use crate::p2p::Key;
use crate::request::Phase;
use crate::state::State;
use crate::{Comm, Engine, Error, Outcome, RequestId, Result, Source, Status};

type BoxedFuture = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

/// The part of a request that a task uses.
#[derive(Default)]
pub(crate) struct Task {
    /// Absent while a thread polls it, which it does without the lock.
    future: Option<BoxedFuture>,
    /// What it waits for ended during that poll.
    woken: bool,
    /// It may call a function of the program's, which must run on a thread of the program's.
    pub calls_program: bool,
    /// A receive of its own that [stays](crate::request::Request::stays) posted after a death.
    /// The task is then reported as interrupted. Its index and its generation.
    pub receive: Option<(u32, u32)>,
}

impl Task {
    /// Whether a thread polls it now.
    pub fn is_running(&self) -> bool {
        self.future.is_none()
    }
}

const VTABLE: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &VTABLE), |_| {}, |_| {}, |_| {});

fn waker(task: Option<u32>) -> Waker {
    let data = std::ptr::without_provenance(task.map_or(0, |index| index as usize + 1));
    // SAFETY: the table's functions never look behind the pointer.
    unsafe { Waker::new(data, &VTABLE) }
}

fn task_of(context: &Context<'_>) -> Option<u32> {
    context.waker().data().addr().checked_sub(1).map(|index| index as u32)
}

impl State {
    /// Takes the request's outcome, or has the polling task woken when there is one.
    #[inline]
    fn poll_request(&mut self, index: u32, context: &Context<'_>) -> Poll<Outcome> {
        let outcome = self.take_or_give_up(index);
        if outcome.is_none() {
            let request = &mut self.requests[index];
            request.waiter = task_of(context);
            // Among ranks that take turns, some may have sent for their next call already, and
            // those messages would be copied twice.
            if self.is_one_crowd
                && request.region.len() > self.small
                && let Some(peer) = request.key.peer()
            {
                self.transport.favour(peer);
            }
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    /// The [`Task::receive`] of a request, if it is a task that still has one.
    pub(crate) fn receive_of(&self, index: u32) -> Option<u32> {
        let request = &self.requests[index];
        let (receive, generation) =
            request.task.receive.filter(|_| request.phase == Phase::Task)?;
        (self.requests[receive].generation == generation).then_some(receive)
    }

    fn next_ready_task(&mut self, suits: fn(&Task) -> bool) -> Option<(u32, BoxedFuture)> {
        loop {
            let next = self.requests.ready.iter().position(|&it| suits(&self.requests[it].task))?;
            let index = self.requests.ready.remove(next)?;
            let task = &mut self.requests[index].task;
            match task.future.take() {
                Some(future) => return Some((index, future)),
                None => task.woken = true,
            }
        }
    }
}

impl Engine {
    /// Runs one of the engine's `async fn`s to its end.
    #[inline]
    pub fn block_on<R>(&self, future: impl Future<Output = R>) -> R {
        let (mut future, waker) = (pin!(future), waker(None));
        self.wait_until(|| match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => Some(value),
            Poll::Pending => None,
        })
    }

    /// Starts a future that awaits only the engine's `async fn`s, as a request on `comm`.
    pub fn spawn(
        &self,
        comm: &Comm,
        future: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Result<RequestId> {
        self.spawn_with(comm, |_| {}, future)
    }

    /// As [`Self::spawn`], for a task with something to `declare`.
    pub(crate) fn spawn_with(
        &self,
        comm: &Comm,
        declare: impl FnOnce(&mut Task),
        future: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Result<RequestId> {
        let mut index = 0;
        let id = self.start(|state| {
            index =
                state.requests.insert(Phase::Task, comm.slot, Key::default(), Region::default());
            let task = &mut state.requests[index].task;
            (task.calls_program, task.receive) = (false, None);
            declare(task);
            Some(index)
        })?;
        self.poll_task(index, Box::pin(future));
        Ok(id)
    }

    /// Waits, inside a task, for a request of the task's own.
    pub async fn join(&self, id: RequestId) -> Result<Status> {
        if id == RequestId::SENT {
            return Ok(Status::EMPTY);
        }
        let index = self.with(|state| state.requests.find(id))?;
        self.outcome(index).await.into_result()
    }

    /// Waits for a request to end, and removes it.
    #[inline]
    pub(crate) fn outcome(&self, index: u32) -> impl Future<Output = Outcome> {
        poll_fn(move |context| self.with(|state| state.poll_request(index, context)))
    }

    /// Polls the ready tasks that `suits` picks. False if there was none.
    pub(crate) fn run_tasks(&self, suits: fn(&Task) -> bool) -> bool {
        let ready = std::iter::from_fn(|| self.with(|state| state.next_ready_task(suits)));
        ready.map(|(index, future)| self.poll_task(index, future)).count() > 0
    }

    fn poll_task(&self, index: u32, mut future: BoxedFuture) {
        let waker = waker(Some(index));
        let result = loop {
            if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                break result;
            }
            let woken = self.with(|state| {
                let task = &mut state.requests[index].task;
                if std::mem::take(&mut task.woken) {
                    return Some(future);
                }
                task.future = Some(future);
                None
            });
            match woken {
                Some(again) => future = again,
                None => return,
            }
        };
        drop(future);
        self.with(|state| match result {
            Ok(status) => {
                state.requests[index].status = status;
                state.requests.complete(index);
            }
            Err(error) => {
                if let Error::Truncated { rank, tag, capacity, .. } = error {
                    let (source, tag) = (Source::Rank(rank), Some(tag));
                    state.requests[index].status =
                        Status { source, tag, bytes: capacity, cancelled: false };
                }
                state.requests.fail(index, error);
            }
        });
    }
}

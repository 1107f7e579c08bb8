//! Waiting for all, any or some of an array of requests, and testing them.

use std::cell::Cell;

use super::completion::{Handles, wait_for, wait_for_success};
use super::prelude::*;
use crate::arg::{Array, ArrayMut};
use crate::entry::describe;
use crate::object::request::{Request, as_plain, is_interruption};
use crate::object::status::{StatusOut, StatusesOut};

/// An array of requests, and what a call does with it.
#[derive(Clone, Copy)]
struct Batch {
    call: &'static str,
    handles: Array<MPI_Request>,
    /// Missing if the requests are only looked at.
    slots: Option<ArrayMut<MPI_Request>>,
    blocks: bool,
}

/// Whether a death has failed a request of a batch. The call then stops waiting for the rest, whose
/// peers may be waiting in turn for this rank to revoke.
#[derive(Default)]
struct Alarm {
    raised: Cell<bool>,
    /// The engine's count when the batch was last looked through.
    mishaps: Cell<u64>,
}

impl Batch {
    #[inline(always)]
    fn waiting(call: &'static str, count: Arg<c_int>, handles: Handles) -> Result<Self> {
        let slots = handles.array(count.natural(MPI_ERR_COUNT)?)?;
        Ok(Self { call, handles: slots.0, slots: Some(slots), blocks: true })
    }

    fn testing(call: &'static str, count: Arg<c_int>, handles: Handles) -> Result<Self> {
        Ok(Self { blocks: false, ..Self::waiting(call, count, handles)? })
    }

    fn looking(
        call: &'static str,
        count: Arg<c_int>,
        handles: Arg<*const MPI_Request>,
    ) -> Result<Self> {
        Ok(Self {
            call,
            handles: handles.array(count.natural(MPI_ERR_COUNT)?)?,
            slots: None,
            blocks: false,
        })
    }

    /// Whether a request has ended or is interrupted, or `None` if it is null or inactive.
    #[inline]
    fn has_ended(self, index: usize) -> Result<Option<bool>> {
        let request = Request::get(self.handles.get(index))?;
        request.ask(|id| Ok(engine().peek(id)?.is_some()))
    }

    /// Whether a call for all requests need not wait for this one any longer.
    fn is_settled(self, index: usize, alarm: &Alarm) -> Result<bool> {
        if self.has_ended(index)? != Some(false) {
            return Ok(true);
        }
        let mishaps = engine().mishaps();
        if !alarm.raised.get() && alarm.mishaps.replace(mishaps) != mishaps {
            alarm.raised.set((0..self.handles.len()).any(|index| self.has_met_death(index)));
        }
        // A transfer under way is seen to its end, so that no buffer is left half written.
        let is_ending =
            || Request::get(self.handles.get(index))?.ask(|id| Ok(engine().is_ending(id)));
        Ok(alarm.raised.get() && is_ending()? == Some(false))
    }

    fn has_met_death(self, index: usize) -> bool {
        use muster_engine::Error::{ProcFailed, ProcFailedPending};
        let outcome = Request::get(self.handles.get(index)).and_then(|request| request.peek());
        let failure = outcome.ok().flatten().and_then(|outcome| outcome.failure);
        failure.is_some_and(|failure| matches!(failure.error, ProcFailed(_) | ProcFailedPending(_)))
    }

    /// As [`Self::collect`], for a request that [is settled](Self::is_settled).
    fn collect_settled(self, index: usize, status: StatusOut, alarm: &Alarm) -> Result<Result> {
        if alarm.raised.get() && self.has_ended(index)? == Some(false) {
            return Ok(Err(error!(
                MPI_ERR_PENDING,
                "another request has failed, and this one stays"
            )));
        }
        self.collect(index, status)
    }

    /// `MPI_Waitall` from the first request on that is not plain, or does not simply succeed.
    #[inline(never)]
    fn wait_for_rest(self, first: usize, statuses: StatusesOut) -> Result {
        let (alarm, len) = (Alarm::default(), self.handles.len());
        self.collect_each((first..len).zip(first..len), statuses, |index, status| {
            if self.slots.is_some_and(|slots| wait_for_success(slots.at(index), status)) {
                return Ok(Ok(()));
            }
            self.until(|| Ok(self.is_settled(index, &alarm)?.then_some(())))?;
            alarm.raised.set(alarm.raised.get() || self.has_met_death(index));
            self.collect_settled(index, status, &alarm)
        })
    }

    fn until<R>(self, mut ready: impl FnMut() -> Result<Option<R>>) -> Result<Option<R>> {
        let ready = || ready().transpose();
        if self.blocks {
            engine().wait_until(ready).map(Some)
        } else {
            engine().test_until(ready).transpose()
        }
    }

    /// Reports a request for which [`Self::has_ended`] was not false, and never blocks. The inner
    /// result is the operation's own.
    #[inline(always)]
    fn collect(self, index: usize, status: StatusOut) -> Result<Result> {
        let request = Request::get(self.handles.get(index))?;
        match (request.peek()?, self.slots) {
            (Some(outcome), Some(slots)) if !is_interruption(&outcome) => {
                wait_for(slots.at(index), status)
            }
            (Some(outcome), _) => Ok(request.report(outcome, status)),
            // Since it was interrupted it has matched, or another thread has acknowledged.
            (None, _) if request.is_active() => Ok(Err(error!(
                MPIX_ERR_PROC_FAILED_PENDING,
                "a process has died, and the wildcard receive has not ended"
            ))),
            (None, _) => {
                status.set_empty();
                Ok(Ok(()))
            }
        }
    }

    /// Whether any of these requests, which have been collected, has yet to end.
    #[cold]
    fn any_stays(self, mut indices: impl Iterator<Item = usize>) -> bool {
        indices.any(|index| {
            Request::get(self.handles.get(index)).is_ok_and(|request| {
                let has_ended =
                    request.peek().ok().flatten().is_some_and(|it| !is_interruption(&it));
                request.is_active() && !has_ended
            })
        })
    }

    /// Reports several requests, each with its own error code, given the place of its status and
    /// its index.
    #[inline(always)]
    fn collect_each(
        self,
        indices: impl Iterator<Item = (usize, usize)>,
        statuses: StatusesOut,
        collect: impl Fn(usize, StatusOut) -> Result<Result>,
    ) -> Result {
        let mut first_failure: Option<(bool, Error)> = None;
        for (position, index) in indices {
            let status = statuses.at(position);
            let Err(error) = collect(index, status)? else {
                status.set_error(MPI_SUCCESS);
                continue;
            };
            let mut error = error.about(self.handles.get(index).name());
            status.set_error(describe(self.call, &error).0);
            // The call's own error tells of a cause, and not of a request that merely stays.
            let stays = std::mem::replace(&mut error.0.class, MPI_ERR_IN_STATUS) == MPI_ERR_PENDING;
            if first_failure.as_ref().is_none_or(|(only_stays, _)| *only_stays && !stays) {
                first_failure = Some((stays, error.with_code(MPI_ERR_IN_STATUS)));
            }
        }
        first_failure.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Up to `most` requests that have ended. Empty if none is active; `None` if a test found none.
    fn ended(self, most: usize) -> Result<Option<Vec<usize>>> {
        self.until(|| {
            let (mut ended, mut active) = (Vec::new(), false);
            for index in 0..self.handles.len() {
                let state = self.has_ended(index)?;
                active |= state.is_some();
                ended.extend((state == Some(true)).then_some(index));
                if ended.len() == most {
                    break;
                }
            }
            Ok((!active || !ended.is_empty()).then_some(ended))
        })
    }

    fn any(self, index: Out<c_int>, flag: Option<Out<c_int>>, status: StatusArg) -> Result {
        let (status, ended) = (StatusOut::new(status)?, self.ended(1)?);
        flag.inspect(|flag| flag.set(ended.is_some().into()));
        index.set(MPI_UNDEFINED);
        match ended.as_deref() {
            Some(&[found]) => {
                index.set(found as c_int);
                self.collect(found, status)?.inspect_err(|_| {
                    flag.inspect(|flag| flag.set((!self.any_stays(found..=found)).into()));
                })
            }
            Some(_) => {
                status.set_empty();
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn some(self, outcount: Out<c_int>, indices: Arg<*mut c_int>, statuses: StatusArg) -> Result {
        let len = self.handles.len();
        let (indices, statuses) = (indices.array(len)?, StatusesOut::new(statuses, len)?);
        // Take in what has arrived, so that one early finisher does not hide the others.
        engine().progress();
        let Some(ended) = self.ended(len)? else { return outcount.put(0) };
        outcount.set(if ended.is_empty() { MPI_UNDEFINED } else { ended.len() as c_int });
        ended
            .iter()
            .enumerate()
            .for_each(|(position, &index)| indices.set(position, index as c_int));
        self.collect_each(ended.into_iter().enumerate(), statuses, |index, status| {
            self.collect(index, status)
        })
    }

    fn all(self, flag: Out<c_int>, statuses: StatusArg) -> Result {
        let (len, mut next, alarm) = (self.handles.len(), 0, Alarm::default());
        let statuses = StatusesOut::new(statuses, len)?;
        let ended = self.until(|| {
            while next < len && self.is_settled(next, &alarm)? {
                next += 1;
            }
            Ok((next == len).then_some(()))
        })?;
        flag.set(ended.is_some().into());
        let collect = |index, status| self.collect_settled(index, status, &alarm);
        let result =
            ended.map_or(Ok(()), |()| self.collect_each((0..len).enumerate(), statuses, collect));
        result.inspect_err(|_| flag.set((!self.any_stays(0..len)).into()))
    }
}

pub fn waitall(count: Arg<c_int>, handles: Handles, statuses: StatusArg) -> Result {
    let batch = Batch::waiting("MPI_Waitall", count, handles)?;
    let len = batch.handles.len();
    let (slots, statuses) = (handles.array(len)?, StatusesOut::new(statuses, len)?);
    let mut index = 0;
    while index < len {
        let plain = move |index| as_plain((index < len).then(|| slots.0.get(index))?.get());
        index = engine().take_successes(index, plain, move |index, found| {
            slots.set(index, MPI_REQUEST_NULL);
            statuses.at(index).set(found);
            statuses.at(index).set_error(MPI_SUCCESS);
        });
        if index < len {
            let status = statuses.at(index);
            if !wait_for_success(slots.at(index), status) {
                return batch.wait_for_rest(index, statuses);
            }
            status.set_error(MPI_SUCCESS);
            index += 1;
        }
    }
    Ok(())
}

pub fn testall(
    count: Arg<c_int>,
    handles: Handles,
    flag: Out<c_int>,
    statuses: StatusArg,
) -> Result {
    Batch::testing("MPI_Testall", count, handles)?.all(flag, statuses)
}

pub fn request_get_status_all(
    count: Arg<c_int>,
    handles: Arg<*const MPI_Request>,
    flag: Out<c_int>,
    statuses: StatusArg,
) -> Result {
    Batch::looking("MPI_Request_get_status_all", count, handles)?.all(flag, statuses)
}

pub fn waitany(
    count: Arg<c_int>,
    handles: Handles,
    index: Out<c_int>,
    status: StatusArg,
) -> Result {
    Batch::waiting("MPI_Waitany", count, handles)?.any(index, None, status)
}

pub fn testany(
    count: Arg<c_int>,
    handles: Handles,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: StatusArg,
) -> Result {
    Batch::testing("MPI_Testany", count, handles)?.any(index, Some(flag), status)
}

pub fn request_get_status_any(
    count: Arg<c_int>,
    handles: Arg<*const MPI_Request>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: StatusArg,
) -> Result {
    Batch::looking("MPI_Request_get_status_any", count, handles)?.any(index, Some(flag), status)
}

pub fn waitsome(
    incount: Arg<c_int>,
    handles: Handles,
    outcount: Out<c_int>,
    indices: Arg<*mut c_int>,
    statuses: StatusArg,
) -> Result {
    Batch::waiting("MPI_Waitsome", incount, handles)?.some(outcount, indices, statuses)
}

pub fn testsome(
    incount: Arg<c_int>,
    handles: Handles,
    outcount: Out<c_int>,
    indices: Arg<*mut c_int>,
    statuses: StatusArg,
) -> Result {
    Batch::testing("MPI_Testsome", incount, handles)?.some(outcount, indices, statuses)
}

pub fn request_get_status_some(
    incount: Arg<c_int>,
    handles: Arg<*const MPI_Request>,
    outcount: Out<c_int>,
    indices: Arg<*mut c_int>,
    statuses: StatusArg,
) -> Result {
    Batch::looking("MPI_Request_get_status_some", incount, handles)?
        .some(outcount, indices, statuses)
}

//! Synchronisation on windows.

use muster_engine::rma::{LockType, Window};

use super::prelude::*;
use super::window::WinArg;
use crate::check;
use crate::object::{group, window};

const ASSERTIONS: c_int =
    MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;

/// Whether `assert` has `flag`.
fn asserts(assert: Arg<c_int>, flag: c_int) -> Result<bool> {
    let bits = assert.get();
    ensure!(bits & !ASSERTIONS == 0, MPI_ERR_ASSERT, "assert is {bits:#x}, which has unknown bits");
    Ok(bits & flag != 0)
}

/// Runs `act` on a target, unless it is `MPI_PROC_NULL`.
#[inline(always)]
fn at(
    rank: Arg<c_int>,
    win: WinArg,
    act: impl FnOnce(&Window, usize) -> muster_engine::rma::Result<()>,
) -> Result {
    let window = window::get(win)?;
    check::dest(rank, window.comm())?.map_or(Ok(()), |rank| Ok(act(&window, rank as usize)?))
}

pub fn win_fence(assert: Arg<c_int>, win: WinArg) -> Result {
    Ok(window::get(win)?.fence(!asserts(assert, MPI_MODE_NOSUCCEED)?)?)
}

pub fn win_post(group: GroupArg, assert: Arg<c_int>, win: WinArg) -> Result {
    asserts(assert, 0)?;
    Ok(window::get(win)?.post_to(&group::get(group)?)?)
}

pub fn win_start(group: GroupArg, assert: Arg<c_int>, win: WinArg) -> Result {
    asserts(assert, 0)?;
    Ok(window::get(win)?.start(&group::get(group)?)?)
}

pub fn win_complete(win: WinArg) -> Result {
    Ok(window::get(win)?.complete()?)
}

pub fn win_wait(win: WinArg) -> Result {
    Ok(window::get(win)?.wait()?)
}

pub fn win_test(win: WinArg, flag: Out<c_int>) -> Result {
    flag.put(window::get(win)?.test()?.into())
}

pub fn win_lock(
    lock_type: Arg<c_int>,
    rank: Arg<c_int>,
    assert: Arg<c_int>,
    win: WinArg,
) -> Result {
    let kind = match lock_type.get() {
        MPI_LOCK_SHARED => LockType::Shared,
        MPI_LOCK_EXCLUSIVE => LockType::Exclusive,
        other => {
            return Err(error!(MPI_ERR_LOCKTYPE, "lock_type is {other}, which is no kind of lock"));
        }
    };
    let kind = (!asserts(assert, MPI_MODE_NOCHECK)?).then_some(kind);
    at(rank, win, |window, rank| window.lock(rank, kind))
}

pub fn win_unlock(rank: Arg<c_int>, win: WinArg) -> Result {
    at(rank, win, Window::unlock)
}

pub fn win_lock_all(assert: Arg<c_int>, win: WinArg) -> Result {
    Ok(window::get(win)?.lock_all(!asserts(assert, MPI_MODE_NOCHECK)?)?)
}

pub fn win_unlock_all(win: WinArg) -> Result {
    Ok(window::get(win)?.unlock_all()?)
}

#[inline(always)]
fn flush(rank: Arg<c_int>, win: WinArg, at_target: bool) -> Result {
    #[inline(never)]
    fn any(rank: Arg<c_int>, win: WinArg, at_target: bool) -> Result {
        at(rank, win, |window, rank| window.flush(rank, at_target))
    }
    match window::find(win.get()).and_then(|window| window.try_flush(rank.get() as usize)) {
        Some(()) => Ok(()),
        None => any(rank, win, at_target),
    }
}

#[inline(always)]
pub fn win_flush(rank: Arg<c_int>, win: WinArg) -> Result {
    flush(rank, win, true)
}

#[inline(always)]
pub fn win_flush_local(rank: Arg<c_int>, win: WinArg) -> Result {
    flush(rank, win, false)
}

pub fn win_flush_all(win: WinArg) -> Result {
    Ok(window::get(win)?.flush_all(true)?)
}

pub fn win_flush_local_all(win: WinArg) -> Result {
    Ok(window::get(win)?.flush_all(false)?)
}

pub fn win_sync(win: WinArg) -> Result {
    window::get(win)?.sync();
    Ok(())
}

//! Performance variables: the engine's counters.

use std::sync::Arc;

use muster_engine::Counters;
use parking_lot::Mutex;

use super::*;
use crate::runtime;
use crate::table::{Kind, Table};

pub(super) struct Variable {
    name: &'static str,
    class: c_int,
    read: fn(&Counters) -> u64,
    help: &'static str,
}

macro_rules! variables {
    ($($name:literal, $class:ident, |$it:ident| $value:expr, $help:literal;)+) => {
        pub(super) const VARIABLES: &[Variable] =
            &[$(Variable { name: $name, class: $class, read: |$it| $value as _, help: $help }),+];
    };
}

variables! {
    "requests", MPI_T_PVAR_CLASS_LEVEL, |it| it.requests, "Operations that are under way or not yet waited for.";
    "posted_receives", MPI_T_PVAR_CLASS_LEVEL, |it| it.posted_receives, "Receives that wait for a message.";
    "unexpected_messages", MPI_T_PVAR_CLASS_LEVEL, |it| it.unexpected_messages, "Messages that wait for a receive.";
    "unexpected_arrivals", MPI_T_PVAR_CLASS_COUNTER, |it| it.unexpected_total, "Messages that came before their receive.";
    "announced_sends", MPI_T_PVAR_CLASS_COUNTER, |it| it.announced_total, "Sends whose data waited for the receive.";
    "deaths", MPI_T_PVAR_CLASS_COUNTER, |it| it.deaths, "Processes that were learnt to be dead.";
    "sleeps", MPI_T_PVAR_CLASS_COUNTER, |it| it.sleeps, "Times that a waiting thread slept.";
    "sleep_time", MPI_T_PVAR_CLASS_TIMER, |it| it.asleep.as_nanos(), "Nanoseconds that waiting threads slept.";
}

impl Variable {
    /// Such a one cannot be stopped or written.
    fn is_continuous(&self) -> bool {
        self.class == MPI_T_PVAR_CLASS_LEVEL
    }

    /// A tool below `MPI_THREAD_MULTIPLE` keeps these calls apart from others in MPI.
    fn now(&self) -> u64 {
        (self.read)(&runtime::try_get().map(|it| it.engine.counters()).unwrap_or_default())
    }
}

struct Reading {
    variable: &'static Variable,
    /// The value when it was last stopped or written.
    kept: u64,
    /// While it runs, the engine's total at that time.
    since: Option<u64>,
}

impl Reading {
    /// Returns the value, and replaces it if given a `new` one.
    fn exchange(&mut self, new: Option<u64>) -> u64 {
        let now = self.variable.now();
        let value = self.kept.wrapping_add(self.since.map_or(0, |since| now - since));
        if let Some(new) = new {
            (self.kept, self.since) = (new, self.since.and(Some(now)));
        }
        value
    }
}

/// Each lists its handles.
static SESSIONS: Table<Mutex<Vec<MPI_T_pvar_handle>>, MPI_T_pvar_session> = Table::new(Kind {
    number: 13,
    noun: "a session",
    class: MPI_T_ERR_INVALID_SESSION,
    null: MPI_T_PVAR_SESSION_NULL,
});

static HANDLES: Table<Mutex<Reading>, MPI_T_pvar_handle> = Table::new(Kind {
    number: 14,
    noun: "a performance variable",
    class: MPI_T_ERR_INVALID_HANDLE,
    null: MPI_T_PVAR_HANDLE_NULL,
});

type SessionArg = Arg<MPI_T_pvar_session>;
type HandleArg = Arg<MPI_T_pvar_handle>;

fn handles_of(session: SessionArg) -> Result<Arc<Mutex<Vec<MPI_T_pvar_handle>>>> {
    check_initialized()?;
    Ok(Arc::clone(&*SESSIONS.get(session)?))
}

fn with<R>(
    session: SessionArg,
    handle: HandleArg,
    act: impl FnOnce(&mut Reading) -> Result<R>,
) -> Result<R> {
    match handles_of(session)?.lock().contains(&handle.get()) {
        true => act(&mut HANDLES.get(handle)?.lock()),
        false => Err(refuse(MPI_T_ERR_INVALID_HANDLE)),
    }
}

/// Changes a variable, which fails with `refusal` if it is continuous.
fn change<R>(
    session: SessionArg,
    handle: HandleArg,
    refusal: c_int,
    act: impl FnOnce(&mut Reading) -> R,
) -> Result<R> {
    with(session, handle, |it| {
        if it.variable.is_continuous() { Err(refuse(refusal)) } else { Ok(act(it)) }
    })
}

/// As [`change`], for a call that takes `MPI_T_PVAR_ALL_HANDLES`.
fn change_any(
    session: SessionArg,
    handle: HandleArg,
    refusal: c_int,
    act: fn(&mut Reading),
) -> Result {
    #[cfg(abi = "mpich")]
    let all = MPI_T_PVAR_ALL_HANDLES.address();
    #[cfg(not(abi = "mpich"))]
    let all = MPI_T_PVAR_ALL_HANDLES;
    if handle.get() != all {
        return change(session, handle, refusal, act);
    }
    for reading in handles_of(session)?.lock().iter().filter_map(|&handle| HANDLES.find(handle)) {
        let reading = &mut *reading.lock();
        if !reading.variable.is_continuous() {
            act(reading);
        }
    }
    Ok(())
}

pub fn t_pvar_get_num(num_pvar: Out<c_int>) -> Result {
    count(VARIABLES, num_pvar)
}

pub fn t_pvar_get_index(name: Text, class: Arg<c_int>, index: Out<c_int>) -> Result {
    find(VARIABLES.iter().map(|it| (it.class == class.get()).then_some(it.name)), name, index)
}

pub fn t_pvar_get_info(
    index: Arg<c_int>,
    name: TextOut,
    name_len: Optional,
    verbosity: Optional,
    class: Optional,
    datatype: Optional<MPI_Datatype>,
    enumtype: Optional<MPI_T_enum>,
    desc: TextOut,
    desc_len: Optional,
    bind: Optional,
    readonly: Optional,
    continuous: Optional,
    atomic: Optional,
) -> Result {
    let variable = at(VARIABLES, index)?;
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(class, variable.class);
    offer(datatype, MPI_UNSIGNED_LONG_LONG);
    offer(enumtype, MPI_T_ENUM_NULL);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    offer(readonly, variable.is_continuous().into());
    offer(continuous, variable.is_continuous().into());
    offer(atomic, (!variable.is_continuous()).into());
    offer_text(variable.name, name, name_len).and(offer_text(variable.help, desc, desc_len))
}

pub fn t_pvar_session_create(session: Out<MPI_T_pvar_session>) -> Result {
    check_initialized()?;
    session.put(SESSIONS.insert(Mutex::default()).or(Err(refuse(MPI_T_ERR_OUT_OF_SESSIONS)))?)
}

pub fn t_pvar_session_free(session: Out<MPI_T_pvar_session>) -> Result {
    handles_of(session.get())?.lock().drain(..).for_each(|handle| _ = HANDLES.release(handle));
    SESSIONS.release(session.get().get());
    session.put(MPI_T_PVAR_SESSION_NULL)
}

pub fn t_pvar_handle_alloc(
    session: SessionArg,
    index: Arg<c_int>,
    _object: Output,
    handle: Out<MPI_T_pvar_handle>,
    count: Out<c_int>,
) -> Result {
    let (handles, variable) = (handles_of(session)?, at(VARIABLES, index)?);
    let reading = Reading { variable, kept: 0, since: variable.is_continuous().then_some(0) };
    let made = HANDLES.insert(reading.into()).or(Err(refuse(MPI_T_ERR_OUT_OF_HANDLES)))?;
    handles.lock().push(made);
    count.set(1);
    handle.put(made)
}

pub fn t_pvar_handle_free(session: SessionArg, handle: Out<MPI_T_pvar_handle>) -> Result {
    with(session, handle.get(), |_| Ok(()))?;
    handles_of(session)?.lock().retain(|&other| other != handle.get().get());
    HANDLES.release(handle.get().get());
    handle.put(MPI_T_PVAR_HANDLE_NULL)
}

pub fn t_pvar_start(session: SessionArg, handle: HandleArg) -> Result {
    change_any(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |it| {
        it.since.get_or_insert_with(|| it.variable.now());
    })
}

pub fn t_pvar_stop(session: SessionArg, handle: HandleArg) -> Result {
    change_any(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |it| {
        (it.kept, it.since) = (it.exchange(None), None);
    })
}

pub fn t_pvar_reset(session: SessionArg, handle: HandleArg) -> Result {
    change_any(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |it| _ = it.exchange(Some(0)))
}

pub fn t_pvar_read(session: SessionArg, handle: HandleArg, buf: Output) -> Result {
    with(session, handle, |it| buf.cast().array(1)?.at(0).put(it.exchange(None)))
}

pub fn t_pvar_readreset(session: SessionArg, handle: HandleArg, buf: Output) -> Result {
    let out = check_initialized().and(buf.cast().array(1))?.at(0);
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |it| out.set(it.exchange(Some(0))))
}

pub fn t_pvar_write(session: SessionArg, handle: HandleArg, buf: Input) -> Result {
    let value = check_initialized().and(buf.cast::<u64>().array(1))?.get(0).get();
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |it| _ = it.exchange(Some(value)))
}

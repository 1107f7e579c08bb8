//! Making and freeing windows, and what can be asked of them.

use std::sync::Arc;

use muster_datatype::{Basic, Datatype};
use muster_engine::Buffer;
use muster_engine::rma::{Allocation, Flavor, Window};

use super::prelude::*;
use crate::memory::Base;
use crate::object::info::{self, Info};
use crate::object::window::{self, Extras, WINDOWS, extras};
use crate::object::{comm, group};
use crate::{check, runtime};

pub(super) type WinArg = Arg<MPI_Win>;

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
/// The hints that the standard defines, with their defaults. Only the last changes anything.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    (NONCONTIGUOUS, "false"),
];

fn keep_hints(window: &Window, hints: &Info, which: &[(&str, &str)]) {
    for &(key, default) in which {
        let Some(Ok(value)) = hints.get(key).map(str::from_utf8) else { continue };
        let is_ordering = |it| default.split(',').any(|known| known == it);
        let is_valid = match key {
            "accumulate_ordering" => value == "none" || value.split(',').all(is_ordering),
            "accumulate_ops" => ["same_op", default].contains(&value),
            "mpi_accumulate_granularity" => value.parse::<u64>().is_ok(),
            _ => ["true", "false"].contains(&value),
        };
        if is_valid {
            extras(window).hints.lock().set(key, value);
        }
    }
}

fn unit(disp_unit: Count) -> Result<usize> {
    let value = disp_unit.get();
    ensure!(value > 0, MPI_ERR_DISP, "disp_unit is {value}, but must be positive");
    Ok(value as usize)
}

fn memory(base: Output, size: Arg<MPI_Aint>) -> Result<Buffer> {
    let size = size.natural(MPI_ERR_SIZE)?;
    let memory = Base::from(base).items(0, size, Datatype::basic(Basic::Byte));
    memory.map_err(|error| error!(MPI_ERR_ARG, "{}", error.0.message))
}

fn adopt(made: Window, parent: &muster_engine::Comm, hints: &Info, win: Out<MPI_Win>) -> Result {
    let handle = window::adopt(made, comm::session(parent).cloned())?;
    keep_hints(&WINDOWS.find(handle).expect("it is new"), hints, &HINTS);
    win.put(handle)
}

pub fn win_create(
    base: Output,
    size: Arg<MPI_Aint>,
    disp_unit: Count,
    hints: Arg<MPI_Info>,
    comm: CommArg,
    win: Out<MPI_Win>,
) -> Result {
    win.set(MPI_WIN_NULL);
    let (comm, hints) = (comm::intra(comm)?, info::hints(hints)?);
    adopt(
        window::create(&comm, &memory(base, size)?, unit(disp_unit)?, runtime::get().means())?,
        &comm,
        &hints,
        win,
    )
}

pub fn win_create_dynamic(hints: Arg<MPI_Info>, comm: CommArg, win: Out<MPI_Win>) -> Result {
    win.set(MPI_WIN_NULL);
    let (comm, hints) = (comm::intra(comm)?, info::hints(hints)?);
    adopt(Window::create_dynamic(engine(), &comm)?, &comm, &hints, win)
}

macro_rules! allocators {
    ($($name:ident: $is_shared:literal;)+) => {$(
        pub fn $name(
            size: Arg<MPI_Aint>,
            disp_unit: Count,
            hints: Arg<MPI_Info>,
            comm: CommArg,
            baseptr: Out<*mut c_void>,
            win: Out<MPI_Win>,
        ) -> Result {
            allocate($is_shared, (size, disp_unit), hints, comm, baseptr, win)
        }
    )+};
}

allocators! {
    win_allocate: false;
    win_allocate_shared: true;
}

fn allocate(
    is_shared: bool,
    (size, disp_unit): (Arg<MPI_Aint>, Count),
    hints: Arg<MPI_Info>,
    comm: CommArg,
    baseptr: Out<*mut c_void>,
    win: Out<MPI_Win>,
) -> Result {
    win.set(MPI_WIN_NULL);
    let (comm, hints) = (comm::intra(comm)?, info::hints(hints)?);
    let allocation = Allocation {
        size: size.natural(MPI_ERR_SIZE)?,
        disp_unit: unit(disp_unit)?,
        alignment: hints.alignment(),
        is_shared,
        is_contiguous: is_shared && hints.get(NONCONTIGUOUS) != Some(b"true"),
    };
    let made = Window::allocate(engine(), &comm, allocation, runtime::get().means())?;
    baseptr.set(made.part(comm.rank()).0.cast());
    adopt(made, &comm, &hints, win)
}

pub fn win_shared_query<N: Int>(
    win: WinArg,
    rank: Arg<c_int>,
    size: Out<MPI_Aint>,
    disp_unit: Out<N>,
    baseptr: Out<*mut c_void>,
) -> Result {
    let window = window::get(win)?;
    ensure!(window.flavor() != Flavor::Dynamic, MPI_ERR_RMA_FLAVOR, "win is a dynamic window");
    let group = window.comm().group();
    let (base, len, unit) = window.part(match rank.get() {
        MPI_PROC_NULL => window.first_with_memory().unwrap_or(0),
        _ => check::rank(rank, group, MPI_ERR_RANK)?,
    });
    size.set(len as MPI_Aint);
    baseptr.set(base.cast());
    disp_unit.put_checked(unit as i64)
}

pub fn win_attach(win: WinArg, base: Output, size: Arg<MPI_Aint>) -> Result {
    Ok(window::attach(&*window::get(win)?, &memory(base, size)?)?)
}

pub fn win_detach(win: WinArg, base: Input) -> Result {
    Ok(window::get(win)?.detach(base.get().cast())?)
}

pub fn win_free(win: Out<MPI_Win>) -> Result {
    let (handle, comm) = (win.get(), window::comm_of(win.get())?);
    let free = || -> Result {
        window::get(handle)?.check_freeable()?;
        Extras::of(&comm).expect("it was adopted").attributes.clear(handle.get())?;
        let window = WINDOWS.release(handle.get()).and_then(Arc::into_inner);
        let window = window.ok_or_else(|| WINDOWS.refuse(handle))?;
        win.set(MPI_WIN_NULL);
        Ok(window.free()?)
    };
    free().map_err(|error| error.on(&comm))
}

pub fn win_get_group(win: WinArg, group: Out<MPI_Group>) -> Result {
    let window = window::get(win)?;
    let session = window::extras(&window).session.clone();
    group.put(group::adopt(window.comm().group().clone(), session)?)
}

pub fn win_set_name(win: WinArg, name: Text) -> Result {
    let (window, name) = (window::get(win)?, name.bytes()?);
    window.comm().set_name(&name);
    *extras(&window).name.lock() = name;
    Ok(())
}

pub fn win_get_name(win: WinArg, name: Arg<*mut c_char>, resultlen: Out<c_int>) -> Result {
    let text = match win.get() {
        MPI_WIN_NULL => b"MPI_WIN_NULL".to_vec(),
        _ => extras(&*window::get(win)?).name.lock().clone(),
    };
    resultlen.put(name.write_text(&text, MPI_MAX_OBJECT_NAME)?)
}

pub fn win_set_info(win: WinArg, hints: Arg<MPI_Info>) -> Result {
    keep_hints(&*window::get(win)?, &info::hints(hints)?, &HINTS[..HINTS.len() - 1]);
    Ok(())
}

pub fn win_get_info(win: WinArg, info_used: Out<MPI_Info>) -> Result {
    let (kept, mut used) = (extras(&*window::get(win)?).hints.lock().clone(), Info::default());
    for (key, default) in HINTS {
        used.set(key, kept.get(key).unwrap_or(default.as_bytes()));
    }
    info_used.put(info::adopt_used(used)?)
}

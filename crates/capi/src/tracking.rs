//! Tells the monitor which call the program is in.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use muster_monitor::{Beacon, Monitor, Recorder};

use crate::entry::Origin;
use crate::exports::{CALLS, INIT};
use crate::object::{comm, file, window};
use crate::runtime;

static BEACON: Beacon = Beacon::new(CALLS, INIT);
/// There is a trace or a profile.
static IS_RECORDED: AtomicBool = AtomicBool::new(false);

pub fn start(monitor: &Monitor) {
    monitor.follow(&BEACON);
    IS_RECORDED.store(monitor.recorder().is_some(), Relaxed);
}

#[inline(always)]
pub fn enter(call: u32, origin: impl Fn() -> Origin) {
    BEACON.enter(call);
    if IS_RECORDED.load(Relaxed) {
        record_entry(call, origin());
    }
}

#[inline(always)]
pub fn leave(call: u32) {
    BEACON.leave(call);
    if IS_RECORDED.load(Relaxed) {
        record_exit();
    }
}

fn recorder() -> Option<&'static Recorder> {
    runtime::get().monitor.as_ref()?.recorder()
}

#[cold]
#[inline(never)]
fn record_entry(call: u32, origin: Origin) {
    let name = || match origin {
        Origin::Comm(handle) => comm::find(handle).map(|comm| comm.venue().name),
        Origin::Win(handle) => window::WINDOWS.find(handle).map(|it| it.comm().venue().name),
        Origin::File(handle) => file::FILES.find(handle).map(|it| it.file.name()),
        _ => None,
    };
    recorder().inspect(|it| it.enter(CALLS[call as usize], || name().unwrap_or_default()));
}

#[cold]
#[inline(never)]
fn record_exit() {
    recorder().inspect(|recorder| recorder.leave());
}

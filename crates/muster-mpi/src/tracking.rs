//! Tells the monitor which call a thread is in, by the standard's name, and where the program made it.

use std::panic::Location;
use std::sync::OnceLock;

use muster_engine::watch::Caller;
use muster_monitor::{Beacon, Monitor, Recorder};

macro_rules! calls {
    ($($prefix:literal $($name:ident)+;)+) => {
        #[derive(Clone, Copy)]
        #[allow(non_camel_case_types, reason = "they are spelt as in the standard")]
        pub(crate) enum Call {
            $($($name,)+)+
        }

        const NAMES: &[&str] = &[$($(concat!($prefix, stringify!($name)),)+)+];
    };
}

calls! {
    "MPI_" Init Finalize;
    "MPI_" Send Ssend Recv Sendrecv Isend Issend Irecv Probe Iprobe Mprobe Improbe Mrecv Imrecv;
    "MPI_" Wait Waitall Waitany Test;
    "MPI_" Barrier Bcast Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv;
    "MPI_" Reduce Allreduce Reduce_scatter Scan Exscan;
    "MPI_" Ibarrier Ibcast Igather Iscatter Iallgather Ialltoall Ireduce Iallreduce Iscan;
    "MPI_" Comm_dup Comm_idup Comm_split Comm_create Comm_create_group Intercomm_create;
    "MPI_" Intercomm_merge Comm_spawn Comm_disconnect;
    "MPIX_" Comm_revoke Comm_agree Comm_iagree Comm_shrink Comm_ishrink;
    "MPI_" File_open File_close File_set_view File_set_size File_preallocate File_sync;
    "MPI_" File_set_atomicity File_seek_shared File_get_position_shared;
    "MPI_" File_read File_read_all File_write File_write_all;
    "MPI_" File_iread File_iread_all File_iwrite File_iwrite_all;
    "MPI_" Win_allocate Win_allocate_shared Win_free Win_fence Win_lock Win_unlock Win_lock_all;
    "MPI_" Win_unlock_all Win_flush Win_flush_all Win_post Win_start Win_complete Win_wait;
    "MPI_" Put Get Rput Rget Accumulate Fetch_and_op Compare_and_swap;
}

static BEACON: Beacon = Beacon::new(NAMES, Call::Init as u32);
/// Set if there is a trace or a profile.
static RECORDER: OnceLock<&Recorder> = OnceLock::new();

pub(crate) fn start(monitor: &'static Monitor) {
    monitor.follow(&BEACON);
    monitor.recorder().inspect(|&recorder| _ = RECORDER.set(recorder));
}

/// The thread is in the call until it drops this.
#[must_use]
pub(crate) struct Visit(Call);

impl Call {
    #[inline(always)]
    #[track_caller]
    pub fn begin(self) -> Visit {
        self.begin_on(String::new)
    }

    /// `name` gives that of the call's communicator, window or file.
    #[inline(always)]
    #[track_caller]
    pub fn begin_on(self, name: impl FnOnce() -> String) -> Visit {
        // A stack would not do: an optimised program has no lines, and no frames for these calls.
        Caller { call: NAMES[self as usize], place: Location::caller() }.announce();
        BEACON.enter(self as u32);
        if let Some(recorder) = RECORDER.get() {
            record_entry(recorder, self, name);
        }
        Visit(self)
    }
}

#[cold]
#[inline(never)]
fn record_entry(recorder: &Recorder, call: Call, name: impl FnOnce() -> String) {
    recorder.enter(NAMES[call as usize], name);
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        BEACON.leave(self.0 as u32);
        if let Some(recorder) = RECORDER.get() {
            recorder.leave();
        }
    }
}

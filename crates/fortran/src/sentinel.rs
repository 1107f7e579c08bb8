//! The variables that are known by their addresses, such as `MPI_IN_PLACE`.
//!
//! A program defines the common blocks too, and the loader makes ours stand for its. Programs that
//! were built against MPICH's `mpi_f08` have a second variable for each. All have MPICH's sizes.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::ptr::without_provenance_mut as constant;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::argument::Ref;

#[repr(transparent)]
struct Storage<const BYTES: usize>(UnsafeCell<[u8; BYTES]>);

// SAFETY: it is never read or written here.
unsafe impl<const BYTES: usize> Sync for Storage<BYTES> {}

impl<const BYTES: usize> Storage<BYTES> {
    #[inline]
    fn at(&self, offset: usize) -> Ref {
        self.0.get().wrapping_byte_add(offset).cast()
    }
}

macro_rules! storage {
    ($($name:ident[$bytes:expr] = $symbol:literal;)+) => {$(
        // The linker warns unless it is as aligned as a compiler's own, and `align` would pad it.
        std::arch::global_asm!(concat!(".pushsection .bss.", $symbol, ",\"aw\",%nobits\n.balign 64\n.popsection"));
        #[unsafe(export_name = $symbol)]
        #[unsafe(link_section = concat!(".bss.", $symbol))]
        static $name: Storage<{ $bytes }> = Storage(UnsafeCell::new([0; $bytes]));
    )+};
}

const INT: usize = size_of::<c_int>();
const STATUS: usize = size_of::<MPI_Status>();

storage! {
    BOTTOM_IN_PLACE_STATUS[2 * INT + STATUS] = "mpipriv1_";
    STATUSES_ERRCODES[STATUS + INT] = "mpipriv2_";
    ARGVS_ARGV[2] = "mpiprivc_";
    UNWEIGHTED[INT] = "mpifcmb5_";
    WEIGHTS_EMPTY[INT] = "mpifcmb9_";
    AUTOMATIC[INT] = "mpifcmba_";

    F08_BOTTOM[INT] = "MPIR_F08_MPI_BOTTOM";
    F08_IN_PLACE[INT] = "MPIR_F08_MPI_IN_PLACE";
    F08_STATUS[STATUS] = "MPIR_F08_MPI_STATUS_IGNORE_OBJ";
    F08_STATUSES[STATUS] = "MPIR_F08_MPI_STATUSES_IGNORE_OBJ";
    F08_ERRCODES[INT] = "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore";
    F08_ARGV[1] = "__mpi_f08_link_constants_MOD_mpi_argv_null";
    F08_ARGVS[1] = "__mpi_f08_link_constants_MOD_mpi_argvs_null";
    F08_UNWEIGHTED[INT] = "__mpi_f08_link_constants_MOD_mpi_unweighted";
    F08_WEIGHTS_EMPTY[INT] = "__mpi_f08_link_constants_MOD_mpi_weights_empty";
    F08_AUTOMATIC[INT] = "__mpi_f08_link_constants_MOD_mpi_buffer_automatic";
}

fn ignored_status() -> Ref {
    BOTTOM_IN_PLACE_STATUS.at(2 * INT)
}

pub fn automatic() -> Ref {
    AUTOMATIC.at(0)
}

#[inline]
pub fn buffer(it: Ref) -> Ref {
    if it == BOTTOM_IN_PLACE_STATUS.at(INT) || it == F08_IN_PLACE.at(0) {
        constant(MPI_IN_PLACE)
    } else if it == BOTTOM_IN_PLACE_STATUS.at(0) || it == F08_BOTTOM.at(0) {
        constant(MPI_BOTTOM)
    } else if it == automatic() || it == F08_AUTOMATIC.at(0) {
        constant(MPI_BUFFER_AUTOMATIC)
    } else {
        it
    }
}

/// Programs mix up the one for a status and that for an array.
#[inline]
pub fn status(it: Ref) -> *mut MPI_Status {
    let ignored = [ignored_status(), STATUSES_ERRCODES.at(0), F08_STATUS.at(0), F08_STATUSES.at(0)];
    if ignored.contains(&it) { constant(MPI_STATUS_IGNORE) } else { it.cast() }
}

pub fn errcodes(it: Ref) -> *mut c_int {
    let ignored = [STATUSES_ERRCODES.at(STATUS), F08_ERRCODES.at(0)];
    if ignored.contains(&it) { constant(MPI_ERRCODES_IGNORE) } else { it.cast() }
}

pub fn weights(it: Ref) -> *mut c_int {
    if [UNWEIGHTED.at(0), F08_UNWEIGHTED.at(0)].contains(&it) {
        constant(MPI_UNWEIGHTED.address())
    } else if [WEIGHTS_EMPTY.at(0), F08_WEIGHTS_EMPTY.at(0)].contains(&it) {
        constant(MPI_WEIGHTS_EMPTY.address())
    } else {
        it.cast()
    }
}

/// `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_argv(it: Ref) -> bool {
    [ARGVS_ARGV.at(0), ARGVS_ARGV.at(1), F08_ARGV.at(0), F08_ARGVS.at(0)].contains(&it)
}

/// Lets C tell the statuses that Fortran ignores, whichever language calls `MPI_Init`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn publish() {
        for variable in [&MPI_F_STATUS_IGNORE, &MPI_F08_STATUS_IGNORE] {
            variable.0.store(ignored_status(), Relaxed);
        }
        for variable in [&MPI_F_STATUSES_IGNORE, &MPI_F08_STATUSES_IGNORE] {
            variable.0.store(STATUSES_ERRCODES.at(0), Relaxed);
        }
    }
    publish
};

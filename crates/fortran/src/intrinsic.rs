//! The procedures that have no C function behind them.

use crate::argument::Ref;

/// Exports a predefined callback whose attributes are of the type `$width`.
macro_rules! predefined {
    ($kind:ident, $symbol:literal, $width:ty) => {
        const _: () = {
    predefined!(@$kind, $symbol, $width);
        };
    };
    (@dup, $symbol:literal, $width:ty) => {
        #[unsafe(export_name = $symbol)]
        extern "C" fn it(
            _: Ref,
            _: Ref,
            _: Ref,
            old: &$width,
            new: &mut $width,
            flag: &mut c_int,
            code: &mut c_int,
        ) {
            (*new, *flag, *code) = (*old, 1, MPI_SUCCESS);
        }
    };
    (@null_copy, $symbol:literal, $width:ty) => {
        #[unsafe(export_name = $symbol)]
        extern "C" fn it(
            _: Ref,
            _: Ref,
            _: Ref,
            _: Ref,
            _: Ref,
            flag: &mut c_int,
            code: &mut c_int,
        ) {
            (*flag, *code) = (0, MPI_SUCCESS);
        }
    };
    (@null_delete, $symbol:literal, $width:ty) => {
        #[unsafe(export_name = $symbol)]
        extern "C" fn it(_: Ref, _: Ref, _: Ref, _: Ref, code: &mut c_int) {
            *code = MPI_SUCCESS;
        }
    };
    // It is known by its address, and is not to be called.
    (@conversion, $symbol:literal, $width:ty) => {
        #[unsafe(export_name = $symbol)]
        extern "C" fn it(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, _: Ref, code: &mut c_int) {
            *code = MPI_ERR_CONVERSION;
        }
    };
}

/// Exports `==` or `/=` for handles.
macro_rules! comparison {
    ($symbol:literal, $is_equal:literal) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn it(a: &c_int, b: &c_int) -> c_int {
                ((a == b) == $is_equal).into()
            }
        };
    };
}

/// `MPI_F_sync_reg` works by being a call that the program's compiler cannot see into.
macro_rules! sync_reg {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_buffer: Ref) {}
    )+};
}

sync_reg!(mpi_f_sync_reg_ mpi_f_sync_reg__ mpi_f_sync_reg_f08ts_);

/// Exports `MPI_Sizeof` for a scalar or array of `$bytes`, or else for a descriptor.
macro_rules! sizeof {
    ($symbol:literal, $bytes:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn it(variable: Ref, size: &mut c_int, ierror: Ref) {
                // SAFETY: the call's promise.
                unsafe {
                    let described =
                        || Descriptor::new(variable, Layout::Native).element_bytes() as c_int;
                    *size = Option::unwrap_or_else($bytes, described);
                    report(ierror, MPI_SUCCESS);
                }
            }
        };
    };
}

pub(crate) use {comparison, predefined, sizeof};

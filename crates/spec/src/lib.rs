//! Reads the API table in `spec/` and generates the headers and the libraries' exports from it.
//!
//! The table is embedded, and every generator returns text: only what serves build scripts and
//! installers touches files or runs commands.

mod build_script;
mod c;
pub mod command;
mod fortran;
mod probe;
mod rust;
mod table;

pub use build_script::{build_script, empty_library, fortran_build_script};
use table::Table;

/// An application binary interface that the table describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// That of `libmpi.so.12`.
    Mpich,
    /// That of MPI-5.0, and of `libmpi_abi.so.1`.
    Standard,
}

impl Abi {
    pub const ALL: [Self; 2] = [Self::Mpich, Self::Standard];

    /// The library's name for the linker's `-l`.
    pub fn library(self) -> &'static str {
        match self {
            Self::Mpich => "mpi",
            Self::Standard => "mpi_abi",
        }
    }

    pub const fn soname(self) -> &'static str {
        match self {
            Self::Mpich => "libmpi.so.12",
            Self::Standard => "libmpi_abi.so.1",
        }
    }

    /// Where its `mpi.h` is, under an install's prefix.
    pub fn include_folder(self) -> &'static str {
        match self {
            Self::Mpich => "include",
            Self::Standard => "include/mpi_abi",
        }
    }
}

/// The release of MPICH whose ABI we match, as major, minor and patch.
pub const MPICH_RELEASE: [u32; 3] = [5, 0, 2];

/// Our `mpi.h`.
pub fn header(abi: Abi) -> String {
    c::header(&Table::embedded(abi))
}

/// Our `mpi-ext.h`.
pub const EXTENSIONS_HEADER: &str = c::EXTENSIONS_HEADER;

pub const FORTRAN_SONAME: &str = "libmpifort.so.12";

/// MPICH's `mpicxx` links its C++ bindings into programs that use none of them.
pub const CXX_SONAME: &str = "libmpicxx.so.12";

/// A package of this workspace that becomes a library of an install.
#[derive(Clone, Copy)]
pub struct LibraryPackage {
    pub name: &'static str,
    /// What Cargo calls the result.
    pub file: &'static str,
    pub soname: &'static str,
}

pub const LIBRARY_PACKAGES: [LibraryPackage; 3] = {
    const fn package(
        name: &'static str,
        file: &'static str,
        soname: &'static str,
    ) -> LibraryPackage {
        LibraryPackage { name, file, soname }
    }
    [
        package("muster-abi-mpich", "libmuster_mpich.so", Abi::Mpich.soname()),
        package("muster-abi-standard", "libmuster_standard.so", Abi::Standard.soname()),
        package("muster-fortran", "libmuster_fortran.so", FORTRAN_SONAME),
    ]
};

/// Our `mpif.h`.
pub fn fortran_header() -> String {
    fortran::header(&Table::embedded(Abi::Mpich))
}

/// Where [`fortran_modules`] is, under an install's prefix.
pub const FORTRAN_MODULES_PATH: &str = "share/muster/mpi.F90";

/// The source of the modules `mpi` and `mpi_f08`.
pub fn fortran_modules() -> String {
    fortran::modules(&Table::embedded(Abi::Mpich))
}

/// A C11 program that prints every constant, size and offset of the `mpi.h` it is compiled with,
/// and compiles only if every type and prototype is the table's. It needs no library.
pub fn abi_probe(abi: Abi) -> String {
    probe::program(&Table::embedded(abi))
}

/// Rust items for the ABI's types, constants and exported variables, to be `include!`d.
pub fn rust_abi(abi: Abi) -> String {
    rust::abi(&Table::embedded(abi), rust::Variables::Defined)
}

/// The exported functions, to be `include!`d where the items of [`rust_abi`] and `Arg`, `Out`,
/// `Origin` and `Needs` are in scope.
pub fn rust_exports(abi: Abi) -> String {
    rust::exports(&Table::embedded(abi))
}

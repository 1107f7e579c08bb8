//! Generates the MPICH ABI's constants and exports, with which `capi` becomes `libmpi.so.12`.

use std::path::PathBuf;
use std::{env, fs, io};

use muster_spec::{Abi, MPICH_RELEASE};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // MPI.jl and others learn the ABI from the first line of the library's version.
    let [major, minor, patch] = MPICH_RELEASE;
    let identity = format!(
        "pub const IDENTITY: &str = \"MPICH Version: {major}.{minor}.{patch}\\n\";\n\
         pub const ABI_VERSION: (i32, i32) = (-1, -1);\n"
    );
    fs::write(out.join("abi.rs"), muster_spec::rust_abi(Abi::Mpich) + &identity)?;
    fs::write(out.join("exports.rs"), muster_spec::rust_exports(Abi::Mpich))?;
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi.so.12,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}

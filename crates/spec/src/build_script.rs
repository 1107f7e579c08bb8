//! What the build script of each ABI's package does.

use std::path::PathBuf;
use std::{env, fs, io};

use crate::{Abi, MPICH_RELEASE, rust_abi, rust_exports};

/// Generates the constants and exports with which `capi` becomes the library of `abi`.
pub fn build_script(abi: Abi) -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let [major, minor, patch] = MPICH_RELEASE;
    // MPI.jl and others learn the ABI from the first line of the library's version.
    let (name, identity) = match abi {
        Abi::Mpich => ("mpich", format!("MPICH Version: {major}.{minor}.{patch}\n")),
        Abi::Standard => ("standard", String::new()),
    };
    let identity = format!("pub const IDENTITY: &str = {identity:?};\n");
    fs::write(out.join("abi.rs"), rust_abi(abi) + &identity)?;
    fs::write(out.join("exports.rs"), rust_exports(abi))?;
    println!(r#"cargo::rustc-check-cfg=cfg(abi, values("mpich", "standard"))"#);
    println!("cargo::rustc-cfg=abi={name:?}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{},-z,nodelete", abi.soname());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}

//! What the build scripts of the libraries do.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use crate::command::output_of;
use crate::rust::{self, Variables};
use crate::table::Table;
use crate::{Abi, FORTRAN_SONAME, MPICH_RELEASE, fortran, rust_abi, rust_exports};

fn out_dir() -> PathBuf {
    env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").into()
}

/// Generates the constants and exports with which `capi` becomes the library of `abi`.
pub fn build_script(abi: Abi) -> io::Result<()> {
    let out = out_dir();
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

/// Makes a shared library with this name and nothing in it, in a build script's directory.
pub fn empty_library(soname: &str) -> io::Result<PathBuf> {
    let (path, linker) = (out_dir().join(soname), env::var_os("RUSTC_LINKER"));
    let mut cc = Command::new(linker.unwrap_or("cc".into()));
    cc.args(["-shared", "-nostdlib", "-xc", "/dev/null", &format!("-Wl,-soname,{soname}")]);
    output_of(cc.arg("-o").arg(&path)).map(|_| path)
}

/// Generates the exports of `libmpifort`, and makes it need the C library that is beside it.
pub fn fortran_build_script() -> io::Result<()> {
    let (out, table) = (out_dir(), Table::embedded(Abi::Mpich));
    fs::write(out.join("abi.rs"), rust::abi(&table, Variables::Imported))?;
    fs::write(out.join("exports.rs"), fortran::glue(&table))?;
    // Cargo cannot build one shared library before another, so an empty one lends its name.
    let stand_in = empty_library(Abi::Mpich.soname())?;
    let flags = format!("-Wl,-soname,{FORTRAN_SONAME},-z,nodelete,-rpath,$ORIGIN,--no-as-needed");
    println!("cargo::rustc-cdylib-link-arg={flags}");
    println!("cargo::rustc-cdylib-link-arg={}", stand_in.display());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}

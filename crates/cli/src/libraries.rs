//! Where `muster install` gets the libraries from.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use muster_spec::{LIBRARY_PACKAGES, LibraryPackage};

/// An empty `libmpicxx`.
pub const CXX_LIBRARY: &[u8] = include_bytes!(env!("CXX_LIBRARY"));

/// By soname. Empty unless the build script has made them, as under `cargo install`.
const CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// By soname: those that this executable carries, or was built beside, or was installed with.
pub fn read_all() -> Result<BTreeMap<&'static str, Vec<u8>>> {
    if !CARRIED.is_empty() {
        return Ok(CARRIED.iter().map(|&(soname, bytes)| (soname, bytes.to_vec())).collect());
    }
    let (executable, lib) = (std::env::current_exe()?, crate::prefix()?.join("lib"));
    let read = |LibraryPackage { file, soname, .. }| {
        let bytes =
            fs::read(executable.with_file_name(file)).or_else(|_| fs::read(lib.join(soname)));
        let advice = "get one with `cargo install`, without --debug or --no-default-features";
        let explain = || {
            format!("this muster carries no {soname} ({advice}), nor is it in {}", lib.display())
        };
        Ok((soname, bytes.with_context(explain)?))
    };
    LIBRARY_PACKAGES.into_iter().map(read).collect()
}

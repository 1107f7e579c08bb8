//! Builds the libraries that `muster` carries in itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use muster_spec::command::output_of;
use muster_spec::{CXX_SONAME, LIBRARY_PACKAGES, LibraryPackage, empty_library};

fn variable(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}")).into()
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=CXX_LIBRARY={}", empty_library(CXX_SONAME)?.display());
    let is_wanted = cfg!(feature = "libraries") && variable("PROFILE") == Path::new("release");
    let mut carried = String::new();
    if is_wanted {
        // An error's own text is more use than its debug form.
        let built = build_libraries().unwrap_or_else(|error| panic!("{error}"));
        for LibraryPackage { file, soname, .. } in LIBRARY_PACKAGES {
            carried += &format!("({soname:?}, include_bytes!({:?})),", built.join(file));
        }
    }
    fs::write(variable("OUT_DIR").join("carried.rs"), format!("&[{carried}]"))
}

/// Cargo cannot make a shared library a dependency, so this runs another Cargo.
fn build_libraries() -> io::Result<PathBuf> {
    let (root, triple) = (variable("CARGO_MANIFEST_DIR").join("../.."), variable("TARGET"));
    for source in ["crates", "fortran", "spec", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    // The outer Cargo holds the locks of its own directories.
    let target = variable("OUT_DIR").join("target");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(root).env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target);
    cargo.args(["build", "--release", "--locked", "--target"]).arg(&triple);
    output_of(cargo.args(LIBRARY_PACKAGES.map(|it| format!("--package={}", it.name))))?;
    Ok(target.join(triple).join("release"))
}

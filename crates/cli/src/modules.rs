//! The Fortran modules. Their files suit one version of one compiler, so each gets its own, built
//! when it first needs them.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use muster_spec::command::output_of;
use rustix::fs::Mode;
use rustix::process::umask;
use sha2::{Digest, Sha256};

/// Holds what a compiler makes of the modules' types, which `class(*)` variables need.
pub const LIBRARY: &str = "mpi_modules";

pub struct Modules {
    pub directory: PathBuf,
    /// The flag without which the compiler refuses buffers of two types in a file with `mpif.h`.
    pub leniency: Option<&'static str>,
}

pub fn provide(prefix: &Path, compiler: &[OsString]) -> Result<Modules> {
    // The build runs in another directory.
    let has_directory = compiler[0].as_encoded_bytes().contains(&b'/');
    let program =
        if has_directory { std::path::absolute(&compiler[0])? } else { compiler[0].clone().into() };
    let command = || {
        let mut command = Command::new(&program);
        command.args(&compiler[1..]).stdin(Stdio::null());
        command
    };
    let version = output_of(command().arg("--version").env("LC_ALL", "C"))?;
    let source = prefix.join(muster_spec::FORTRAN_MODULES_PATH);
    let text = fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?;
    let digest = Sha256::new().chain_update(&version).chain_update(text);
    let digest = compiler[1..]
        .iter()
        .fold(digest, |digest, flag| digest.chain_update(flag.as_encoded_bytes()));
    let name = format!("{:.16x}", digest.finalize());

    let places = Vec::from_iter(
        [Some(prefix.join("lib")), user_cache()]
            .into_iter()
            .flatten()
            .map(|it| it.join("muster/fortran")),
    );
    let directory = match places.iter().map(|place| place.join(&name)).find(|it| it.is_dir()) {
        Some(directory) => directory,
        None => build(&places, &name, command().args(["-c", "-fPIC"]).arg(&source))?,
    };
    if compiler == ["gfortran"] && directory.starts_with(&places[0]) {
        // pkg-config names this. A user who cannot write here has no say in it.
        _ = crate::install::put_link(&places[0], "default", &name);
    }
    Ok(Modules { directory, leniency: is_strict(&version).then_some("-fallow-argument-mismatch") })
}

fn user_cache() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

/// In the first of `places` that can be written. Wrappers of a parallel build may race to do so.
fn build(places: &[PathBuf], name: &str, compile: &mut Command) -> Result<PathBuf> {
    // An install serves all users, whatever this one's mask is. The compiler inherits ours.
    let own_mask = umask(Mode::WGRP | Mode::WOTH);
    let built = build_in(places, name, compile);
    umask(own_mask);
    built
}

fn build_in(places: &[PathBuf], name: &str, compile: &mut Command) -> Result<PathBuf> {
    let scratch_in =
        |place| fs::create_dir_all(place).and_then(|()| tempfile::tempdir_in(place)).ok();
    let scratch = places.iter().find_map(scratch_in).with_context(|| {
        format!("cannot write the Fortran modules in any of {places:?}; set XDG_CACHE_HOME to a directory of yours")
    })?;
    output_of(compile.args(["-o", "mpi.o"]).current_dir(&scratch))
        .context("cannot build the Fortran modules")?;
    output_of(
        Command::new("ar").args(["rcs", &format!("lib{LIBRARY}.a"), "mpi.o"]).current_dir(&scratch),
    )?;
    let directory = scratch.path().with_file_name(name);
    match fs::rename(&scratch, &directory) {
        Err(error) if !directory.is_dir() => {
            Err(error).with_context(|| format!("cannot make {}", directory.display()))
        }
        _ => Ok(directory),
    }
}

/// gfortran is, from version 10 on. Its first line is like `GNU Fortran (Debian 12.2.0-14) 12.2.0`.
fn is_strict(version: &str) -> bool {
    let number = version.strip_prefix("GNU Fortran").and_then(|rest| rest.split_once(") "));
    let major = number.and_then(|(_, number)| number.split('.').next()?.parse::<u32>().ok());
    major.is_some_and(|major| major >= 10)
}

//! `muster install`. No installed file holds the prefix, so the result can be moved.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use clap_complete::Shell;
use muster_spec::{Abi, CXX_SONAME, FORTRAN_MODULES_PATH, FORTRAN_SONAME};

use crate::Tool;
use crate::libraries::{self, CXX_LIBRARY};

/// Where each shell looks, under a prefix.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/muster"),
    (Shell::Zsh, "share/zsh/site-functions/_muster"),
    (Shell::Fish, "share/fish/vendor_completions.d/muster.fish"),
];

/// Running jobs are not disturbed: each file is replaced in one step, and only if it differs.
pub fn install(prefix: &Path) -> Result<()> {
    let [bin, lib, pkgconfig] = ["bin", "lib", "lib/pkgconfig"].map(|name| prefix.join(name));
    let libraries = libraries::read_all()?;
    let executable = fs::read("/proc/self/exe").context("cannot read this executable")?;
    fs::create_dir_all(prefix).with_context(|| format!("cannot make {}", prefix.display()))?;

    for abi in Abi::ALL {
        put_file(&lib, abi.soname(), &libraries[abi.soname()], 0o755)?;
        put_link(&lib, &format!("lib{}.so", abi.library()), abi.soname())?;
        let include = prefix.join(abi.include_folder());
        put_file(&include, "mpi.h", muster_spec::header(abi).as_bytes(), 0o644)?;
        put_file(&include, "mpi-ext.h", muster_spec::EXTENSIONS_HEADER.as_bytes(), 0o644)?;
    }
    put_file(&lib, FORTRAN_SONAME, &libraries[FORTRAN_SONAME], 0o755)?;
    put_link(&lib, "libmpifort.so", FORTRAN_SONAME)?;
    put_file(prefix, "include/mpif.h", muster_spec::fortran_header().as_bytes(), 0o644)?;
    put_file(prefix, FORTRAN_MODULES_PATH, muster_spec::fortran_modules().as_bytes(), 0o644)?;
    // Debian's names.
    put_link(&lib, "libmpich.so.12", Abi::Mpich.soname())?;
    put_link(&lib, "libmpichfort.so.12", FORTRAN_SONAME)?;
    put_link(&lib, "libmpichcxx.so.12", CXX_SONAME)?;
    put_file(&lib, CXX_SONAME, CXX_LIBRARY, 0o755)?;
    put_file(&bin, "muster", &executable, 0o755)?;
    for (shell, path) in COMPLETIONS {
        put_file(prefix, path, &crate::completions(shell), 0o644)?;
    }
    Tool::ALL.iter().try_for_each(|(name, _)| put_link(&bin, name, "muster"))?;

    // Builds compare the generic names' version with MPICH's releases.
    let mpich = crate::mpich_version();
    for name in ["mpich", "mpi", "mpi-c", "mpi-cxx", "mpi-fort", "muster", "muster-abi"] {
        let version = if name.starts_with("muster") { crate::VERSION } else { &mpich };
        put_file(&pkgconfig, &format!("{name}.pc"), pkg_config(name, version).as_bytes(), 0o644)?;
    }
    Ok(())
}

fn pkg_config(name: &str, version: &str) -> String {
    let (abi, title) = match name {
        "muster-abi" => (Abi::Standard, "standard"),
        _ => (Abi::Mpich, "MPICH"),
    };
    let (include, library) = (abi.include_folder(), abi.library());
    let (modules, fortran) = if name == "mpi-fort" {
        let directory = "${libdir}/muster/fortran/default";
        (
            format!(" -I{directory}"),
            format!("-L{directory} -l{} -lmpifort ", crate::modules::LIBRARY),
        )
    } else {
        Default::default()
    };
    format!(
        "prefix=${{pcfiledir}}/../..\n\
         includedir=${{prefix}}/{include}\n\
         libdir=${{prefix}}/lib\n\
         \n\
         Name: {name}\n\
         Description: Muster, an implementation of MPI with the {title} ABI\n\
         Version: {version}\n\
         Cflags: -I${{includedir}}{modules}\n\
         Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -Wl,--enable-new-dtags {fortran}-l{library}\n"
    )
}

fn put_file(directory: &Path, name: &str, contents: &[u8], mode: u32) -> Result<()> {
    let path = directory.join(name);
    if fs::read(&path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    let replace = || -> Result<()> {
        let directory = path.parent().unwrap_or(directory);
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(contents)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        // Closed first: a file that is open for writing cannot be run.
        Ok(file.into_temp_path().persist(&path)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub fn put_link(directory: &Path, name: &str, target: &str) -> Result<()> {
    let path = directory.join(name);
    if fs::read_link(&path).is_ok_and(|old| old == Path::new(target)) {
        return Ok(());
    }
    let link = tempfile::Builder::new().make_in(directory, |temporary| symlink(target, temporary));
    link.and_then(|link| Ok(link.persist(&path)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

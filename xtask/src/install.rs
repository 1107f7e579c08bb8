//! `cargo xtask install`. No installed file holds the prefix, so the result can be moved.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use muster_spec::{Abi, FORTRAN_MODULES_PATH, FORTRAN_SONAME};

use crate::workspace::{cargo, execute, output_of, target_dir};

/// The other names of `muster`, which acts by the name it is called under.
const COMMANDS: [&str; 11] = [
    "mpiexec",
    "mpirun",
    "mpicc",
    "mpicxx",
    "mpic++",
    "mpifort",
    "mpif90",
    "mpif77",
    "mpicc_abi",
    "mpicxx_abi",
    "mpic++_abi",
];

/// Where each shell looks, under a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/muster"),
    ("zsh", "share/zsh/site-functions/_muster"),
    ("fish", "share/fish/vendor_completions.d/muster.fish"),
];

/// MPICH's `mpicxx` links its C++ bindings into programs that use none of them.
pub const CXX_SONAME: &str = "libmpicxx.so.12";

#[derive(clap::Args)]
pub struct Args {
    /// Where to install
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

pub fn main(args: &Args) -> Result<()> {
    install(&args.prefix)?;
    println!(
        "Installed Muster. Add {} to PATH.",
        args.prefix.canonicalize()?.join("bin").display()
    );
    Ok(())
}

/// Brings the install under the target directory up to date, and returns its prefix.
pub fn stage() -> Result<PathBuf> {
    let prefix = target_dir()?.join("stage");
    install(&prefix)?;
    Ok(prefix)
}

/// Builds for release and installs. Running jobs are not disturbed: each file is replaced in one
/// step, and only if it differs.
pub fn install(prefix: &Path) -> Result<()> {
    let [bin, lib, pkgconfig] = ["bin", "lib", "lib/pkgconfig"].map(|name| prefix.join(name));
    fs::create_dir_all(prefix).with_context(|| format!("cannot make {}", prefix.display()))?;
    let packages = ["muster-cli", "muster-abi-mpich", "muster-abi-standard", "muster-fortran"]
        .map(|it| ["-p", it]);
    execute(cargo().args(["build", "--release"]).args(packages.as_flattened()))?;
    let release = target_dir()?.join("release");
    let built = |name| {
        fs::read(release.join(name)).with_context(|| format!("cannot read the built {name}"))
    };

    for (abi, file) in
        [(Abi::Mpich, "libmuster_mpich.so"), (Abi::Standard, "libmuster_standard.so")]
    {
        put_file(&lib, abi.soname(), &built(file)?, 0o755)?;
        put_link(&lib, &format!("lib{}.so", abi.library()), abi.soname())?;
        let include = prefix.join(abi.include_folder());
        put_file(&include, "mpi.h", muster_spec::header(abi).as_bytes(), 0o644)?;
        put_file(&include, "mpi-ext.h", muster_spec::EXTENSIONS_HEADER.as_bytes(), 0o644)?;
    }
    put_file(&lib, FORTRAN_SONAME, &built("libmuster_fortran.so")?, 0o755)?;
    put_link(&lib, "libmpifort.so", FORTRAN_SONAME)?;
    put_file(prefix, "include/mpif.h", muster_spec::fortran_header().as_bytes(), 0o644)?;
    put_file(prefix, FORTRAN_MODULES_PATH, muster_spec::fortran_modules().as_bytes(), 0o644)?;
    // Debian's names.
    put_link(&lib, "libmpich.so.12", Abi::Mpich.soname())?;
    put_link(&lib, "libmpichfort.so.12", FORTRAN_SONAME)?;
    put_link(&lib, "libmpichcxx.so.12", CXX_SONAME)?;
    put_file(&lib, CXX_SONAME, &empty_library(CXX_SONAME)?, 0o755)?;
    put_file(&bin, "muster", &built("muster")?, 0o755)?;
    for (shell, path) in COMPLETIONS {
        let script = output_of(Command::new(bin.join("muster")).args(["completions", shell]))?;
        put_file(prefix, path, script.as_bytes(), 0o644)?;
    }
    COMMANDS.iter().try_for_each(|name| put_link(&bin, name, "muster"))?;

    // Builds compare the generic names' version with MPICH's releases.
    let mpich = muster_spec::MPICH_RELEASE.map(|part| part.to_string()).join(".");
    for name in ["mpich", "mpi", "mpi-c", "mpi-cxx", "mpi-fort", "muster", "muster-abi"] {
        let version = if name.starts_with("muster") { env!("CARGO_PKG_VERSION") } else { &mpich };
        put_file(&pkgconfig, &format!("{name}.pc"), pkg_config(name, version).as_bytes(), 0o644)?;
    }
    Ok(())
}

fn empty_library(soname: &str) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new()?;
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-nostdlib", "-xc", "/dev/null", &format!("-Wl,-soname,{soname}"), "-o"]);
    execute(cc.arg(file.path()))?;
    Ok(fs::read(file.path())?)
}

fn pkg_config(name: &str, version: &str) -> String {
    let (abi, title) = match name {
        "muster-abi" => (Abi::Standard, "standard"),
        _ => (Abi::Mpich, "MPICH"),
    };
    let (include, library) = (abi.include_folder(), abi.library());
    let (modules, fortran) = if name == "mpi-fort" {
        (" -I${libdir}/muster/fortran/default", "-lmpifort ")
    } else {
        ("", "")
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

fn put_link(directory: &Path, name: &str, target: &str) -> Result<()> {
    let path = directory.join(name);
    if fs::read_link(&path).is_ok_and(|old| old == Path::new(target)) {
        return Ok(());
    }
    let link = tempfile::Builder::new().make_in(directory, |temporary| symlink(target, temporary));
    link.and_then(|link| Ok(link.persist(&path)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

//! Programs that would load another MPI though ours is first on the library path.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH};
use elf::endian::AnyEndian;
use muster_bootstrap::tripwire;
use muster_spec::{Abi, CXX_SONAME, FORTRAN_SONAME};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::environment::Variables;

/// A library that is loaded already stands for any of its name. MPICH's other two need its own.
const PRELOADED: [&str; 3] = [Abi::Mpich.soname(), FORTRAN_SONAME, CXX_SONAME];

/// An `mpiexec` from `cargo install`, or inside a Rust program, has none.
pub fn has_library(lib_dir: &Path) -> bool {
    lib_dir.is_absolute() && lib_dir.join(PRELOADED[0]).exists()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Swap {
    /// If the program's RPATH or its environment has an MPI of its own, as conda's and pip's may.
    #[default]
    IfBundled,
    Always,
    /// Nor is another MPI stopped.
    Never,
}

impl Swap {
    pub fn apply(
        self,
        variables: &mut Variables,
        executable: &Path,
        lib_dir: &Path,
        job_size: usize,
    ) -> Result<(), Error> {
        if self != Self::Never && job_size > 1 {
            variables.extend(tripwire::NAMES.map(|name| (name.into(), tripwire::VALUE.into())));
        }
        // The loader splits its list at these, and knows no quotes.
        let is_listable =
            !lib_dir.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
        match self {
            Self::Always if !has_library(lib_dir) => {
                let advice = "use the mpiexec that `muster install --prefix DIR` writes";
                return Err(Error::Syntax(format!(
                    "--swap-mpi has no C library to load; {advice}"
                )));
            }
            Self::Always if !is_listable => {
                let place = lib_dir.display();
                return Err(Error::Syntax(format!(
                    "--swap-mpi cannot load from {place}, whose path has a space or a colon"
                )));
            }
            Self::Always => {}
            Self::IfBundled if is_listable && would_load_another(executable, lib_dir) => {}
            _ => return Ok(()),
        }
        let ours = PRELOADED.map(|name| lib_dir.join(name).into_os_string()).join(OsStr::new(":"));
        let list = variables.entry("LD_PRELOAD".into()).or_default();
        // A spawned job has them already. A profiling library has to stay in front.
        if !list.as_encoded_bytes().ends_with(ours.as_encoded_bytes()) {
            *list = OsString::from_iter([
                &**list,
                if list.is_empty() { "" } else { ":" }.as_ref(),
                &ours,
            ]);
        }
        Ok(())
    }
}

fn would_load_another(executable: &Path, lib_dir: &Path) -> bool {
    let Linkage { needed, rpath } = Linkage::of(executable).unwrap_or_default();
    // Ours would take the calls that are meant for a library of another ABI.
    if needed.iter().any(|name| {
        name.starts_with("libmpi_abi.") || name.starts_with("libmpi.") && name != PRELOADED[0]
    }) {
        return false;
    }
    let real = |lib_dir: &Path| lib_dir.join(PRELOADED[0]).canonicalize().ok();
    let environment = executable.ancestors().nth(2).map(|prefix| prefix.join("lib"));
    let theirs = rpath.into_iter().chain(environment).find_map(|directory| real(&directory));
    theirs.is_some() && has_library(lib_dir) && theirs != real(lib_dir)
}

/// What an executable tells the loader.
#[derive(Default)]
struct Linkage {
    needed: Vec<String>,
    /// The directories that it searches before the library path.
    rpath: Vec<PathBuf>,
}

impl Linkage {
    /// `None` for a script, a static program or one that cannot be read.
    fn of(executable: &Path) -> Option<Self> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(executable).ok()?).ok()?;
        let entries = Vec::from_iter(file.dynamic().ok()??.iter().map(|it| (it.d_tag, it.d_val())));
        let names = *file.section_header_by_name(".dynstr").ok()??;
        let names = file.section_data_as_strtab(&names).ok()?;
        let texts = |tag| {
            entries
                .iter()
                .filter(move |it| it.0 == tag)
                .filter_map(|it| names.get(it.1 as usize).ok())
        };
        let real = executable.canonicalize().ok()?;
        let origin = real.parent()?.to_string_lossy();
        let expand = |it: &str| it.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into();
        let rpath = texts(DT_RPATH).flat_map(|list| list.split(':')).map(expand).collect();
        Some(Self { needed: texts(DT_NEEDED).map(Into::into).collect(), rpath })
    }
}

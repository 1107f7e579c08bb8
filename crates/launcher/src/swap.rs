//! Programs that would load another MPI though ours is first on the library path.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use muster_bootstrap::tripwire;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::environment::Variables;

/// A library that is loaded already stands for any of its name. MPICH's other two need its own.
const PRELOADED: [&str; 3] = ["libmpi.so.12", "libmpifort.so.12", "libmpicxx.so.12"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Swap {
    /// If the program is in an environment that has an MPI of its own, as conda's and pip's may.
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
            Self::Always if !is_listable => {
                let place = lib_dir.display();
                return Err(Error::Syntax(format!(
                    "--swap-mpi cannot load from {place}, whose path has a space or a colon"
                )));
            }
            Self::Always => {}
            Self::IfBundled if is_listable && has_another_beside(executable, lib_dir) => {}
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

fn has_another_beside(executable: &Path, lib_dir: &Path) -> bool {
    let real = |lib_dir: &Path| lib_dir.join(PRELOADED[0]).canonicalize().ok();
    let theirs = executable.ancestors().nth(2).and_then(|prefix| real(&prefix.join("lib")));
    theirs.is_some() && theirs != real(lib_dir)
}

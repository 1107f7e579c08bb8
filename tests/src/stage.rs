//! The install under test, and the programs compiled with it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use xtask::workspace::{cargo, output_of, target_dir};

use crate::Job;

/// The install's prefix. The first call builds and stages it, unless `cargo xtask test` has.
pub fn prefix() -> &'static Path {
    static STAGED: LazyLock<Result<PathBuf, String>> =
        LazyLock::new(|| match std::env::var_os(xtask::test::PREFIX_VARIABLE) {
            Some(prefix) => Ok(prefix.into()),
            None => xtask::install::stage().map_err(|error| format!("{error:#}")),
        });
    STAGED.as_ref().unwrap_or_else(|error| panic!("cannot stage an install: {error}"))
}

/// An installed command.
pub fn tool(name: &str) -> PathBuf {
    prefix().join("bin").join(name)
}

/// `tests/programs/NAME.c`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("programs/{name}.c"))
}

/// The executable for `tests/programs/NAME.c`, compiled once in each test process.
pub fn program(name: &str) -> PathBuf {
    static PROGRAMS: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let slot = PROGRAMS.lock().unwrap().entry(name.to_owned()).or_default().clone();
    slot.get_or_init(|| compile(name)).clone()
}

fn compile(name: &str) -> PathBuf {
    static DIRECTORY: LazyLock<PathBuf> =
        LazyLock::new(|| target_dir().unwrap().join("test-programs"));
    let path = DIRECTORY.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Another test process may be running the old file.
    let scratch = tempfile::tempdir_in(&*DIRECTORY).unwrap();
    let fresh = scratch.path().join("program");
    let flags = ["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];
    Job::new(tool("mpicc"))
        .args(flags)
        .arg(source(name))
        .arg("-o")
        .arg(&fresh)
        .arg("-lm")
        .run()
        .succeeded();
    std::fs::rename(fresh, &path).unwrap();
    path
}

/// Builds `tests/programs/NAME.c` in `directory`, as a library for `LD_PRELOAD` that uses no MPI.
pub fn preloadable(name: &str, directory: &Path) -> PathBuf {
    let library = directory.join(format!("{name}.so"));
    let flags = ["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror", "-o"];
    Job::new("cc").args(flags).arg(&library).arg(source(name)).arg("-ldl").run().succeeded();
    library
}

/// The executable for `examples/NAME.rs`.
pub fn rust_example(name: &str) -> PathBuf {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        // With this choice of packages, `cargo test --workspace` has left nothing to do.
        output_of(cargo().args(["build", "--workspace", "--examples"])).unwrap();
        target_dir().unwrap().join("debug/examples")
    });
    DIRECTORY.join(name)
}

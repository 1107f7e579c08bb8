//! Black-box tests: C programs from `tests/programs`, run under a staged install.
//!
//! ```no_run
//! use muster_tests::mpi;
//!
//! mpi(4, "hello").env("MUSTER_SINGLE_COPY", "off").run().succeeded();
//! ```

mod cluster;
mod foreign;
mod job;
mod outcome;
mod stage;
mod transports;

pub use cluster::{Cluster, HostProcess};
pub use foreign::{mpich_launcher, open_mpi_launcher};
pub use job::{Job, Running, eventually};
pub use outcome::Outcome;
pub use stage::{prefix, preloadable, program, rust_example, source, tool};
pub use transports::{Transport, isolated};

/// No lines, for [`Outcome::printed`].
pub const NOTHING: [&str; 0] = [];

/// What `hello` prints on so many ranks.
pub fn hellos(size: usize) -> Vec<String> {
    (0..size).map(|rank| format!("{rank} of {size}")).collect()
}

/// Waits for a server of `dynamic/ports` to print the name of its port.
pub fn port_of(server: &mut Running) -> String {
    server.wait_for(" ready\n", 1).split(' ').next().unwrap().to_owned()
}

/// `mpiexec -n RANKS` on `tests/programs/NAME.c`.
pub fn mpi(ranks: usize, name: &str) -> Job {
    mpiexec(&format!("-n {ranks}")).arg(program(name))
}

/// `mpiexec` with these words, which are separated by spaces.
pub fn mpiexec(words: &str) -> Job {
    Job::new(tool("mpiexec")).args(words.split_whitespace())
}

/// A shell script that finds the staged commands first on its `PATH`. Arguments become `$1` on.
pub fn shell(script: &str) -> Job {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::iter::once(prefix().join("bin")).chain(std::env::split_paths(&inherited));
    Job::new("sh")
        .args(["-c", script, "sh"])
        .env("PATH", std::env::join_paths(path).expect("a prefix with no colon"))
}

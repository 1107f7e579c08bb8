//! `mpiexec` for `cargo install`, which makes no links: it becomes the `muster` that is beside it.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let muster = std::env::current_exe().map(|own| own.with_file_name("muster"));
    let run =
        |muster| Command::new(muster).arg0("mpiexec").args(std::env::args_os().skip(1)).exec();
    let (Ok(cause) | Err(cause)) = muster.map(run);
    _ = writeln!(
        std::io::stderr(),
        "mpiexec: cannot run the `muster` beside this program: {cause}"
    );
    ExitCode::FAILURE
}

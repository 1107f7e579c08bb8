//! Running the compilers and other tools that build and install Muster.

use std::io;
use std::process::Command;

/// The standard output of a command that has to succeed. If it fails, the error has all it said.
pub fn output_of(command: &mut Command) -> io::Result<String> {
    let program = command.get_program().display().to_string();
    let explain = |cause| io::Error::other(format!("cannot run {program}: {cause}"));
    let output = command.output().map_err(explain)?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if output.status.success() {
        return Ok(stdout.into_owned());
    }
    let complaint = format!("{command:?} failed ({})\n{stdout}{stderr}", output.status);
    Err(io::Error::other(complaint.trim_end()))
}

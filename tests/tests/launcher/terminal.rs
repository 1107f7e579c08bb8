use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use muster_tests::{Running, program, shell};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

/// Runs a script with job control in a session of its own, on a new terminal whose keyboard is
/// returned. Closing that hangs the session up. `$1` is the program `idle`.
fn on_terminal(script: &str) -> (Running, File) {
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&keyboard).unwrap();
    let terminal = ptsname(&keyboard, Vec::new()).unwrap();
    let job = shell("setsid --wait --ctty sh -mc \"$1\" sh \"$2\" <>\"$3\"")
        .arg(script)
        .arg(program("idle"));
    let job = job.arg(OsStr::from_bytes(terminal.as_bytes())).env("MUSTER_GRACE_TIME", "1000s");
    (job.start(), keyboard.into())
}

/// A job with one daemon, and one with two.
const LAYOUTS: [&str; 2] = ["-n 2", "-launcher fork -iface lo -H a,b"];

#[test]
fn rank_0_reads_the_terminal_and_a_background_job_does_not() {
    for layout in LAYOUTS {
        let (running, mut keyboard) = on_terminal(&format!(
            "mpiexec {layout} sleep 0.3 & wait $! && mpiexec {layout} head -1"
        ));
        writeln!(keyboard, "typed").unwrap();
        running.finish().succeeded().printed(["typed"]);
    }
}

#[test]
fn ctrl_c_reaches_the_ranks_and_a_second_one_kills_them() {
    for layout in LAYOUTS {
        let (mut running, mut keyboard) = on_terminal(&format!("exec mpiexec {layout} $1"));
        running.wait_for("pid ", 2);
        keyboard.write_all(b"\x03").unwrap();
        running.wait_for("got 2\n", 2);
        keyboard.write_all(b"\x03").unwrap();
        running.finish().exited_with(130).said(&["the job was ended by SIGINT"]);
    }
}

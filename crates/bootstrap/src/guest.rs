//! The few things that we do to the process that hosts us.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use libc::{FILE, c_int};
use rustix::fs::FileType;

unsafe extern "C" {
    static mut stdin: *mut FILE;
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
    fn __fbufsize(stream: *mut FILE) -> usize;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
}

/// From `<fcntl.h>`; the `libc` crate lacks it.
const F_SETSIG: c_int = 10;

/// A new descriptor takes the number of a closed standard stream, and with it all that the program
/// then prints. This moves it out of the way.
pub fn above_stdio(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    match descriptor.as_raw_fd() {
        ..=libc::STDERR_FILENO => {
            Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, libc::STDERR_FILENO + 1)?)
        }
        _ => Ok(descriptor),
    }
}

/// Has the kernel kill this process when the write end of `pipe` closes. Unlike a parent-death
/// signal, that reaches through any number of wrappers, and it needs no thread and no handler.
pub fn die_with(pipe: BorrowedFd) -> io::Result<()> {
    let pid = rustix::process::getpid().as_raw_pid();
    for (command, argument) in
        [(libc::F_SETOWN, pid), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)]
    {
        // SAFETY: the descriptor is open, and each of these commands takes one int.
        if unsafe { libc::fcntl(pipe.as_raw_fd(), command, argument) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// C buffers a pipe by the block, which would hide a rank's progress and lose its last lines when
/// the job is killed. Ranks get the line buffering that they would have on a terminal.
pub fn line_buffer_stdout() {
    let is_pipe = |stat: rustix::fs::Stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo;
    if !rustix::fs::fstat(io::stdout()).is_ok_and(is_pipe) {
        return;
    }
    // SAFETY: `stdout` is libc's own stream, and no buffer of ours is lent to it.
    unsafe {
        // A one-byte buffer means that the program asked for no buffering.
        if __fbufsize(stdout) != 1 {
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
            libc::fflush(stdout);
        }
    }
}

pub fn flush_stdio() {
    // SAFETY: these are libc's own streams, and null asks for all of them.
    unsafe {
        // Flushing all streams locks each in turn, and a thread that waits for input holds stdin.
        if ftrylockfile(stdin) == 0 {
            funlockfile(stdin);
            libc::fflush(std::ptr::null_mut());
        } else {
            libc::fflush(stdout);
            libc::fflush(stderr);
        }
    }
}

/// Exits without running `atexit` handlers, which may call MPI.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

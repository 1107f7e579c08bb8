//! The few things that we do to the process that hosts us.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use libc::{FILE, c_int};
use muster_transport::without_signals;
use rustix::fs::FileType;

unsafe extern "C" {
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
    fn __fbufsize(stream: *mut FILE) -> usize;
}

/// From `<fcntl.h>`; the `libc` crate lacks it.
const F_SETSIG: c_int = 10;
/// How long an abort waits for streams other than standard output and error.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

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
    if !is_pipe(io::stdout().as_fd()) {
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

/// Flushes C's streams before an abort.
pub fn flush_stdio() {
    // SAFETY: these are libc's own streams.
    unsafe {
        libc::fflush(stdout);
        libc::fflush(stderr);
    }
    // Flushing the rest locks each in turn, and a thread that waits for input holds its stream.
    let (flushing, flushed) = mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || {
        // SAFETY: null asks for all streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        drop(flushing);
    });
    let _ = flushed.recv_timeout(FLUSH_PATIENCE);
}

/// Waits a moment for the launcher to read what this process has printed, which it may throw away
/// once it is told to abort.
pub fn drain_stdio() {
    let deadline = Instant::now() + FLUSH_PATIENCE;
    for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
        while is_pipe(stream)
            && rustix::io::ioctl_fionread(stream).is_ok_and(|unread| unread > 0)
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn is_pipe(stream: BorrowedFd) -> bool {
    rustix::fs::fstat(stream).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo)
}

/// Starts a thread that gets no signals.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    without_signals(|| std::thread::Builder::new().name("muster-watch".into()).spawn(work))
        .map(drop)
}

/// Takes over the socket that a launcher left at this number, and keeps it from child processes.
/// One that is already kept from them was not inherited, and is somebody else's.
pub fn adopt_socket(number: c_int) -> Option<BorrowedFd<'static>> {
    // SAFETY: asking is harmless for any number. The descriptor is open, and we never close it.
    let socket = unsafe {
        (libc::fcntl(number, libc::F_GETFD) == 0).then(|| BorrowedFd::borrow_raw(number))?
    };
    rustix::net::sockopt::socket_type(socket).ok()?;
    rustix::io::fcntl_setfd(socket, rustix::io::FdFlags::CLOEXEC).ok()?;
    Some(socket)
}

/// Exits without running `atexit` handlers, which may call MPI.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::os::fd::IntoRawFd;

    #[test]
    fn a_stream_that_another_thread_reads_does_not_hold_up_the_flush() {
        let ((input, mut feed), (mut written, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        unsafe extern "C" {
            fn flockfile(stream: *mut FILE);
            fn funlockfile(stream: *mut FILE);
        }
        let (locked, is_locked) = mpsc::channel();
        // SAFETY: the stream owns its descriptor, and only this thread uses it.
        let reader = std::thread::spawn(move || unsafe {
            let input = libc::fdopen(input.into_raw_fd(), c"r".as_ptr());
            flockfile(input);
            locked.send(()).unwrap();
            libc::fgetc(input);
            funlockfile(input);
        });
        is_locked.recv().unwrap();
        // SAFETY: the stream owns its descriptor.
        unsafe { libc::fputs(c"last".as_ptr(), libc::fdopen(output.into_raw_fd(), c"w".as_ptr())) };

        let (returned, has_returned) = mpsc::channel();
        std::thread::spawn(move || {
            flush_stdio();
            returned.send(())
        });
        let outcome = has_returned.recv_timeout(30 * FLUSH_PATIENCE);
        let pending = rustix::io::ioctl_fionread(&written).unwrap();
        feed.write_all(b"x").unwrap();
        reader.join().unwrap();
        assert_eq!((outcome, pending), (Ok(()), 4));
        let mut text = [0; 4];
        written.read_exact(&mut text).unwrap();
        assert_eq!(&text, b"last");
    }
}

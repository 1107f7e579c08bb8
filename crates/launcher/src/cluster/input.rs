//! Carries mpiexec's standard input to the host of the rank that reads it.

use std::io::{self, IsTerminal, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

/// How often a job in the background looks whether the terminal is its own again.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

/// A thread does it, which a rank that does not read blocks.
pub fn forward(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    let copy = move || {
        let (stdin, mut chunk) = (io::stdin(), vec![0; 64 << 10]);
        loop {
            match rustix::io::read(&stdin, &mut chunk[..]) {
                Ok(count @ 1..) if socket.write_all(&chunk[..count]).is_ok() => {}
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None),
                // We block SIGTTIN, and get this instead of being stopped.
                Err(Errno::IO) if stdin.is_terminal() => std::thread::sleep(BACKGROUND_PAUSE),
                _ => return,
            }
        }
    };
    std::thread::Builder::new().name("input".into()).spawn(copy).map(drop)
}

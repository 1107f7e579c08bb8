//! A destination that several streams share.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::protocol::{Piece, frames};

/// How long a stream that has shown part of a line keeps the others waiting for the rest.
const LINE_CLAIM: Duration = Duration::from_secs(1);

pub struct Sink {
    pub name: String,
    /// `None` once a write has failed.
    fd: Option<OwnedFd>,
    /// The stream whose line is unfinished, and until when it has the sink to itself.
    open_line: Option<(usize, Instant)>,
    /// It leads to the head, which needs to know whose each piece is.
    pub is_relay: bool,
    /// Other processes write to it too.
    pub is_shared: bool,
}

impl Sink {
    pub fn new(name: String, fd: OwnedFd) -> Self {
        Self { name, fd: Some(fd), open_line: None, is_relay: false, is_shared: false }
    }

    /// The time until which `stream` has to wait for another's line to end.
    pub fn claimed_against(&self, stream: usize) -> Option<Instant> {
        self.open_line.filter(|(owner, _)| *owner != stream).map(|(_, until)| until)
    }

    /// The stream will write no more, so nobody need wait for it.
    pub fn release(&mut self, stream: usize) {
        if let Some((_, until)) = self.open_line.as_mut().filter(|(owner, _)| *owner == stream) {
            *until = Instant::now();
            if self.is_relay {
                self.open_line = None;
                // A lost connection shows with the next text, or at the head.
                let _ = self.relay(stream, &[]);
            }
        }
    }

    fn relay(&mut self, stream: usize, text: &[u8]) -> io::Result<()> {
        self.write(&frames::encode(&Piece { stream: stream as u32, text }))
    }

    /// Writes `text` with `label` in front of each line. With no label, no byte is ever added.
    pub fn put(&mut self, stream: usize, label: &[u8], text: &[u8]) -> io::Result<()> {
        let Some(&last) = text.last() else { return Ok(()) };
        let before = self.open_line.take();
        let continued = before.filter(|(owner, _)| *owner == stream);
        if last != b'\n' {
            // One line has one claim, or a row of progress dots would silence the other ranks.
            let same_line = continued.filter(|_| !text.contains(&b'\n'));
            self.open_line = same_line.or_else(|| Some((stream, Instant::now() + LINE_CLAIM)));
        }
        if self.is_relay {
            return self.relay(stream, text);
        } else if label.is_empty() {
            return self.write(text);
        }
        let mut labelled = Vec::with_capacity(2 * text.len());
        if before.is_some() && continued.is_none() {
            labelled.push(b'\n');
        }
        for (index, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
            if index > 0 || continued.is_none() {
                labelled.extend_from_slice(label);
            }
            labelled.extend_from_slice(line);
        }
        self.write(&labelled)
    }

    /// Writes mpiexec's own lines, starting on a fresh one.
    pub fn put_own(&mut self, lines: &str) -> io::Result<()> {
        if self.is_relay {
            return Ok(());
        } else if !lines.is_empty() && self.open_line.take().is_some() {
            self.write(b"\n")?;
        }
        self.write(lines.as_bytes())
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let (Some(fd), false) = (&self.fd, bytes.is_empty()) {
            // Only so much enters a pipe whole.
            let whole = bytes.get(..libc::PIPE_BUF).filter(|_| self.is_shared);
            let end = whole.and_then(|whole| whole.iter().rposition(|&byte| byte == b'\n'));
            match rustix::io::write(fd, end.map_or(bytes, |end| &bytes[..=end])) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::INTR) => {}
                // Whoever shares the descriptor with us has made it nonblocking.
                Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(fd, PollFlags::OUT)], None),
                Err(error) => {
                    self.fd = None;
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }
}

//! The thread that moves output. A slow reader blocks it, and through the pipes the ranks, but
//! never the daemon's watch over the job.

use std::io::{self, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::Routes;
use super::collector::{self, Source};
use crate::events::timeout;

/// How long the start of a line waits for its end before it is shown as a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(30);
/// A stream with this much waiting is written out, whole line or not, before more is read.
const MAX_PENDING: usize = 256 << 10;
/// Buffered output comes in multiples of this. Such a piece ends mid-line by chance, perhaps long
/// before the rest arrives, and is no prompt.
const BLOCK: usize = 4096;

/// The daemon's handle on the thread. It is readable when there is [`Progress`].
pub struct Forwarder {
    thread: UnixStream,
    /// For our own lines. It does not block.
    own_lines: PipeWriter,
    /// Lines for which that had no room. They come at the end.
    unsaid: String,
}

pub enum Progress {
    /// A destination took no more. The job is to end with this status.
    Failed {
        status: u8,
    },
    Finished,
}

impl Forwarder {
    /// Forwards what comes through the routes' pipes.
    pub fn start(routes: Routes) -> io::Result<Self> {
        Self::spawn(routes, |all, daemon| {
            let streams = all.routes.iter().map(|_| Stream::default()).collect();
            Worker { all, streams, daemon, chunk: vec![0; 64 << 10] }.run()
        })
    }

    /// Forwards what other daemons send.
    pub fn collect(routes: Routes, sources: Vec<Source>) -> io::Result<Self> {
        Self::spawn(routes, |all, supervisor| collector::run(all, sources, supervisor))
    }

    fn spawn(
        mut routes: Routes,
        work: impl FnOnce(Routes, UnixStream) + Send + 'static,
    ) -> io::Result<Self> {
        let (reader, own_lines) = io::pipe()?;
        rustix::io::ioctl_fionbio(&own_lines, true)?;
        routes.connect_own(reader);
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::Builder::new().name("output".into()).spawn(|| work(routes, theirs))?;
        Ok(Self { thread: ours, own_lines, unsaid: String::new() })
    }

    /// Has the thread write a line to standard error. It must be short, to enter the pipe whole.
    pub fn say(&mut self, line: String) {
        if self.own_lines.write_all(line.as_bytes()).is_err() {
            self.unsaid += &line;
        }
    }

    pub fn progress(&mut self) -> Progress {
        let mut status = [0];
        match self.thread.read_exact(&mut status) {
            Ok(()) => Progress::Failed { status: status[0] },
            Err(_) => Progress::Finished,
        }
    }

    /// Has the thread write what is left in the pipes, then `last_words` to standard error.
    pub fn finish(&mut self, last_words: String) {
        // These fail only if the thread is gone, which `progress` shows.
        let _ = self.thread.write_all((std::mem::take(&mut self.unsaid) + &last_words).as_bytes());
        let _ = self.thread.shutdown(Shutdown::Write);
    }
}

impl AsFd for Forwarder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.thread.as_fd()
    }
}

#[derive(Default)]
struct Stream {
    /// Read, but not yet written.
    pending: Vec<u8>,
    /// When an unfinished line in `pending` is to be shown all the same.
    show_at: Option<Instant>,
}

struct Worker {
    all: Routes,
    streams: Vec<Stream>,
    daemon: UnixStream,
    chunk: Vec<u8>,
}

impl Worker {
    fn run(mut self) {
        let mut deadline = None;
        while let Some(ready) = self.wait(deadline) {
            for index in ready {
                self.read(index);
                self.forward(index);
            }
            // Twice, since a stream that ends its line frees the sink for those before it.
            (0..self.streams.len()).for_each(|index| _ = self.forward(index));
            deadline = (0..self.streams.len()).filter_map(|index| self.forward(index)).min();
        }
        self.drain();
        let last_words = io::read_to_string(&self.daemon).unwrap_or_default();
        self.all.conclude(&last_words);
    }

    /// The streams that have something to read, or `None` once the job is over.
    fn wait(&self, deadline: Option<Instant>) -> Option<Vec<usize>> {
        let has_room = |index: usize| self.streams[index].pending.len() < MAX_PENDING;
        let open = self.all.routes.iter().enumerate().filter(|(index, _)| has_room(*index));
        let (indices, mut fds): (Vec<_>, Vec<_>) = open
            .filter_map(|(index, route)| {
                Some((index, PollFd::new(route.pipe.as_ref()?, PollFlags::IN)))
            })
            .unzip();
        fds.push(PollFd::new(&self.daemon, PollFlags::IN));
        // The only other failure is a passing lack of memory, and then nothing counts as ready.
        let _ = retry_on_intr(|| poll(&mut fds, timeout(deadline).as_ref()));
        let over = !fds.pop()?.revents().is_empty();
        let ready = indices.into_iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty());
        (!over).then(|| ready.map(|(index, _)| index).collect())
    }

    /// Reads once from a pipe that is ready, and returns the count.
    fn read(&mut self, index: usize) -> usize {
        let (route, stream) = (&mut self.all.routes[index], &mut self.streams[index]);
        let count =
            route.pipe.as_mut().and_then(|pipe| pipe.read(&mut self.chunk).ok()).unwrap_or(0);
        let text = &self.chunk[..count];
        stream.pending.extend_from_slice(text);
        if count == 0 {
            route.pipe = None;
        } else if count.is_multiple_of(BLOCK) {
            stream.show_at = None;
        } else if stream.show_at.is_none() || text.contains(&b'\n') {
            stream.show_at = Some(Instant::now() + PROMPT_DELAY);
        }
        let failure = self.all.copy(index, text);
        self.report(failure);
        count
    }

    /// Writes what is due of a stream, and returns when to try the rest.
    fn forward(&mut self, index: usize) -> Option<Instant> {
        let (sink, ended) = (self.all.routes[index].sink, self.all.routes[index].pipe.is_none());
        let Stream { pending, show_at } = &self.streams[index];
        if !pending.is_empty() {
            let now = Instant::now();
            if let Some(until) =
                self.all.sinks[sink].claimed_against(index).filter(|&until| now < until)
            {
                return Some(until);
            }
            let whole_lines =
                pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            let overlong = pending.len() - whole_lines >= MAX_PENDING;
            // We may be late ourselves, with the rest of the line already in the pipe.
            let prompt = show_at.is_some_and(|at| now >= at) && self.unread(index) == 0;
            self.write(
                index,
                if ended || overlong || prompt { pending.len() } else { whole_lines },
            );
        }
        if ended {
            self.all.sinks[sink].release(index);
        }
        self.streams[index].show_at
    }

    fn unread(&self, index: usize) -> usize {
        let pipe = self.all.routes[index].pipe.as_ref();
        pipe.and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0) as usize
    }

    fn write(&mut self, index: usize, count: usize) {
        let is_own = index + 1 == self.streams.len();
        let stream = &mut self.streams[index];
        let failure = match is_own {
            true => self.all.write_own(&String::from_utf8_lossy(&stream.pending[..count])),
            false => self.all.write(index, &stream.pending[..count]),
        };
        stream.pending.drain(..count);
        if stream.pending.is_empty() {
            stream.show_at = None;
        }
        self.report(failure);
    }

    /// Takes what is in the pipes now. Waiting for their ends could be waiting for ever, since a
    /// process outside the job may have been handed one.
    fn drain(&mut self) {
        // A stream in the middle of a line goes first.
        let mut order: Vec<_> = (0..self.streams.len()).collect();
        order.sort_by_key(|&index| {
            self.all.sinks[self.all.routes[index].sink].claimed_against(index).is_some()
        });
        for &index in &order {
            let mut left = self.unread(index);
            while left > 0 && self.all.routes[index].pipe.is_some() {
                left = left.saturating_sub(self.read(index));
            }
            let last_newline = self.streams[index].pending.iter().rposition(|&byte| byte == b'\n');
            self.write(index, last_newline.map_or(0, |at| at + 1));
        }
        for index in order {
            self.write(index, self.streams[index].pending.len());
            self.all.sinks[self.all.routes[index].sink].release(index);
        }
    }

    fn report(&mut self, failure: Option<u8>) {
        // The daemon outlives this thread.
        let _ = self.daemon.write_all(failure.as_slice());
    }
}

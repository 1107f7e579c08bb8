//! The thread that moves output. A slow reader blocks it, and through the pipes the ranks, but
//! never the daemon's watch over the job.

use std::io::{self, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::Routes;
use crate::own_line;
use crate::processes::Exit;

/// How long the start of a line waits for its end before it is shown as a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(30);
/// A stream with this much waiting is written out, whole line or not, before more is read.
const MAX_PENDING: usize = 256 << 10;
/// Buffered output comes in multiples of this. Such a piece ends mid-line by chance, perhaps long
/// before the rest arrives, and is no prompt.
const BLOCK: usize = 4096;

/// The daemon's handle on the thread. It is readable when there is a [`Report`].
pub struct Forwarder {
    thread: UnixStream,
    /// For our own lines. It does not block.
    own_lines: PipeWriter,
    /// Lines for which that had no room. They come at the end.
    unsaid: String,
}

pub enum Report {
    /// A destination took no more. The job is to end with this status.
    Failed {
        status: u8,
    },
    Finished,
}

impl Forwarder {
    pub fn start(mut routes: Routes) -> io::Result<Self> {
        let (reader, own_lines) = io::pipe()?;
        rustix::io::ioctl_fionbio(&own_lines, true)?;
        routes.connect_own(reader);
        let (ours, daemon) = UnixStream::pair()?;
        let streams = routes.routes.iter().map(|_| Stream::default()).collect();
        let worker = Worker {
            all: routes,
            streams,
            daemon,
            chunk: vec![0; 64 << 10],
            complaints: String::new(),
        };
        std::thread::Builder::new().name("output".into()).spawn(|| worker.run())?;
        Ok(Self { thread: ours, own_lines, unsaid: String::new() })
    }

    /// Has the thread write a line to standard error. It must be short, to enter the pipe whole.
    pub fn say(&mut self, line: String) {
        if self.own_lines.write_all(line.as_bytes()).is_err() {
            self.unsaid += &line;
        }
    }

    pub fn report(&mut self) -> Report {
        let mut status = [0];
        match self.thread.read_exact(&mut status) {
            Ok(()) => Report::Failed { status: status[0] },
            Err(_) => Report::Finished,
        }
    }

    /// Has the thread write what is left in the pipes, then `last_words` to standard error.
    pub fn finish(&mut self, last_words: String) {
        // These fail only if the thread is gone, which `report` shows.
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
    complaints: String,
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
        // With standard error closed there is nowhere left to complain.
        let _ = self.all.sinks[self.all.own_stderr].put_own(&(self.complaints + &last_words));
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
        let timeout = deadline
            .and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        // The only other failure is a passing lack of memory, and then nothing counts as ready.
        let _ = retry_on_intr(|| poll(&mut fds, timeout.as_ref()));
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
        if let Some(copy) = route.copy {
            let result = self.all.sinks[copy].put(index, &[], text);
            self.check(copy, result);
        }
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
        let (route, stream) = (&self.all.routes[index], &mut self.streams[index]);
        let mut label = if self.all.timestamps { timestamp().into_bytes() } else { Vec::new() };
        label.extend_from_slice(&route.label);
        let (sink, text) = (&mut self.all.sinks[route.sink], &stream.pending[..count]);
        let result = match is_own {
            true => sink.put_own(&String::from_utf8_lossy(text)),
            false => sink.put(index, &label, text),
        };
        stream.pending.drain(..count);
        if stream.pending.is_empty() {
            stream.show_at = None;
        }
        self.check(route.sink, result);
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
        }
    }

    fn check(&mut self, sink: usize, result: io::Result<()>) {
        let Err(error) = result else { return };
        // A reader that has seen enough, like `head`, ends a pipeline silently.
        let status = if error.kind() == io::ErrorKind::BrokenPipe {
            Exit::Signal(libc::SIGPIPE).status()
        } else {
            self.complaints +=
                &own_line(&format_args!("cannot write to {}: {error}", self.all.sinks[sink].name));
            1
        };
        // The daemon outlives this thread.
        let _ = self.daemon.write_all(&[status]);
    }
}

fn timestamp() -> String {
    format!("[{}] ", humantime::format_rfc3339_millis(SystemTime::now()))
}

//! Waiting for a socket in a process that has other things to attend to.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use crate::net::poller::timespec;

const FIRST_NAP: Duration = Duration::from_micros(250);
const LONGEST_NAP: Duration = Duration::from_millis(4);

pub struct Vigil<'a> {
    /// Makes progress, and says whether there was any. An error ends the wait.
    attend: Box<dyn Fn() -> io::Result<bool> + Send + 'a>,
    start: Instant,
    /// With the name of what sets it. Zero is none.
    limit: (Duration, &'static str),
    /// The wait ends if this gets readable.
    pub alarm: Option<BorrowedFd<'a>>,
    nap: Duration,
}

impl<'a> Vigil<'a> {
    pub fn new(attend: impl Fn() -> io::Result<bool> + Send + 'a) -> Self {
        let (attend, start) = (Box::new(attend), Instant::now());
        Self { attend, start, limit: (Duration::ZERO, ""), alarm: None, nap: FIRST_NAP }
    }

    /// Allows so long from now on, or any time for zero. `source` names the setting.
    pub fn limit(&mut self, limit: Duration, source: &'static str) {
        (self.start, self.limit) = (Instant::now(), (limit, source));
    }

    /// Passes a little time, or less if one of these descriptors gets ready. Once it has failed it
    /// keeps failing.
    pub(super) fn wait(&mut self, files: &[PollFd<'_>]) -> io::Result<()> {
        let nap = if (self.attend)()? { Duration::ZERO } else { self.nap };
        self.nap = (2 * nap).clamp(FIRST_NAP, LONGEST_NAP);
        let alarm = self.alarm.map(|alarm| PollFd::from_borrowed_fd(alarm, PollFlags::IN));
        let mut files = Vec::from_iter(files.iter().cloned().chain(alarm));
        // A signal only ends the nap early.
        _ = poll(&mut files, Some(&timespec(nap)));
        if self.alarm.and(files.last()).is_some_and(|alarm| !alarm.revents().is_empty()) {
            return Err(io::Error::other("it has ended"));
        }
        match self.limit {
            (limit, source) if !limit.is_zero() && self.start.elapsed() >= limit => {
                let text = format!("no answer in {limit:?} (see {source})");
                Err(io::Error::new(io::ErrorKind::TimedOut, text))
            }
            _ => Ok(()),
        }
    }
}

//! One descriptor that stands for all of a network's, and for its timer.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use super::above_stdio;
use super::fork::Uninherited;

/// The token of the timer.
pub const TIMER: u64 = u64::MAX;

pub struct Poller {
    epoll: Arc<OwnedFd>,
    timer: Watched,
    is_timing: bool,
    /// A forked child closes what it watches.
    pub is_private: bool,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let epoll = Arc::new(above_stdio(epoll::create(CreateFlags::CLOEXEC)?)?);
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = above_stdio(rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?)?;
        let timer = Watched::new(&epoll, timer, TIMER, EventFlags::IN)?;
        Ok(Self { epoll, timer, is_timing: false, is_private: false })
    }

    pub fn descriptor(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.epoll)
    }

    pub fn watch(&self, file: OwnedFd, token: u64, flags: EventFlags) -> io::Result<Watched> {
        let mut watched = Watched::new(&self.epoll, file, token, flags)?;
        watched._mark = self.is_private.then(|| Uninherited::mark(watched.as_fd())).flatten();
        Ok(watched)
    }

    /// The tokens of some of what is ready, and for what.
    #[inline]
    pub fn poll(&self, found: &mut Vec<(u64, EventFlags)>) {
        let mut room = [MaybeUninit::uninit(); 64];
        found.clear();
        // Only a signal can fail it, and what is ready stays so.
        if let Ok((events, _)) = epoll::wait(&*self.epoll, &mut room, Some(&Timespec::default())) {
            found
                .extend(events.iter().map(|&epoll::Event { data, flags, .. }| (data.u64(), flags)));
        }
    }

    /// Makes the timer ready after `delay`, unless it runs already.
    #[inline]
    pub fn start_timer(&mut self, delay: Duration) {
        if !self.is_timing {
            self.set_timer(delay);
        }
    }

    /// Starts the timer anew, or stops it for zero. Either way it is no longer ready.
    pub fn set_timer(&mut self, delay: Duration) {
        let time = Itimerspec { it_interval: Timespec::default(), it_value: timespec(delay) };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &time)
            .expect("the program has closed a descriptor of MPI's");
        self.is_timing = !delay.is_zero();
    }
}

pub fn timespec(time: Duration) -> Timespec {
    Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

/// A descriptor that a [`Poller`] watches.
pub struct Watched {
    _mark: Option<Uninherited>,
    file: OwnedFd,
    epoll: Arc<OwnedFd>,
    token: u64,
}

impl Watched {
    fn new(epoll: &Arc<OwnedFd>, file: OwnedFd, token: u64, flags: EventFlags) -> io::Result<Self> {
        epoll::add(&**epoll, &file, EventData::new_u64(token), flags)?;
        Ok(Self { _mark: None, file, epoll: Arc::clone(epoll), token })
    }

    pub fn rewatch(&mut self, token: u64, flags: EventFlags) {
        self.token = token;
        self.rewatch_for(flags);
    }

    pub fn rewatch_for(&self, flags: EventFlags) {
        epoll::modify(&*self.epoll, &self.file, EventData::new_u64(self.token), flags)
            .expect("the program has closed a descriptor of MPI's");
    }
}

impl AsFd for Watched {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has a copy.
        _ = epoll::delete(&*self.epoll, &self.file);
    }
}

//! Traces and times calls and messages.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use muster_engine::Process;
use muster_engine::watch::Observer;
use muster_watch::{News, Passage, Record, Tally};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::line::Line;
use crate::trace_file::TraceFile;

/// The peers that a tally names.
const MOST_PEERS: usize = 16;

pub struct Recorder {
    line: Arc<Line>,
    /// The same moment by both clocks. Hosts share only the second, but it may be set back.
    start: (Instant, Duration),
    trace: Option<Mutex<TraceFile>>,
    sums: Option<Mutex<Sums>>,
}

#[derive(Default)]
struct Sums {
    world: u64,
    calls: FxHashMap<&'static str, (u64, Duration)>,
    waits: FxHashMap<Process, Duration>,
}

struct Visit {
    call: &'static str,
    since: Instant,
    /// Of the last frame, or else of the beginning.
    heard: Instant,
}

thread_local! {
    /// A callback may call MPI in turn.
    static VISITS: RefCell<Vec<Visit>> = const { RefCell::new(Vec::new()) };
    static THREAD: u32 = rustix::thread::gettid().as_raw_pid() as u32;
}

/// `None` in a handler that runs at exit, once the thread's variables are gone.
fn with_visits<R>(work: impl FnOnce(&mut Vec<Visit>) -> Option<R>) -> Option<R> {
    VISITS.try_with(|visits| work(&mut visits.borrow_mut())).ok()?
}

impl Recorder {
    /// It times calls if it is given the id of the `world` to be profiled.
    pub(crate) fn new(
        line: &Arc<Line>,
        trace: Option<OwnedFd>,
        world: Option<u64>,
    ) -> io::Result<Self> {
        Ok(Self {
            line: Arc::clone(line),
            start: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            trace: trace.map(TraceFile::map).transpose()?.map(Mutex::new),
            sums: world.map(|world| Sums { world, ..Sums::default() }.into()),
        })
    }

    fn trace<'a>(&self, now: Instant, record: impl FnOnce(u64, u32) -> Record<'a>) {
        if let Some(trace) = &self.trace {
            let time = (self.start.1 + (now - self.start.0)).as_nanos() as u64;
            trace.lock().add(&record(time, THREAD.with(|id| *id)), &self.line);
        }
    }

    /// `on` gives the name of the call's communicator, window or file.
    pub fn enter(&self, call: &'static str, on: impl FnOnce() -> String) {
        let now = Instant::now();
        let visit = Visit { call, since: now, heard: now };
        if VISITS.try_with(|visits| visits.borrow_mut().push(visit)).is_ok() && self.trace.is_some()
        {
            let on = &on();
            self.trace(now, |time, thread| Record::Enter { time, thread, call, on });
        }
    }

    pub fn leave(&self) {
        let now = Instant::now();
        let Some((visit, is_outermost)) = with_visits(|it| Some((it.pop()?, it.is_empty()))) else {
            return;
        };
        self.trace(now, |time, thread| Record::Leave { time, thread });
        if let Some(mut sums) = self.sums.as_ref().map(Mutex::lock) {
            let (count, time) = sums.calls.entry(visit.call).or_default();
            *count += 1;
            // The outer call has the time of an inner one.
            *time += if is_outermost { now - visit.since } else { Duration::ZERO };
        }
    }

    pub(crate) fn send_tally(&self) {
        let Some(sums) = self.sums.as_ref().map(Mutex::lock) else { return };
        let calls = sums.calls.iter().map(|(&name, &(count, time))| (name.into(), count, time));
        let mut waits = Vec::from_iter(sums.waits.iter().map(|(peer, &time)| (peer.0, time)));
        waits.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        waits.truncate(MOST_PEERS);
        let (world, elapsed) = (sums.world, self.start.0.elapsed());
        let tally = Tally { world, elapsed, calls: calls.collect(), waits };
        drop(sums);
        self.line.tell(&News::Tally(tally));
    }
}

impl Observer for Recorder {
    fn sent(&self, message: Passage) {
        self.trace(Instant::now(), |time, thread| Record::Send { time, thread, message });
    }

    fn received(&self, message: Passage) {
        self.trace(Instant::now(), |time, thread| Record::Receive { time, thread, message });
    }

    /// The time in a call since the last frame counts against the sender of the next.
    fn heard(&self, from: Process) {
        let Some(sums) = self.sums.as_ref().filter(|_| !from.is_foreign()) else { return };
        let now = Instant::now();
        let since =
            |visits: &mut Vec<Visit>| Some(std::mem::replace(&mut visits.last_mut()?.heard, now));
        if let Some(since) = with_visits(since) {
            *sums.lock().waits.entry(from).or_default() += now - since;
        }
    }
}

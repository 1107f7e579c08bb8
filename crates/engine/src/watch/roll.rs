//! The roll call, by which threads that wait show that they still do. Between calls it costs them
//! nothing: none registers or publishes anything.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use muster_watch::Frame;
use parking_lot::{Condvar, Mutex};
use rustix::thread::{Pid, gettid};

use crate::p2p::Key;
use crate::{Engine, RequestId};

/// What a thread waits for. It may have gone on and freed that by the time this is read.
#[derive(Clone, Copy)]
pub(crate) enum Focus {
    /// Some of the requests.
    Any,
    Index(u32),
    Id(RequestId),
    Probe(Key),
    /// A word in the shared memory of a window, with its communicator's context and the target.
    Lock(u64, u32),
    /// What no rank of this world decides. Such a thread does not answer.
    Outside,
}

/// A call of a Rust program's, which knows its own place.
#[derive(Clone, Copy)]
pub struct Caller {
    pub call: &'static str,
    pub place: &'static Location<'static>,
}

thread_local!(static CALLER: Cell<Option<Caller>> = const { Cell::new(None) });

impl Caller {
    /// This thread answers the roll with it, until it announces another.
    #[inline(always)]
    pub fn announce(self) {
        CALLER.set(Some(self));
    }

    pub fn of_this_thread() -> Option<Self> {
        CALLER.get()
    }
}

/// A thread that has looked for work since the roll was called, and found none.
pub struct Sleeper {
    pub(super) focus: Focus,
    thread: Pid,
    pub stack: Stack,
}

/// Where a thread is. Only the thread itself can tell.
#[derive(Default)]
pub struct Stack {
    pub return_addresses: Vec<usize>,
    /// What a Rust program or a Python interpreter says of itself.
    pub stated_call: Option<&'static str>,
    pub stated_frames: Option<Vec<Frame>>,
}

#[derive(Default)]
pub(crate) struct Roll {
    /// The number of the call that is open, or zero.
    open: AtomicU32,
    sheet: Mutex<Sheet>,
    signed: Condvar,
}

#[derive(Default)]
struct Sheet {
    number: u32,
    capture: Option<fn() -> Stack>,
    present: Vec<Sleeper>,
}

impl Roll {
    /// A thread reads this before it looks for work, and passes it to [`Self::answer`] after.
    pub fn listen(&self) -> u32 {
        self.open.load(SeqCst)
    }

    pub fn answer(&self, heard: u32, focus: Focus) {
        if heard == 0 || heard != self.listen() || matches!(focus, Focus::Outside) {
            return;
        }
        let thread = gettid();
        let is_missing =
            |it: &Sheet| it.number == heard && it.present.iter().all(|it| it.thread != thread);
        let Some(capture) =
            Some(self.sheet.lock()).filter(|it| is_missing(it)).map(|it| it.capture)
        else {
            return;
        };
        // Not under the sheet's lock, since it may wait for Python's.
        let stack = capture.map(|capture| capture()).unwrap_or_default();
        let mut sheet = self.sheet.lock();
        if is_missing(&sheet) {
            sheet.present.push(Sleeper { focus, thread, stack });
            self.signed.notify_one();
        }
    }
}

impl Engine {
    /// Wakes the threads that wait, and gives those that answer in time. Only one thread calls it.
    pub fn call_roll(&self, capture: Option<fn() -> Stack>, patience: Duration) -> Vec<Sleeper> {
        let (roll, expected) = (&self.patience.roll, self.patience.sleepers().max(1));
        let mut sheet = roll.sheet.lock();
        *sheet = Sheet { number: sheet.number % u32::MAX + 1, capture, present: Vec::new() };
        roll.open.store(sheet.number, SeqCst);
        self.patience.rouse();
        let deadline = Instant::now() + patience;
        roll.signed.wait_while_until(&mut sheet, |it| it.present.len() < expected, deadline);
        roll.open.store(0, SeqCst);
        std::mem::take(&mut sheet.present)
    }

    /// Whether a thread sleeps in a wait, or has yielded in one since this was last asked.
    pub fn has_waited(&self) -> bool {
        self.patience.take_waited()
    }
}

//! The roll call, by which threads that wait show that they still do. Between calls it costs them
//! nothing: none registers or publishes anything.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::p2p::Key;
use crate::{Engine, RequestId};

/// What a thread waits for.
#[derive(Clone, Copy)]
pub(crate) enum Focus {
    /// Some of the requests.
    Any,
    Index(u32),
    Id(RequestId),
    /// With the communicator's slot.
    Probe(u32, Key),
    /// A word in the shared memory of a window, with its communicator's slot and the target.
    Lock(u32, u32),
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
}

/// A thread that has looked for work since the roll was called, and found none.
pub struct Sleeper {
    pub(super) focus: Focus,
    pub thread: libc::pthread_t,
    pub return_addresses: Vec<usize>,
    pub caller: Option<Caller>,
    /// Missing if there is a caller.
    pub stack: Option<Backtrace>,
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
    wants_stacks: bool,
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
        // SAFETY: it has no preconditions.
        let (thread, mut sheet) = (unsafe { libc::pthread_self() }, self.sheet.lock());
        if sheet.number == heard && sheet.present.iter().all(|it| it.thread != thread) {
            let caller = CALLER.get();
            let stack = (sheet.wants_stacks && caller.is_none()).then(Backtrace::force_capture);
            sheet.present.push(Sleeper {
                focus,
                thread,
                return_addresses: return_addresses(),
                caller,
                stack,
            });
            self.signed.notify_one();
        }
    }
}

fn return_addresses() -> Vec<usize> {
    let mut addresses = [std::ptr::null_mut(); 128];
    // SAFETY: it writes at most that many.
    let len = unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as i32) };
    addresses.iter().take(len as usize).map(|it| it.addr()).collect()
}

impl Engine {
    /// Wakes the threads that wait, and gives those that answer in time. Only one thread calls it.
    pub fn call_roll(&self, wants_stacks: bool, patience: Duration) -> Vec<Sleeper> {
        let (roll, expected) = (&self.patience.roll, self.patience.sleepers().max(1));
        let mut sheet = roll.sheet.lock();
        *sheet = Sheet { number: sheet.number % u32::MAX + 1, wants_stacks, present: Vec::new() };
        roll.open.store(sheet.number, SeqCst);
        // The bell has no fence of its own.
        fence(SeqCst);
        self.patience.bell.ring();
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

//! Buffered sends.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Manner, Mode};
use crate::buffer::Scratch;
use crate::{Buffer, Comm, Engine, Error, RequestId, Result};

/// What a buffered message takes beside its payload.
pub const BSEND_OVERHEAD: usize = 96;

/// The room that a program has attached for buffered sends.
///
/// The messages are kept on the heap and only counted here, so the room never fragments.
#[derive(Debug)]
pub struct SendPool {
    capacity: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    used: usize,
    /// The number of the next message.
    next: u64,
    /// The messages that have not left.
    held: BTreeSet<u64>,
    /// Requests to end once every message before this number has left, oldest first.
    flushes: VecDeque<(u64, RequestId)>,
}

/// Room in a pool, until it is dropped.
struct Lease {
    engine: Arc<Engine>,
    pool: Arc<SendPool>,
    number: u64,
    bytes: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let ledger = &mut *self.pool.ledger.lock();
        ledger.used -= self.bytes;
        ledger.held.remove(&self.number);
        let oldest = ledger.held.first().map_or(ledger.next, |&oldest| oldest);
        while let Some((_, gate)) = ledger.flushes.pop_front_if(|(before, _)| *before <= oldest) {
            self.engine.complete_external(gate).expect("a task waits for it");
        }
    }
}

impl SendPool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, ledger: Mutex::default() })
    }

    /// Whether every message has left.
    pub fn is_empty(&self) -> bool {
        self.ledger.lock().held.is_empty()
    }
}

impl Engine {
    fn lease(self: &Arc<Self>, pool: &Arc<SendPool>, needed: usize) -> Result<Lease> {
        let (mut ledger, attached) = (pool.ledger.lock(), pool.capacity);
        let (free, number) = (attached - ledger.used, ledger.next);
        if needed > free {
            return Err(Error::NoBufferSpace { needed, free, attached });
        }
        ledger.used += needed;
        ledger.next += 1;
        ledger.held.insert(number);
        Ok(Lease { engine: Arc::clone(self), pool: Arc::clone(pool), number, bytes: needed })
    }

    /// Sends a copy of `buffer` in the background.
    pub fn bsend(
        self: &Arc<Self>,
        pool: &Arc<SendPool>,
        comm: &Arc<Comm>,
        dest: Option<u32>,
        tag: i32,
        buffer: &Buffer,
    ) -> Result<()> {
        if dest.is_none() {
            return self.send(comm, dest, tag, buffer, Mode::Standard);
        }
        let needed = buffer.size().saturating_add(BSEND_OVERHEAD);
        let mut lease = self.lease(pool, needed);
        // Earlier messages may have been received since this process last looked.
        while lease.is_err() && !pool.is_empty() && self.progress() {
            lease = self.lease(pool, needed);
        }
        let (lease, mut scratch) = (lease?, Scratch::default());
        let (copy, engine, on) = (scratch.packed(buffer)?, Arc::clone(self), Arc::clone(comm));
        let id = self.spawn(comm, async move {
            let _kept = (lease, scratch);
            let manner = Manner { is_buffered: true, ..Manner::default() };
            engine.join(engine.start(|state| state.user_send(&on, dest, tag, &copy, manner))?).await
        })?;
        let ended = self.peek(id)?;
        self.release(id)?;
        ended.map_or(Ok(()), |outcome| outcome.into_result().map(drop))
    }

    /// A request that ends once the messages that are in the pool now have left it.
    pub fn flush(self: &Arc<Self>, pool: &SendPool) -> Result<RequestId> {
        let mut ledger = pool.ledger.lock();
        if ledger.held.is_empty() {
            return Ok(RequestId::SENT);
        }
        let (gate, before, engine) = (self.start_gate()?, ledger.next, Arc::clone(self));
        ledger.flushes.push_back((before, gate));
        drop(ledger);
        // The program may free its request, and the gate must still be found.
        self.spawn(self.own(), async move { engine.join(gate).await })
    }
}

//! The shared file pointer. Rank 0 keeps it in memory, and a task there serves the others, so it
//! needs no side file and no lock. The background thread runs that task while rank 0 computes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Release};

use muster_engine::{Comm, Engine, Error, Mode, RequestId, Source, Status};
use parking_lot::Mutex;
use zerocopy::IntoBytes;

use crate::Result;
use crate::memory::Stage;

const ADVANCE: i32 = 0;
const ANSWER: i32 = 1;

/// In etypes.
pub(crate) struct SharedPointer {
    engine: Arc<Engine>,
    comm: Arc<Comm>,
    /// It counts only at rank 0.
    value: AtomicU64,
    /// At rank 0, the receive for the next request, until the file is closed. At the others the
    /// lock keeps requests and the receives for their answers in one order.
    listening: Mutex<Listening>,
}

#[derive(Default)]
struct Listening {
    receive: Option<RequestId>,
    closed: bool,
}

impl SharedPointer {
    /// Requests may come from now on.
    pub fn start(engine: &Arc<Engine>, comm: &Arc<Comm>, value: u64) -> Result<Arc<Self>> {
        let (engine, comm) = (Arc::clone(engine), Arc::clone(comm));
        let pointer =
            Arc::new(Self { engine, comm, value: value.into(), listening: Mutex::default() });
        if pointer.comm.rank() == 0 && pointer.comm.size() > 1 {
            let (served, mut stage) = (Arc::clone(&pointer), Stage::default());
            let word = stage.bytes(size_of::<u64>())?;
            let server = pointer.engine.spawn(&pointer.comm, async move {
                let _kept = stage;
                served.serve(&word).await
            })?;
            pointer.engine.release(server)?;
        }
        Ok(pointer)
    }

    /// No request is on its way, unless from the dead.
    pub fn stop(&self) {
        let mut listening = self.listening.lock();
        listening.closed = true;
        // One that has just ended needs no cancelling.
        _ = listening.receive.take().map(|receive| self.engine.cancel(receive));
    }

    async fn serve(&self, word: &muster_engine::Buffer) -> Result<Status, Error> {
        let Self { engine, comm, .. } = self;
        loop {
            let receive = match &mut *self.listening.lock() {
                Listening { closed: true, .. } => return Ok(Status::EMPTY),
                open => {
                    *open.receive.insert(engine.irecv(comm, Source::Any, Some(ADVANCE), word)?)
                }
            };
            let received = engine.join(receive).await;
            self.listening.lock().receive = None;
            // After a death every message on a file's communicator fails, the clients' too.
            if let Status { source: Source::Rank(client), cancelled: false, .. } = received? {
                let mut by = 0;
                word.read(by.as_mut_bytes());
                word.write(self.advance_here(by).as_bytes());
                engine
                    .join(engine.isend(comm, Some(client), ANSWER, word, Mode::Standard)?)
                    .await?;
            }
        }
    }

    /// At rank 0. Returns the old value.
    pub fn advance_here(&self, by: u64) -> u64 {
        self.value.fetch_add(by, AcqRel)
    }

    /// At rank 0.
    pub fn set_here(&self, value: u64) {
        self.value.store(value, Release);
    }

    /// Returns the old value. The request takes its place when it is first polled.
    pub async fn advance(&self, by: u64) -> Result<u64> {
        let Self { engine, comm, .. } = self;
        if comm.rank() == 0 {
            return Ok(self.advance_here(by));
        }
        let (mut stage, mut old) = (Stage::default(), 0);
        let words = stage.copy_of([by, 0].as_bytes())?;
        let (request, answer) = (words.items(0..8), words.items(8..16));
        let (send, receive) = {
            let _in_order = self.listening.lock();
            let send = engine.isend(comm, Some(0), ADVANCE, &request, Mode::Standard)?;
            (send, engine.irecv(comm, Source::Rank(0), Some(ANSWER), &answer))
        };
        let sent = engine.join(send).await;
        engine.join(receive?).await.and(sent)?;
        answer.read(old.as_mut_bytes());
        Ok(old)
    }
}

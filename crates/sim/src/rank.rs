//! What a simulated program can do beside calling its engine.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};

use muster_datatype::Basic;
use muster_engine::{Comm, Engine, Process, RequestId, Status};

use crate::network::lock;
use crate::world::{Task, World};
use crate::{Layout, Memory};

/// One process of a job.
///
/// Programs await the engine's nonblocking calls. One rank of a job may also make blocking calls,
/// if it is not killed: the others then run inside them.
#[derive(Clone)]
pub struct Rank {
    pub engine: Arc<Engine>,
    pub process: Process,
    pub(crate) world: Arc<World>,
}

impl Rank {
    /// Memory that holds `len` 64-bit elements.
    pub fn memory(&self, len: usize, layout: Layout, element: Basic) -> Memory {
        let memory = Memory::new(len, layout, element);
        lock(&self.world.memory).push(Arc::clone(&memory.words));
        memory
    }

    /// Starts `body` as a request, which is how a nonblocking call runs.
    pub fn spawn(&self, body: impl Future<Output = ()> + Send + 'static) -> RequestId {
        let task: Task = Arc::new(Mutex::new(Some(Box::pin(body))));
        lock(&self.world.tasks).push(Arc::clone(&task));
        let future = poll_fn(move |context| {
            let mut body = lock(&task);
            let poll = body.as_mut().expect("the run is not over").as_mut().poll(context);
            poll.map(|()| Ok(Status::EMPTY))
        });
        self.engine.spawn(self.engine.own(), future).expect("there is room for a request")
    }

    /// Ends this process. The others hear of it as of a death.
    pub fn exit(&self) {
        lock(&self.world.network).kill(self.process);
    }

    /// Lets all that can happen elsewhere happen, while this engine makes no progress. It counts
    /// as a blocking call.
    pub fn compute(&self) {
        lock(&self.world.notes[self.process.index()]).computing = true;
        while self.world.advance() {}
        lock(&self.world.notes[self.process.index()]).computing = false;
    }

    async fn wait_for(&self, arrange: impl FnOnce(RequestId)) {
        let request = self.engine.start_external().expect("there is room for a request");
        arrange(request);
        self.engine.join(request).await.expect("a generalized request does not fail");
    }

    /// Lets up to `longest` pass. The engine makes progress meanwhile.
    pub async fn pause(&self, longest: u64) {
        self.wait_for(|id| lock(&self.world.network).schedule.alarm(self.process, id, longest))
            .await;
    }

    /// Asks `ready` after each event, until it gives a value.
    pub async fn poll<R>(&self, mut ready: impl FnMut() -> Option<R>) -> R {
        let index = self.process.index();
        loop {
            let taken = lock(&self.world.network).taken[index];
            if let Some(value) = ready() {
                return value;
            }
            self.wait_for(|id| lock(&self.world.notes[index]).watches.push((id, taken))).await;
        }
    }

    /// Waits for all ranks, with no message. The job's fault comes after this.
    pub async fn start_line(&self) {
        self.wait_for(|id| self.world.reach_start_line(self.process, id)).await;
    }

    /// Has a revocation, past or to come, apply to `comm` as well as to the world.
    pub fn expose(&self, comm: &Arc<Comm>) {
        let mut notes = lock(&self.world.notes[self.process.index()]);
        notes.exposed.push(Arc::downgrade(comm));
        if notes.revoked {
            self.engine.revoke(comm);
        }
    }
}

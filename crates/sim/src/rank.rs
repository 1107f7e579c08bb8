//! What a simulated program can do beside calling its engine.

use std::sync::Arc;

use muster_datatype::Basic;
use muster_engine::{Comm, Engine, Process, RequestId};

use crate::network::lock;
use crate::world::World;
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
            self.engine.revoke_locally(comm);
        }
    }
}

//! The sender's side.

use std::sync::Arc;

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::{Layout, PartitionTags};
use crate::buffer::Scratch;
use crate::p2p::{Class, Key, Manner};
use crate::request::Keeper;
use crate::{Buffer, Comm, Engine, Error, Process, RequestId, Result, Status};

/// A partitioned send, which can be started any number of times, one after another.
pub struct PartitionedSend {
    engine: Arc<Engine>,
    comm: Arc<Comm>,
    to: Option<Process>,
    buffer: Buffer,
    layout: Layout,
    tags: Arc<PartitionTags>,
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    is_ready: Vec<bool>,
    missing: usize,
    /// Those that did not leave at once.
    sends: Vec<u32>,
    /// Ends when no partition is missing.
    gate: Option<RequestId>,
}

impl Drop for PartitionedSend {
    fn drop(&mut self) {
        self.tags.give_back(self.layout.first_tag);
    }
}

impl PartitionedSend {
    /// The `partitions` divide the buffer's items evenly.
    pub fn new(
        engine: &Arc<Engine>,
        tags: &Arc<PartitionTags>,
        comm: &Arc<Comm>,
        (dest, tag): (Option<u32>, i32),
        buffer: Buffer,
        partitions: u32,
    ) -> Result<Arc<Self>> {
        let first_tag = tags.take(partitions).ok_or(Error::TooManyRequests)?.start;
        let bytes = (buffer.size() / partitions.max(1) as usize) as u64;
        let send = Self {
            engine: Arc::clone(engine),
            comm: Arc::clone(comm),
            to: dest.map(|rank| comm.peers().process(rank as usize)),
            buffer,
            layout: Layout { first_tag, partitions, bytes },
            tags: Arc::clone(tags),
            round: Mutex::default(),
        };
        send.to.map_or(Ok(()), |to| send.introduce(to, tag))?;
        Ok(Arc::new(send))
    }

    /// Whatever fails this message fails the partitions too, and is reported with them.
    fn introduce(&self, to: Process, tag: i32) -> Result<()> {
        let (engine, comm, mut scratch) =
            (Arc::clone(&self.engine), Arc::clone(&self.comm), Scratch::default());
        let message = scratch.bytes(size_of::<Layout>())?;
        message.write(self.layout.as_bytes());
        let id = self.engine.spawn(&self.comm, async move {
            let (key, _kept) =
                (Key::new(comm.context(), Class::Pairing, Some(to), Some(tag)), scratch);
            if let Some(send) =
                engine.with(|state| state.post_send(&comm, key, &message, Manner::default()))
            {
                engine.outcome(send).await;
            }
            Ok(Status::EMPTY)
        })?;
        self.engine.release(id)
    }

    pub fn partitions(&self) -> usize {
        self.layout.partitions as usize
    }

    /// The request ends once every partition has been made ready and has left.
    pub fn start(self: &Arc<Self>) -> Result<RequestId> {
        let (missing, this) = (self.partitions(), Arc::clone(self));
        self.engine.with(|state| state.requests.check_room_for(missing + 2))?;
        let gate = if missing == 0 {
            RequestId::SENT
        } else {
            self.engine.start_kept(Keeper::Partitions)?
        };
        *self.round.lock() =
            Round { is_ready: vec![false; missing], missing, sends: Vec::new(), gate: Some(gate) };
        self.engine.spawn(&self.comm, async move {
            let mut result = this.engine.join(gate).await;
            let sends = std::mem::take(&mut this.round.lock().sends);
            for send in sends {
                let sent = this.engine.outcome(send).await.into_result();
                result = result.and(sent);
            }
            result
        })
    }

    /// Sends a partition of a round that has started. False if it was ready already.
    pub fn ready(&self, partition: usize) -> bool {
        let mut round = self.round.lock();
        if std::mem::replace(&mut round.is_ready[partition], true) {
            return false;
        }
        if self.to.is_some() {
            let key = Key::new(
                self.comm.context(),
                Class::Partition,
                self.to,
                self.layout.tag(partition),
            );
            let items = self.buffer.count() / self.partitions();
            let data = self.buffer.items(partition * items..(partition + 1) * items);
            let send = self
                .engine
                .with(|state| state.post_send(&self.comm, key, &data, Manner::default()));
            round.sends.extend(send);
        }
        round.missing -= 1;
        if round.missing == 0 {
            let gate = round.gate.take().expect("the round has started");
            self.engine.complete_external(gate).expect("the round's task waits for it");
        }
        true
    }
}

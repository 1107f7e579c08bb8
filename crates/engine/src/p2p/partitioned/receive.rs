//! The receiver's side. Its partitions need not be the sender's, whose messages are called pieces.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::Layout;
use crate::buffer::Scratch;
use crate::p2p::{Class, Key};
use crate::request::Phase;
use crate::{Buffer, Comm, Engine, Error, Process, RequestId, Result, Source, Status};

/// A partitioned receive, which can be started any number of times, one after another.
pub struct PartitionedRecv {
    engine: Arc<Engine>,
    comm: Arc<Comm>,
    source: Option<u32>,
    tag: i32,
    buffer: Buffer,
    partitions: usize,
    /// The task that finds the layout, until a round has waited for it.
    pairing: Mutex<Option<RequestId>>,
    layout: Arc<OnceLock<Result<Layout>>>,
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    /// The pieces before this one are in the buffer.
    stored: usize,
    /// The index and the generation of each piece's receive, if those go straight to the buffer.
    receives: Vec<(u32, u32)>,
}

impl Drop for PartitionedRecv {
    /// The pairing goes on, since later receives must not meet this one's send.
    fn drop(&mut self) {
        if let Some(pairing) = self.pairing.get_mut().take() {
            self.engine.release(pairing).expect("only this holds the request");
        }
    }
}

impl PartitionedRecv {
    /// The `partitions` divide the buffer's items evenly. With no source it is from `MPI_PROC_NULL`.
    pub fn new(
        engine: &Arc<Engine>,
        comm: &Arc<Comm>,
        (source, tag): (Option<u32>, i32),
        buffer: Buffer,
        partitions: u32,
    ) -> Result<Arc<Self>> {
        let receive = Self {
            engine: Arc::clone(engine),
            comm: Arc::clone(comm),
            source,
            tag,
            buffer,
            partitions: partitions as usize,
            pairing: Mutex::default(),
            layout: Arc::default(),
            round: Mutex::default(),
        };
        *receive.pairing.lock() = receive.sender().map(|from| receive.pair(from)).transpose()?;
        Ok(Arc::new(receive))
    }

    fn sender(&self) -> Option<Process> {
        self.source.map(|rank| self.comm.peers().process(rank as usize))
    }

    fn pair(&self, from: Process) -> Result<RequestId> {
        let key = Key::new(self.comm.context(), Class::Pairing, Some(from), Some(self.tag));
        let (engine, found, slot) =
            (Arc::clone(&self.engine), Arc::clone(&self.layout), self.comm.slot);
        let mut scratch = Scratch::default();
        let message = scratch.bytes(size_of::<Layout>())?;
        self.engine.spawn(&self.comm, async move {
            let (receive, _kept) =
                (engine.with(|state| state.post_receive(slot, key, &message)), scratch);
            let layout = engine.outcome(receive).await.into_result().map(|_| {
                let mut layout = Layout::default();
                message.read(layout.as_mut_bytes());
                layout
            });
            found.get_or_init(|| layout);
            Ok(Status::EMPTY)
        })
    }

    pub fn partitions(&self) -> usize {
        self.partitions
    }

    pub fn start(self: &Arc<Self>) -> Result<RequestId> {
        *self.round.lock() = Round::default();
        let this = Arc::clone(self);
        self.engine.spawn(&self.comm, async move {
            let Some(rank) = this.source else { return Ok(Status::NULL) };
            let pairing = this.pairing.lock().take();
            if let Some(pairing) = pairing {
                this.engine.join(pairing).await?;
            }
            let layout = this.layout.get().expect("the pairing has ended").clone()?;
            let (tag, capacity) = (this.tag, this.buffer.size());
            let size = layout.bytes as usize * layout.partitions as usize;
            match this.receive_pieces(layout).await {
                Err(Error::CollectiveTruncated { .. }) => {
                    Err(Error::Truncated { rank, tag, size, capacity })
                }
                result => result.map(|()| Status {
                    source: Source::Rank(rank),
                    tag: Some(tag),
                    bytes: size,
                    cancelled: false,
                }),
            }
        })
    }

    /// The bytes of a piece that the buffer has room for.
    fn span(&self, layout: Layout, piece: usize) -> Range<usize> {
        let at = |piece: usize| self.buffer.size().min(piece * layout.bytes as usize);
        at(piece)..at(piece + 1)
    }

    async fn receive_pieces(&self, layout: Layout) -> Result<()> {
        let (pieces, mut scratch) = (layout.partitions as usize, Scratch::default());
        // Pieces that cut through items with gaps cannot be received in place.
        let item = self.buffer.datatype().size().max(1);
        let (target, unit, is_direct) = match self.buffer.as_bytes() {
            Some(bytes) => (bytes, 1, true),
            None if (layout.bytes as usize).is_multiple_of(item) => {
                (self.buffer.clone(), item, true)
            }
            None => (scratch.bytes(self.buffer.size())?, 1, false),
        };
        let room = |piece| {
            let span = self.span(layout, piece);
            target.items(span.start / unit..span.end / unit)
        };
        let (context, from) = (self.comm.context(), self.sender());
        let receives = self.engine.with(|state| {
            state.requests.check_room_for(pieces)?;
            Ok(Vec::from_iter((0..pieces).map(|piece| {
                let key = Key::new(context, Class::Partition, from, layout.tag(piece));
                let index = state.post_receive(self.comm.slot, key, &room(piece));
                (index, state.requests[index].generation)
            })))
        })?;
        if is_direct {
            self.round.lock().receives.clone_from(&receives);
        }
        let mut result = Ok(());
        for (piece, (index, _)) in receives.into_iter().enumerate() {
            let received = self.engine.outcome(index).await.into_result();
            if !is_direct && matches!(received, Ok(_) | Err(Error::CollectiveTruncated { .. })) {
                self.buffer.unpack_from(self.span(layout, piece).start, &room(piece));
            }
            result = result.and(received.map(drop));
            self.round.lock().stored += usize::from(result.is_ok());
        }
        result
    }

    /// Whether a partition of the round that has started is in the buffer. It makes no progress.
    pub fn has_arrived(&self, partition: usize) -> bool {
        let Some(&Ok(layout)) = self.layout.get() else { return false };
        let (own, theirs) = match (self.buffer.size() / self.partitions, layout.bytes as usize) {
            // Programs use empty partitions as signals. Each stands for its share of the whole.
            (0, _) | (_, 0) => (layout.partitions as usize, self.partitions),
            sizes => sizes,
        };
        let end = ((partition + 1) * own).div_ceil(theirs).min(layout.partitions as usize);
        let round = self.round.lock();
        let mut pieces = round.stored.max(partition * own / theirs)..end;
        self.engine.with(|state| {
            pieces.all(|piece| {
                round.receives.get(piece).is_some_and(|&(index, generation)| {
                    let request = &state.requests[index];
                    request.generation == generation
                        && request.phase == Phase::Done
                        && request.error.is_none()
                })
            })
        })
    }
}

//! Collective reads and writes through aggregators, with no collective in any round.
//!
//! An aggregator takes its windows in order. It invites the ranks that may have bytes in one, and
//! each replies once: with the patterns of those bytes, and the offset of its next byte for this
//! aggregator. So empty windows cost nothing, and nobody is asked in vain more than once. The data
//! moves straight to or from its place in the window, while the disk works on the other window.
//!
//! The messages have a communicator that serves only this call. A rank that fails revokes it, and a
//! death has the same effect, so every message ends and the engine clears away what is left.

mod aggregator;

use std::ops::Range;
use std::sync::Arc;

use muster_engine::{Buffer, Comm, Engine, Mode, RequestId, Source, Status};
use parking_lot::Mutex;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use self::aggregator::Aggregator;
use crate::direct::Transfer;
use crate::disk::Disk;
use crate::domains::Domains;
use crate::memory::{Stage, Stream};
use crate::piece::Piece;
use crate::{Class, Direction, Result};

const INVITATION: i32 = 0;
const REPLY: i32 = 1;
const DATA: i32 = 2;

/// In a reply, in place of the next offset.
const NO_MORE: u64 = u64::MAX;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Invitation {
    aggregator: u64,
    window: [u64; 2],
    /// The rank has nothing for this aggregator before this offset.
    from: u64,
}

/// One call, as one rank sees it.
pub(crate) struct TwoPhase {
    pub engine: Arc<Engine>,
    pub comm: Arc<Comm>,
    pub disk: Arc<Disk>,
    pub transfer: Transfer,
    pub domains: Domains,
    /// Their ranks.
    pub aggregators: Arc<[u32]>,
    /// An aggregator's memory. The file keeps it, since fresh pages cost more than the exchange.
    pub stages: Arc<Mutex<[Stage; 2]>>,
    /// The caller waits, and the page cache overlaps the disk already: a thread would only compete
    /// with the ranks for their cores.
    pub is_cached: bool,
    /// By rank.
    pub extents: Vec<Range<u64>>,
}

/// Requests whose memory must be kept until [`TwoPhase::wait`] has seen them end.
type Open = Vec<RequestId>;

/// The error that is a cause, rather than that of being stopped by it.
fn cause(first: Result, second: Result) -> Result {
    match &first {
        Err(error) if error.class() != Class::Revoked => first,
        _ => second.and(first),
    }
}

impl TwoPhase {
    pub async fn run(self) -> Result {
        let (this, aggregated) = (Arc::new(self), Arc::new(Mutex::new(Ok(()))));
        let index = this.aggregators.iter().position(|&rank| rank as usize == this.comm.rank());
        let task = index.map(|index| {
            let (call, result) = (Arc::clone(&this), Arc::clone(&aggregated));
            this.engine.spawn(&this.comm, async move {
                let ended = Aggregator::new(&call, index as u64).run().await;
                *result.lock() = ended;
                Ok(Status::EMPTY)
            })
        });
        let task = this.stop_on_error(task.transpose().map_err(Into::into))?;
        let served = this.serve().await;
        let joined = this.wait(&mut Vec::from_iter(task)).await;
        cause(cause(aggregated.lock().clone(), served), joined)
    }

    fn stop_on_error<R>(&self, result: Result<R>) -> Result<R> {
        stop_on_error(&self.engine, &self.comm, result)
    }

    fn send(&self, to: u32, tag: i32, buffer: &Buffer) -> Result<RequestId> {
        Ok(self.engine.isend(&self.comm, Some(to), tag, buffer, Mode::Standard)?)
    }

    /// Sends `buffer` if `sends`, and receives it if not.
    fn move_data(&self, peer: u32, buffer: &Buffer, sends: bool) -> Result<RequestId> {
        match sends {
            true => self.send(peer, DATA, buffer),
            false => Ok(self.engine.irecv(&self.comm, Source::Rank(peer), Some(DATA), buffer)?),
        }
    }

    /// The sender's rank, and the part of `room` that it filled.
    async fn receive_any(&self, tag: i32, room: &Buffer) -> Result<(u32, Buffer)> {
        let receive = self.engine.irecv(&self.comm, Source::Any, Some(tag), room)?;
        let Status { source: Source::Rank(from), bytes, .. } = self.engine.join(receive).await?
        else {
            unreachable!("a message has a sender");
        };
        Ok((from, room.items(0..bytes)))
    }

    async fn wait(&self, open: &mut Open) -> Result {
        let mut result = Ok(());
        while let Some(request) = open.pop() {
            result = result.and(self.engine.join(request).await.map(drop));
        }
        Ok(result?)
    }

    /// This rank's piece of a window, and where its next byte for that aggregator lies.
    fn piece(
        &self,
        &Invitation { aggregator, window: [start, end], from }: &Invitation,
    ) -> (Piece, u64) {
        let stretch = &self.transfer.stretch;
        let piece = Piece::of(stretch, &(start..end), from);
        let mut next = (piece.range.end < stretch.len).then(|| stretch.offset(piece.range.end));
        while let Some(offset) = next {
            match self.domains.window(aggregator, offset) {
                Some(window) if window.start <= offset => return (piece, offset),
                window => next = window.and_then(|window| stretch.next_offset(window.start)),
            }
        }
        (piece, NO_MORE)
    }

    /// Answers the other aggregators until it has told each that it has no more.
    async fn serve(&self) -> Result {
        let (me, writes) = (self.comm.rank(), self.transfer.direction == Direction::Write);
        let will_ask = |&(index, &rank): &(u64, &u32)| {
            rank as usize != me && self.domains.first_in(index, &self.extents[me]).is_some()
        };
        let mut asking = (0..).zip(&*self.aggregators).filter(will_ask).count();
        let (mut stream, mut stage, mut open) =
            (Stream::new(&self.transfer.data), Stage::default(), Open::new());
        let result = async {
            while asking > 0 {
                let room = stage.bytes(size_of::<Invitation>())?;
                let (aggregator, bytes) = self.receive_any(INVITATION, &room).await?;
                let mut invitation = Invitation::new_zeroed();
                bytes.read(invitation.as_mut_bytes());
                let (Piece { range, patterns, .. }, next) = self.piece(&invitation);
                let reply = stage.copy_of(&[next.as_bytes(), patterns.as_bytes()].concat())?;
                open.push(self.send(aggregator, REPLY, &reply)?);
                let data =
                    if writes { stream.load(range.clone()) } else { stream.room(range.clone()) }?;
                if !range.is_empty() {
                    open.push(self.move_data(aggregator, &data, writes)?);
                }
                self.wait(&mut open).await?;
                if !writes {
                    stream.store(range.start, &data);
                }
                asking -= usize::from(next == NO_MORE);
            }
            Ok(())
        };
        let result = self.stop_on_error(result.await);
        cause(result, self.wait(&mut open).await)
    }
}

/// Tells all ranks of a call to stop, if this one cannot go on.
pub(crate) fn stop_on_error<R>(engine: &Engine, comm: &Comm, result: Result<R>) -> Result<R> {
    if result.is_err() && !comm.is_stopped() {
        engine.revoke(comm);
    }
    result
}

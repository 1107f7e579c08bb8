//! Collective reads and writes through aggregators, with no collective in any round.
//!
//! An aggregator takes its windows in order. It invites the ranks that may have bytes in one, and
//! each replies once: with the patterns of those bytes, and the offset of its next byte for this
//! aggregator. So empty windows cost nothing, and nobody is asked in vain more than once. The data
//! moves straight to or from its place in the window, while the disk works on the other window.
//!
//! The messages have a communicator that serves only this call. A rank that fails revokes it, and a
//! death has the same effect, so every message ends and the engine clears away what is left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use muster_engine::{Buffer, Comm, Engine, Mode, RequestId, Source, Status};
use parking_lot::Mutex;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::coverage::Coverage;
use crate::direct::Transfer;
use crate::disk::{Disk, Errand};
use crate::domains::Domains;
use crate::memory::{Stage, Stream};
use crate::piece::{self, MOST_PATTERNS, Pattern, Piece};
use crate::{Class, Direction, Result};

const INVITATION: i32 = 0;
const REPLY: i32 = 1;
const DATA: i32 = 2;

/// The most transfers of data that an aggregator has open. Each holds a datatype.
const MOST_OPEN: usize = 32;
/// In a reply, in place of the next offset.
const NO_MORE: u64 = u64::MAX;
const LONGEST_REPLY: usize = size_of::<u64>() + MOST_PATTERNS * size_of::<Pattern>();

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

struct Aggregator<'a> {
    call: &'a TwoPhase,
    index: u64,
    /// For each rank that may have more, the offset before which it has none.
    queue: BinaryHeap<Reverse<(u64, u32)>>,
    /// For this round's window, and for the one that the disk has.
    stages: [Stage; 2],
    errand: Option<Errand<()>>,
    own: Stream<'a>,
    invitations: Stage,
    reply: Stage,
    open_invitations: Open,
    open_data: Open,
}

impl<'a> Aggregator<'a> {
    fn new(call: &'a TwoPhase, index: u64) -> Self {
        let first = |(extent, rank)| Some(Reverse((call.domains.first_in(index, extent)?, rank)));
        let queue = call.extents.iter().zip(0..).filter_map(first).collect();
        let stages = std::mem::take(&mut *call.stages.lock());
        let (errand, invitations, reply, open_invitations, open_data) = Default::default();
        let own = Stream::new(&call.transfer.data);
        Self {
            call,
            index,
            queue,
            stages,
            errand,
            own,
            invitations,
            reply,
            open_invitations,
            open_data,
        }
    }

    async fn run(mut self) -> Result {
        let call = self.call;
        let result = call.stop_on_error(match call.transfer.direction {
            Direction::Write => self.write().await,
            Direction::Read => self.read().await,
        });
        self.open_data.append(&mut self.open_invitations);
        let result = cause(result, call.wait(&mut self.open_data).await);
        let last = self.wait_for_disk().await;
        *call.stages.lock() = self.stages;
        // A read that is still under way was a guess, and nobody wants its bytes.
        if call.transfer.direction == Direction::Read {
            result
        } else {
            cause(result, call.stop_on_error(last))
        }
    }

    fn next_window(&self) -> Option<Range<u64>> {
        self.call.domains.window(self.index, self.queue.peek()?.0.0)
    }

    async fn wait_for_disk(&mut self) -> Result {
        match self.errand.take() {
            Some(errand) => errand.end(&self.call.engine).await,
            None => Ok(()),
        }
    }

    /// Has the disk work on `window`. It is idle.
    fn start_disk(
        &mut self,
        window: Range<u64>,
        work: impl FnOnce(&Disk, &Comm) -> Result + Send + 'static,
    ) -> Result {
        let TwoPhase { engine, comm, disk, transfer, .. } = self.call;
        let (comm, direction) = (Arc::clone(comm), transfer.direction);
        let guarded =
            move |disk: &Disk| disk.guarded(window, direction, false, || work(disk, &comm));
        self.errand = Some(disk.start(engine, self.call.is_cached, guarded)?);
        Ok(())
    }

    async fn write(&mut self) -> Result {
        while let Some(window) = self.next_window() {
            let (start, len) = (window.start, (window.end - window.start) as usize);
            let (bytes, mut coverage) = (self.stages[0].bytes(len)?, Coverage::new(len));
            self.trade(&window, &bytes, Some(&mut coverage)).await?;
            self.wait_for_disk().await?;
            self.stages.swap(0, 1);
            self.start_disk(window, move |disk, comm| {
                coverage.runs().try_for_each(|run| {
                    let offset = start + run.start as u64;
                    disk.transfer(Direction::Write, offset, &bytes.items(run), Some(comm)).map(drop)
                })
            })?;
        }
        Ok(())
    }

    /// Starts to read `window` into the second stage.
    fn fetch(&mut self, window: Range<u64>) -> Result<(Range<u64>, Buffer)> {
        let (start, bytes) =
            (window.start, self.stages[1].bytes((window.end - window.start) as usize)?);
        let room = bytes.clone();
        self.start_disk(window.clone(), move |disk, comm| {
            match disk.transfer(Direction::Read, start, &room, Some(comm))? {
                found if found == room.size() => Ok(()),
                found => {
                    let doing =
                        format!("reading at offset {} of the shrinking file", start + found as u64);
                    Err(disk.failure(std::io::ErrorKind::UnexpectedEof.into(), doing))
                }
            }
        })?;
        Ok((window, bytes))
    }

    /// Only the replies tell which window is next. While windows follow each other, it guesses.
    async fn read(&mut self) -> Result {
        let (mut fetched, mut following) = (None, self.next_window());
        while let Some(window) = self.next_window() {
            let (_, bytes) = match fetched.take().filter(|(guess, _)| *guess == window) {
                Some(right) => right,
                None => {
                    _ = self.wait_for_disk().await;
                    self.fetch(window.clone())?
                }
            };
            self.wait_for_disk().await?;
            self.stages.swap(0, 1);
            let is_dense = following.as_ref() == Some(&window);
            following = self.call.domains.window(self.index, window.end);
            fetched =
                following.clone().filter(|_| is_dense).map(|next| self.fetch(next)).transpose()?;
            self.trade(&window, &bytes, None).await?;
        }
        Ok(())
    }

    /// Moves every rank's bytes of `window` into or out of `bytes`.
    async fn trade(
        &mut self,
        window: &Range<u64>,
        bytes: &Buffer,
        mut coverage: Option<&mut Coverage>,
    ) -> Result {
        let (call, writes) = (self.call, coverage.is_some());
        // A rank with more patterns than a reply holds is invited again.
        while self.queue.peek().is_some_and(|next| next.0.0 < window.end) {
            let (mut ranks, mut invitations, mut own) = (Vec::new(), Vec::new(), None);
            while let Some(&Reverse((from, rank))) =
                self.queue.peek().filter(|it| it.0.0 < window.end)
            {
                self.queue.pop();
                let invitation =
                    Invitation { aggregator: self.index, window: [window.start, window.end], from };
                if rank as usize == call.comm.rank() {
                    own = Some(invitation);
                } else {
                    ranks.push(rank);
                    invitations.push(invitation);
                }
            }
            let (staged, len) =
                (self.invitations.copy_of(invitations.as_bytes())?, size_of::<Invitation>());
            for (n, &rank) in ranks.iter().enumerate() {
                self.open_invitations.push(call.send(
                    rank,
                    INVITATION,
                    &staged.items(n * len..(n + 1) * len),
                )?);
            }
            let mut accept = |queue: &mut BinaryHeap<_>, rank, next, patterns: &[Pattern]| {
                queue.extend((next != NO_MORE).then_some(Reverse((next, rank))));
                coverage.iter_mut().for_each(|coverage| coverage.add(patterns));
                (!patterns.is_empty()).then(|| bytes.laid_out(piece::datatype(patterns)))
            };
            if let Some(invitation) = own {
                let (Piece { range, patterns, .. }, next) = call.piece(&invitation);
                match accept(&mut self.queue, call.comm.rank() as u32, next, &patterns) {
                    Some(place) if writes => place.copy_from(&self.own.load(range)?),
                    Some(place) => {
                        let room = self.own.room(range.clone())?;
                        room.copy_from(&place);
                        self.own.store(range.start, &room);
                    }
                    None => {}
                }
            }
            for _ in &ranks {
                let (rank, reply) =
                    call.receive_any(REPLY, &self.reply.bytes(LONGEST_REPLY)?).await?;
                let (mut next, head) = (0, size_of::<u64>());
                let mut patterns =
                    vec![Pattern::default(); (reply.size() - head) / size_of::<Pattern>()];
                reply.items(0..head).read(next.as_mut_bytes());
                reply.items(head..reply.size()).read(patterns.as_mut_bytes());
                if let Some(place) = accept(&mut self.queue, rank, next, &patterns) {
                    self.open_data.push(call.move_data(rank, &place, !writes)?);
                }
                // Not the invitations: their ranks may be waiting for another aggregator.
                if self.open_data.len() == MOST_OPEN {
                    call.wait(&mut self.open_data).await?;
                }
            }
            call.wait(&mut self.open_invitations).await?;
        }
        call.wait(&mut self.open_data).await
    }
}

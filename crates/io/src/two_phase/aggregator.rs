//! An aggregator's side of a call: it trades one window with the ranks while the disk has another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use muster_engine::{Buffer, Comm};
use zerocopy::IntoBytes;

use super::{INVITATION, Invitation, NO_MORE, Open, REPLY, TwoPhase, cause};
use crate::coverage::Coverage;
use crate::disk::{Disk, Errand};
use crate::memory::{Stage, Stream};
use crate::piece::{self, MOST_PATTERNS, Pattern, Piece};
use crate::{Direction, Result};

/// The most transfers of data that an aggregator has open. Each holds a datatype.
const MOST_OPEN: usize = 32;
const LONGEST_REPLY: usize = size_of::<u64>() + MOST_PATTERNS * size_of::<Pattern>();

pub(super) struct Aggregator<'a> {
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
    pub fn new(call: &'a TwoPhase, index: u64) -> Self {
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

    pub async fn run(mut self) -> Result {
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

//! Reads and writes, independent and collective.

use std::sync::Arc;

use muster_engine::{Buffer, Comm};

use crate::arrangement::Arrangement;
use crate::direct::Transfer;
use crate::domains::Domains;
use crate::error::require;
use crate::hints::Switch;
use crate::plan::{Plan, Setting, Share};
use crate::two_phase::{TwoPhase, stop_on_error};
use crate::verdict::agree;
use crate::{File, Kind, Result, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// In etypes.
    At(u64),
    Individual,
    /// In a collective call, in rank order.
    Shared,
}

/// A read or a write that a file has accepted. Its individual pointer has moved past it.
pub struct Access {
    direction: Direction,
    data: Buffer,
    view: View,
    etypes: u64,
    /// `None` until the shared pointer gives it.
    offset: Option<u64>,
}

impl File {
    /// `data` is in the file's representation.
    pub fn accept(&self, direction: Direction, position: Position, data: Buffer) -> Result<Access> {
        match direction {
            Direction::Read => {
                require!(self.amode.read, Access, "the file was opened with MPI_MODE_WRONLY")
            }
            Direction::Write => self.check_writable()?,
        }
        let mut state = self.state.lock();
        let (view, etypes) = (state.view.clone(), state.view.etypes(data.size())?);
        let offset = match position {
            Position::At(offset) => Some(offset),
            Position::Individual => Some(state.position),
            Position::Shared => None,
        };
        if let Some(offset) = offset {
            self.check_seekable()?;
            view.stretch(offset, data.size())?;
        }
        if position == Position::Individual {
            state.position = state.position.saturating_add(etypes).min(i64::MAX as u64);
        }
        Ok(Access { direction, data, view, etypes, offset })
    }

    fn transfer(&self, access: Access, shared: u64) -> Result<Transfer> {
        let Access { direction, data, view, offset, .. } = access;
        let (stretch, state) =
            (view.stretch(offset.unwrap_or(shared), data.size())?, self.state.lock());
        Ok(Transfer {
            direction,
            stretch,
            data,
            atomic: state.atomic,
            sieve: state.arrangement.tuning.ds_read,
        })
    }

    /// On the caller's thread if that only waits anyway, and else on the disk's.
    async fn run(
        &self,
        transfer: Transfer,
        comm: Option<Arc<Comm>>,
        blocks: bool,
    ) -> Result<usize> {
        if blocks || transfer.stretch.len == 0 {
            return transfer.run(&self.disk, comm.as_deref());
        }
        let errand = self
            .disk
            .start(&self.engine, false, move |disk| transfer.run(disk, comm.as_deref()))?;
        errand.end(&self.engine).await
    }

    /// Returns the bytes moved. `blocks` says that the caller waits for nothing else.
    pub async fn independent(&self, access: Access, blocks: bool) -> Result<usize> {
        let shared =
            if access.offset.is_none() { self.shared.advance(access.etypes).await? } else { 0 };
        self.run(self.transfer(access, shared)?, None, blocks).await
    }

    /// As [`Self::independent`]. All ranks get the same class of error.
    pub async fn collective(
        &self,
        access: Result<Access>,
        ordered: bool,
        blocks: bool,
    ) -> Result<usize> {
        let _turn = self.turns.take(&self.engine).await?;
        let etypes = access.as_ref().map_or(0, |access| access.etypes);
        let shared = if ordered { self.claim_in_order(etypes).await } else { Ok(0) };
        let transfer = access.and_then(|access| self.clip(self.transfer(access, shared?)?));
        let share = Share::encode(transfer.as_ref().ok());
        let moved = match self.engine.begin_operation(&self.comm, &share).await {
            Ok((words, comm)) => {
                let shares = Vec::from_iter(words.as_chunks().0.iter().map(Share::decode));
                let moved = async { self.carry_out(transfer?, shares, &comm, blocks).await }.await;
                self.engine.free(comm);
                moved
            }
            Err(error) => Err(error.into()),
        };
        agree(&self.engine, &self.comm, moved).await
    }

    /// This rank's offset, after those of the lower ranks.
    async fn claim_in_order(&self, etypes: u64) -> Result<u64> {
        let all = self.engine.gather_words(&self.comm, &[etypes]).await?;
        let sum = |counts: &[u64]| counts.iter().copied().fold(0, u64::saturating_add);
        let own = if self.comm.rank() == 0 { self.shared.advance_here(sum(&all)) } else { 0 };
        let start = self.engine.share_words(&self.comm, 0, &[own]).await?[0];
        Ok(start.saturating_add(sum(&all[..self.comm.rank()])))
    }

    /// Ends a read where the file does, so that an aggregator finds all that it is asked for.
    fn clip(&self, mut transfer: Transfer) -> Result<Transfer> {
        let stretch = &mut transfer.stretch;
        // In atomic mode the size counts only under the lock.
        if transfer.direction == Direction::Read
            && stretch.ascends
            && stretch.len > 0
            && !transfer.atomic
        {
            stretch.len = stretch.position(self.size()?);
        }
        Ok(transfer)
    }

    async fn carry_out(
        &self,
        transfer: Transfer,
        shares: Vec<Share>,
        comm: &Arc<Comm>,
        blocks: bool,
    ) -> Result<usize> {
        let arrangement = Arc::clone(&self.state.lock().arrangement);
        let Arrangement { tuning, kind, on_one_host, aggregators, .. } = &*arrangement;
        let is_alike = |share: &Share| share.direction.is_none_or(|it| it == transfer.direction);
        require!(shares.iter().all(is_alike), NotSame, "some ranks read while others write");
        let reads = transfer.direction == Direction::Read;
        let buffering = match reads {
            _ if transfer.atomic => Switch::Disable,
            true => tuning.cb_read,
            false => tuning.cb_write,
        };
        let sieves = reads && tuning.ds_read != Switch::Disable;
        match Plan::new(
            &shares,
            &Setting { buffering, sieves, kind: *kind, on_one_host: *on_one_host },
        ) {
            Plan::Nothing => Ok(0),
            Plan::Direct => stop_on_error(
                &self.engine,
                comm,
                self.run(transfer, Some(Arc::clone(comm)), blocks).await,
            ),
            Plan::TwoPhase(span) => {
                let (len, window) = (transfer.stretch.len, tuning.cb_buffer_size / 2);
                let call = TwoPhase {
                    engine: Arc::clone(&self.engine),
                    comm: Arc::clone(comm),
                    disk: Arc::clone(&self.disk),
                    stages: Arc::clone(&self.stages),
                    is_cached: blocks && *on_one_host && *kind == Kind::Plain,
                    transfer,
                    domains: Domains::new(
                        &arrangement.layout(),
                        aggregators.len() as u64,
                        window,
                        span,
                    ),
                    aggregators: Arc::clone(aggregators),
                    extents: shares.into_iter().map(|share| share.extent).collect(),
                };
                call.run().await.map(|()| len)
            }
        }
    }
}

//! The collectives that move data as it is.

use muster_engine::Buffer;
use muster_engine::coll::Collective;

use super::Root;
use crate::data::zeroed;
use crate::tracking::Call;
use crate::{Comm, Plain, Result};

/// # Collectives
///
/// Every rank makes the same call, with the same root and with lengths that fit each other. A
/// buffer for all ranks holds their blocks one after another: all of one length, or in the calls
/// that end in `v` of the lengths in `counts`. One that counts only at the root may be empty elsewhere.
///
/// ```
/// muster_mpi::run(3, |world| {
///     let all = if world.rank() == 0 { vec![1, 2, 3, 4, 5, 6] } else { Vec::new() };
///     let mut mine = [0; 2];
///     world.scatter(&all, &mut mine, 0)?;
///     assert_eq!(world.allgather_one(mine[0] + mine[1])?, [3, 7, 11]);
///     Ok(())
/// });
/// ```
impl Comm {
    /// Returns once all ranks have called it.
    #[inline]
    #[track_caller]
    pub fn barrier(&self) -> Result {
        let _visit = self.visit(Call::Barrier);
        self.collective(|_| Ok(Collective::Barrier))
    }

    /// Gives every rank the root's `data`.
    #[track_caller]
    pub fn bcast<T: Plain>(&self, data: &mut [T], root: impl Into<Root>) -> Result {
        let _visit = self.visit(Call::Bcast);
        let root = self.role(root)?.root;
        self.collective(|loan| Ok(Collective::Bcast { buffer: loan.output(data), root }))
    }

    /// As [`Self::bcast`], where only the root knows the length. That is broadcast first, as a `u64`.
    #[track_caller]
    pub fn bcast_vec<T: Plain>(&self, data: &mut Vec<T>, root: impl Into<Root>) -> Result {
        let (root, mut len) = (root.into(), [data.len()]);
        self.bcast(&mut len, root)?;
        if len != [data.len()] {
            *data = zeroed(len[0])?;
        }
        self.bcast(data, root)
    }

    /// Gives the root every rank's `block`.
    #[track_caller]
    pub fn gather<T: Plain>(&self, block: &[T], all: &mut [T], root: impl Into<Root>) -> Result {
        let _visit = self.visit(Call::Gather);
        self.gather_as(block, all, None, root.into())
    }

    /// [`Self::gather`] of blocks that differ in length.
    #[track_caller]
    pub fn gatherv<T: Plain>(
        &self,
        block: &[T],
        all: &mut [T],
        counts: &[usize],
        root: impl Into<Root>,
    ) -> Result {
        let _visit = self.visit(Call::Gatherv);
        self.gather_as(block, all, Some(counts), root.into())
    }

    /// [`Self::gather`] of one item from each rank. Only the root gets them.
    #[track_caller]
    pub fn gather_one<T: Plain>(&self, item: T, root: impl Into<Root>) -> Result<Option<Vec<T>>> {
        let root = root.into();
        let mut all = self.role(root)?.is_root.then(|| vec![item; self.peers()]);
        self.gather(&[item], all.as_deref_mut().unwrap_or_default(), root)?;
        Ok(all)
    }

    fn gather_as<T: Plain>(
        &self,
        block: &[T],
        all: &mut [T],
        counts: Option<&[usize]>,
        root: Root,
    ) -> Result {
        let role = self.role(root)?;
        self.collective(|loan| {
            let all = loan.output(all);
            let blocks = || self.blocks::<T>(all, counts, Some(block.len()));
            let recv = role.is_root.then(blocks).transpose()?;
            let send = role.has_block.then(|| loan.input(block));
            Ok(Collective::Gather { send, recv, root: role.root, equal: counts.is_none() })
        })
    }

    /// Gives every rank its `block` of the root's `all`.
    #[track_caller]
    pub fn scatter<T: Plain>(&self, all: &[T], block: &mut [T], root: impl Into<Root>) -> Result {
        let _visit = self.visit(Call::Scatter);
        self.scatter_as(all, None, block, root.into())
    }

    /// [`Self::scatter`] of blocks that differ in length.
    #[track_caller]
    pub fn scatterv<T: Plain>(
        &self,
        all: &[T],
        counts: &[usize],
        block: &mut [T],
        root: impl Into<Root>,
    ) -> Result {
        let _visit = self.visit(Call::Scatterv);
        self.scatter_as(all, Some(counts), block, root.into())
    }

    fn scatter_as<T: Plain>(
        &self,
        all: &[T],
        counts: Option<&[usize]>,
        block: &mut [T],
        root: Root,
    ) -> Result {
        let role = self.role(root)?;
        self.collective(|loan| {
            let blocks = || self.blocks::<T>(loan.input(all), counts, Some(block.len()));
            let send = role.is_root.then(blocks).transpose()?;
            let recv = role.has_block.then(|| loan.output(block));
            Ok(Collective::Scatter { send, recv, root: role.root, equal: counts.is_none() })
        })
    }

    /// Gives every rank every rank's `block`.
    #[track_caller]
    pub fn allgather<T: Plain>(&self, block: &[T], all: &mut [T]) -> Result {
        let _visit = self.visit(Call::Allgather);
        self.allgather_as(block, all, None)
    }

    /// [`Self::allgather`] of blocks that differ in length.
    #[track_caller]
    pub fn allgatherv<T: Plain>(&self, block: &[T], all: &mut [T], counts: &[usize]) -> Result {
        let _visit = self.visit(Call::Allgatherv);
        self.allgather_as(block, all, Some(counts))
    }

    /// [`Self::allgather`] of one item from each rank.
    #[track_caller]
    pub fn allgather_one<T: Plain>(&self, item: T) -> Result<Vec<T>> {
        let mut all = vec![item; self.peers()];
        self.allgather(&[item], &mut all).map(|()| all)
    }

    /// [`Self::allgatherv`] where each rank's block is in its place already.
    #[track_caller]
    pub fn allgatherv_in_place<T: Plain>(&self, all: &mut [T], counts: &[usize]) -> Result {
        let _visit = self.visit(Call::Allgatherv);
        self.check_intra("call in place")?;
        self.collective(|loan| {
            let recv = self.blocks::<T>(loan.output(all), Some(counts), None)?;
            Ok(Collective::Allgather { send: None, recv })
        })
    }

    fn allgather_as<T: Plain>(
        &self,
        block: &[T],
        all: &mut [T],
        counts: Option<&[usize]>,
    ) -> Result {
        self.collective(|loan| {
            let recv = self.blocks::<T>(loan.output(all), counts, Some(block.len()))?;
            Ok(Collective::Allgather { send: Some(loan.input(block)), recv })
        })
    }

    /// Gives each rank its block of every rank's `send`.
    #[track_caller]
    pub fn alltoall<T: Plain>(&self, send: &[T], recv: &mut [T]) -> Result {
        let _visit = self.visit(Call::Alltoall);
        self.collective(|loan| {
            self.exchange::<T>([(loan.input(send), None), (loan.output(recv), None)])
        })
    }

    /// [`Self::alltoall`] of blocks that differ in length.
    #[track_caller]
    pub fn alltoallv<T: Plain>(
        &self,
        send: &[T],
        send_counts: &[usize],
        recv: &mut [T],
        recv_counts: &[usize],
    ) -> Result {
        let _visit = self.visit(Call::Alltoallv);
        self.collective(|loan| {
            let (send, recv) = (loan.input(send), loan.output(recv));
            self.exchange::<T>([(send, Some(send_counts)), (recv, Some(recv_counts))])
        })
    }

    fn exchange<T>(&self, [send, recv]: [(Buffer, Option<&[usize]>); 2]) -> Result<Collective> {
        let send = self.blocks::<T>(send.0, send.1, None)?;
        let own =
            self.remote_size().is_none().then(|| send.get(self.rank()).size() / size_of::<T>());
        Ok(Collective::Alltoall { send: Some(send), recv: self.blocks::<T>(recv.0, recv.1, own)? })
    }
}

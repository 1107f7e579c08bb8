//! Whether and where this process can reach a peer's memory.

use std::sync::atomic::Ordering;

use super::SharedMemory;
use super::direct::AddressSpace;
use crate::{Denied, Process};

#[derive(Clone, Copy, Default)]
pub(super) enum Access {
    #[default]
    Untried,
    Direct(AddressSpace),
    Denied,
}

impl SharedMemory {
    /// Runs a direct copy. One denial holds for good: its cause seldom goes away.
    pub(super) fn copy(
        &mut self,
        peer: Process,
        copy: impl FnOnce(AddressSpace) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        let space = self.address_space(peer).ok_or(Denied)?;
        copy(space).inspect_err(|_| self.peers[peer.index()].access = Access::Denied)
    }

    /// Where this process sees bytes that `peer` has at `remote`, if they are on its board.
    pub(super) fn on_board(&self, peer: Process, remote: u64, len: usize) -> Option<*const u8> {
        let (board, theirs) = (self.segment.board(peer), &self.segment.mailbox(peer).board);
        let theirs = Some(theirs.load(Ordering::Acquire)).filter(|&it| it != 0)?;
        let offset = remote.checked_sub(theirs)? as usize;
        (offset <= board.len().checked_sub(len)?)
            .then(|| board.as_ptr().cast::<u8>().wrapping_add(offset).cast_const())
    }

    pub(super) fn address_space(&mut self, peer: Process) -> Option<AddressSpace> {
        let mailbox = self.segment.mailbox(peer);
        let access = &mut self.peers[peer.index()].access;
        if matches!(access, Access::Untried) {
            let space = self.identity.as_ref().and_then(|_| mailbox.identity.verify());
            *access = space.map_or(Access::Denied, Access::Direct);
        }
        match *access {
            // The pid of a dead rank may pass to another process.
            Access::Direct(space) if !mailbox.dead.load(Ordering::Acquire) => Some(space),
            _ => None,
        }
    }
}

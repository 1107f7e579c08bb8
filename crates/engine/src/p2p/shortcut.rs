//! The commonest sends and receives, with results that stay in registers. These check their own
//! rank and tag, and do nothing where anything is unusual or wrong.

use super::{Class, Key};
use crate::coll::Signature;
use crate::{Buffer, Comm, Engine, RequestId};

#[inline(always)]
fn key(comm: &Comm, rank: i32, tag: i32) -> Option<Key> {
    let (peers, rank) = (comm.peers(), rank as u32 as usize);
    (rank < peers.size() && tag >= 0)
        .then(|| Key::new(comm.context(), Class::User, Some(peers.process(rank)), Some(tag)))
}

impl Engine {
    /// A standard send that ends at once.
    #[inline(always)]
    pub fn try_send(&self, comm: &Comm, dest: i32, tag: i32, buffer: &Buffer) -> Option<()> {
        let key = key(comm, dest, tag)?;
        self.with(
            #[inline(always)]
            |state| state.send_at_once(comm, key, buffer, Signature::NONE).then_some(()),
        )
    }

    #[inline(always)]
    pub fn try_irecv(
        &self,
        comm: &Comm,
        source: i32,
        tag: i32,
        buffer: &Buffer,
    ) -> Option<RequestId> {
        let pattern = key(comm, source, tag)?;
        self.with(
            #[inline(always)]
            |state| {
                state.requests.has_room().then(|| {
                    let receive = state.post_receive(comm.slot, pattern, buffer);
                    state.requests.id(receive)
                })
            },
        )
    }
}

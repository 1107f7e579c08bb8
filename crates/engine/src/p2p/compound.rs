//! Send-receives, which are made of a plain send and a plain receive.

use std::sync::Arc;

use super::{Manner, Presence, Source};
use crate::buffer::Scratch;
use crate::{Buffer, Comm, Engine, Outcome, RequestId, Result};

/// The two halves of a send-receive.
#[derive(Clone, Debug)]
pub struct SendRecv {
    /// `None` sends what `recv` holds at the start.
    pub send: Option<Buffer>,
    pub dest: Option<u32>,
    pub send_tag: i32,
    pub recv: Buffer,
    pub source: Source,
    pub recv_tag: Option<i32>,
}

impl Engine {
    pub fn sendrecv(&self, comm: &Comm, call: &SendRecv) -> Result<Outcome> {
        let mut scratch = Scratch::default();
        let (send, receive) = self.post_both(comm, call, Presence::Busy, &mut scratch)?;
        let received = self.wait_index(receive);
        let failure = send.and_then(|send| self.wait_index(send).failure);
        Ok(Outcome { failure: received.failure.or(failure), ..received })
    }

    pub fn isendrecv(self: &Arc<Self>, comm: &Arc<Comm>, call: SendRecv) -> Result<RequestId> {
        let (engine, mut scratch) = (Arc::clone(self), Scratch::default());
        // Once the halves are posted there must be a request to hold their memory.
        self.with(|state| state.requests.check_room_for(3))?;
        let (send, receive) = self.post_both(comm, &call, Presence::Absent, &mut scratch)?;
        let generation = self.with(|state| {
            state.requests[receive].stays = true;
            state.requests[receive].generation
        });
        self.spawn_with(comm, |task| task.receive = Some((receive, generation)), async move {
            let _kept = scratch;
            let received = engine.outcome(receive).await.into_result();
            if let Some(send) = send {
                engine.outcome(send).await.into_result()?;
            }
            received
        })
    }

    #[inline]
    fn post_both(
        &self,
        comm: &Comm,
        call: &SendRecv,
        presence: Presence,
        scratch: &mut Scratch,
    ) -> Result<(Option<u32>, u32)> {
        let outgoing = match &call.send {
            Some(buffer) => buffer,
            None => &scratch.packed(&call.recv)?,
        };
        Ok(self.with(|state| {
            let manner = Manner { presence, ..Manner::default() };
            let send = state.user_send(comm, call.dest, call.send_tag, outgoing, manner);
            (send, state.user_receive(comm, call.source, call.recv_tag, &call.recv))
        }))
    }
}

//! The task that serves other members' requests on this process's part of a window.

use std::collections::VecDeque;
use std::sync::Arc;

use muster_datatype::{Basic, Datatype};
use rustc_hash::FxHashMap;
use zerocopy::{FromZeros, IntoBytes};

use super::LockType;
use super::place::{Exposed, Place, combine, swap_if_equal};
use super::wire::{self, HEAD, Head, ROOM};
use crate::buffer::Scratch;
use crate::{Buffer, Comm, Engine, Error, Mode, RequestId, Result, Source, Status};

struct Server {
    engine: Arc<Engine>,
    comm: Arc<Comm>,
    exposed: Arc<Exposed>,
    /// Replies that have not left yet, with any memory of ours that they read.
    replies: VecDeque<(RequestId, Scratch)>,
    /// The origins that wait for a lock, longest first.
    waiting: Vec<(u32, LockType)>,
    /// What each origin's next flush is to report.
    mishaps: FxHashMap<u32, u64>,
}

/// It ends on [`wire::STOP`] or a revocation, and then no longer touches the window's memory.
pub fn start(engine: &Arc<Engine>, comm: &Arc<Comm>, exposed: &Arc<Exposed>) -> Result<RequestId> {
    let mut server = Server {
        engine: Arc::clone(engine),
        comm: Arc::clone(comm),
        exposed: Arc::clone(exposed),
        replies: VecDeque::new(),
        waiting: Vec::new(),
        mishaps: FxHashMap::default(),
    };
    let mut scratch = Scratch::default();
    let inbox = scratch.bytes(HEAD + ROOM)?;
    engine.spawn(comm, async move {
        if server.run(&inbox).await.is_err() {
            // Nobody may be left waiting for an answer.
            server.engine.revoke(&server.comm);
        }
        for (reply, _memory) in std::mem::take(&mut server.replies) {
            _ = server.engine.join(reply).await;
        }
        drop(scratch);
        Ok(Status::EMPTY)
    })
}

impl Server {
    async fn run(&mut self, inbox: &Buffer) -> Result<()> {
        loop {
            let result = match self.receive(Source::Any, wire::REQUEST, inbox).await {
                Ok(Status { source: Source::Rank(origin), .. }) => {
                    let mut head = Head::new_zeroed();
                    inbox.items(0..HEAD).read(head.as_mut_bytes());
                    if head.kind == wire::STOP {
                        return Ok(());
                    }
                    self.serve(origin, head, inbox).await
                }
                other => other.map(drop),
            };
            match result {
                Err(Error::ProcFailed(_)) => self.mourn()?,
                other => other?,
            }
        }
    }

    /// Goes on for the survivors. A holder of the lock may be dead, or have turned to recovery.
    fn mourn(&mut self) -> Result<()> {
        self.engine.with(|state| state.comms[self.comm.slot].acknowledged = usize::MAX);
        self.grant()
    }

    async fn receive(&self, source: Source, tag: i32, buffer: &Buffer) -> Result<Status> {
        self.engine.join(self.engine.irecv(&self.comm, source, Some(tag), buffer)?).await
    }

    async fn receive_part(&self, origin: u32, buffer: &Buffer) -> Result<()> {
        match self.receive(Source::Rank(origin), wire::PART, buffer).await {
            // That is how a part is thrown away.
            Err(Error::Truncated { .. }) => Ok(()),
            result => result.map(drop),
        }
    }

    fn send(&mut self, origin: u32, tag: i32, data: &Buffer, memory: Scratch) -> Result<()> {
        let reply = self.engine.isend(&self.comm, Some(origin), tag, data, Mode::Standard)?;
        self.replies.extend((reply != RequestId::SENT).then_some((reply, memory)));
        while let Some(&(reply, _)) = self.replies.front()
            && self.engine.take(reply)?.is_some()
        {
            self.replies.pop_front();
        }
        Ok(())
    }

    fn answer(&mut self, origin: u32, tag: i32, word: u64) -> Result<()> {
        let mut memory = Scratch::default();
        self.send(origin, tag, &memory.words(&[word])?, memory)
    }

    /// Answers each waiter that can have the lock, and after a death all others too.
    fn grant(&mut self) -> Result<()> {
        for (origin, kind) in std::mem::take(&mut self.waiting) {
            if self.exposed.mapping.controls()[0].try_lock(kind) {
                self.answer(origin, wire::GRANT, wire::DONE)?;
            } else if self.comm.is_stopped() {
                self.answer(origin, wire::GRANT, wire::DENIED)?;
            } else {
                self.waiting.push((origin, kind));
            }
        }
        Ok(())
    }

    async fn serve(&mut self, origin: u32, head: Head, inbox: &Buffer) -> Result<()> {
        let lock = if head.is_exclusive != 0 { LockType::Exclusive } else { LockType::Shared };
        match head.kind {
            wire::LOCK => {
                self.waiting.push((origin, lock));
                self.grant()
            }
            wire::FLUSH | wire::UNLOCK => {
                if head.kind == wire::UNLOCK {
                    self.exposed.mapping.controls()[0].unlock(lock);
                    self.grant()?;
                }
                let mishap = self.mishaps.remove(&origin);
                self.answer(origin, wire::REPLY, mishap.unwrap_or(wire::DONE))
            }
            _ => self.operate(origin, head, inbox).await,
        }
    }

    async fn operate(&mut self, origin: u32, head: Head, inbox: &Buffer) -> Result<()> {
        let (mut memory, (layout_len, data_len)) = (Scratch::default(), head.inline());
        let datatype = self.datatype(origin, head, inbox).await?;
        let place =
            Place { address: head.address as _, count: head.count as _, datatype: &datatype };
        // SAFETY: the origin has checked the place against our part, and freeing waits for us.
        let target = unsafe { self.exposed.buffer(&place) }.ok_or(wire::DETACHED);
        let data = match data_len {
            Some(len) => Ok(inbox.items(HEAD + layout_len.unwrap_or(0)..HEAD + ROOM).items(0..len)),
            None => {
                let room = match head.kind {
                    wire::PUT => target.clone(),
                    _ => memory.bytes(head.data_len as usize).or(Err(wire::NO_MEMORY)),
                };
                self.receive_part(origin, room.as_ref().unwrap_or(&Buffer::empty())).await?;
                room
            }
        };
        let reply = target.and_then(|target| match head.kind {
            wire::PUT if data_len.is_none() => Ok(Buffer::empty()),
            _ => self.apply(head, target, &data?, &mut memory).or(Err(wire::NO_MEMORY)),
        });
        let reply = reply.unwrap_or_else(|mishap| {
            self.mishaps.entry(origin).or_insert(mishap);
            Buffer::empty()
        });
        if head.kind >= wire::GET { self.send(origin, wire::REPLY, &reply, memory) } else { Ok(()) }
    }

    async fn datatype(&self, origin: u32, head: Head, inbox: &Buffer) -> Result<Datatype> {
        let basic = Basic::ALL[usize::from(head.basic)];
        if head.layout_words == 0 {
            return Ok(Datatype::basic(basic).clone());
        }
        let (mut words, mut memory) = (vec![0_u64; head.layout_words as usize], Scratch::default());
        let layout = match head.inline().0 {
            Some(len) => inbox.items(HEAD..HEAD + len),
            None => {
                let room = memory.bytes(size_of_val(&words[..]))?;
                self.receive_part(origin, &room).await.map(|()| room)?
            }
        };
        layout.read(words.as_mut_bytes());
        Ok(Datatype::from_layout(&words, basic).expect("a peer sent a layout that is cut"))
    }

    /// Returns what a reply is to carry.
    fn apply(
        &self,
        head: Head,
        target: Buffer,
        data: &Buffer,
        memory: &mut Scratch,
    ) -> Result<Buffer> {
        if head.kind == wire::PUT {
            target.copy_from(data);
        }
        if matches!(head.kind, wire::PUT | wire::GET) {
            return Ok(target);
        }
        let len = if head.kind >= wire::GET { target.size() } else { 0 };
        let old = memory.bytes(len)?;
        // Only this process's threads take that lock.
        self.exposed.mapping.controls()[0].accumulate(
            self.comm.rank(),
            |_| false,
            || {
                if head.kind == wire::COMPARE_AND_SWAP {
                    swap_if_equal(&target, &data.items(0..len), &data.items(len..2 * len), &old);
                    return Ok(());
                }
                old.copy_from(&target);
                combine(&target, data, muster_datatype::Op::ALL[usize::from(head.op)])
            },
        )?;
        Ok(old)
    }
}

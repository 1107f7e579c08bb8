//! The messages and the working memory of one collective.
//!
//! All its messages have one tag, so two ranks must post them in the same order. An error does not
//! cut an algorithm short. After a death or a revocation every later message fails at once, so the
//! algorithm runs out quickly; after a truncation it goes on, so that nobody else is left waiting.

use smallvec::SmallVec;

use super::{Call, Levels, Reduction, Signature};
use crate::buffer::{Scratch, SideCopy};
use crate::p2p::{Class, Key, Manner, Miss, Presence};
use crate::request::Phase;
use crate::state::State;
use crate::{Buffer, Comm, Engine, Error, Group, Process, Result};

pub(crate) struct Exchange<'a> {
    pub(super) engine: &'a Engine,
    comm: &'a Comm,
    class: Class,
    tag: i32,
    signature: Signature,
    pub(super) group: &'a Group,
    pub(super) rank: usize,
    pub(super) size: usize,
    pub remote: Option<&'a Group>,
    /// The caller blocks until the end.
    attentive: bool,
    /// Some message has been posted, and so has met any death or revocation.
    has_posted: bool,
    pending: SmallVec<[u32; 4]>,
    error: Option<Error>,
    pub(super) scratch: Scratch,
}

impl Drop for Exchange<'_> {
    /// An exchange that is abandoned halfway leaks its memory, since messages may still land there.
    #[inline]
    fn drop(&mut self) {
        if self.pending.is_empty() {
            self.engine.close_collective(self.comm, self.class, self.tag, self.signature);
        } else {
            std::mem::forget(std::mem::take(&mut self.scratch));
        }
    }
}

impl<'a> Exchange<'a> {
    #[inline]
    pub fn new(
        engine: &'a Engine,
        comm: &'a Comm,
        class: Class,
        tag: i32,
        signature: Signature,
    ) -> Self {
        Self {
            engine,
            comm,
            class,
            tag,
            signature,
            group: comm.group(),
            rank: comm.rank(),
            size: comm.size(),
            remote: comm.remote_group(),
            attentive: false,
            has_posted: false,
            pending: SmallVec::new(),
            error: None,
            scratch: Scratch::default(),
        }
    }

    /// The communicator's next collective, for a caller that waits for nothing else.
    #[inline]
    pub fn next(engine: &'a Engine, comm: &'a Comm, signature: Signature) -> Self {
        let mut exchange =
            Self::new(engine, comm, Class::Collective, comm.next_tag(Class::Collective), signature);
        exchange.attentive = true;
        exchange
    }

    /// Narrows it to some of the members.
    pub fn among(mut self, group: &'a Group, rank: usize) -> Self {
        self.replace_group(group, rank);
        self.remote = None;
        self
    }

    /// Returns the group and the rank that it had.
    pub(super) fn replace_group(&mut self, group: &'a Group, rank: usize) -> (&'a Group, usize) {
        self.size = group.size();
        (std::mem::replace(&mut self.group, group), std::mem::replace(&mut self.rank, rank))
    }

    /// The hosts, if it is among the communicator's whole group and they are worth minding.
    #[inline]
    pub(super) fn levels(&self) -> Option<&'a Levels> {
        if !self.engine.spans_hosts() || !std::ptr::eq(self.group, self.comm.group()) {
            return None;
        }
        self.comm.levels.get_or_init(|| Levels::of(self.engine, self.comm)).as_ref()
    }

    /// The rank `steps` places after this one, round the group.
    #[inline]
    pub(super) fn ahead(&self, steps: usize) -> usize {
        let rank = self.rank + steps;
        if rank >= self.size { rank - self.size } else { rank }
    }

    #[inline]
    pub(super) fn behind(&self, steps: usize) -> usize {
        self.ahead(self.size - steps)
    }

    #[inline]
    pub(super) fn member(&self, rank: usize) -> Process {
        self.group.process(rank)
    }

    #[inline]
    fn key(&self, peer: Process) -> Key {
        Key::new(self.comm.context(), self.class, Some(peer), Some(self.tag))
    }

    fn post(&mut self, to: Process, buffer: &Buffer, if_attentive: Presence) {
        self.has_posted = true;
        let presence = if self.attentive { if_attentive } else { Presence::Absent };
        let (key, manner) =
            (self.key(to), Manner { presence, signature: self.signature, ..Manner::default() });
        if let Some(send) =
            self.engine.with(|state| state.post_send(self.comm, key, buffer, manner))
        {
            self.pending.push(send);
        }
    }

    #[inline]
    pub(super) fn post_send(&mut self, to: Process, buffer: &Buffer) {
        self.post(to, buffer, Presence::Busy);
    }

    pub(super) fn post_recv(&mut self, from: Process, buffer: &Buffer) {
        self.has_posted = true;
        let (key, slot, signature) = (self.key(from), self.comm.slot, self.signature);
        let post = |state: &mut State| state.post_signed_receive(slot, key, signature, buffer);
        self.pending.push(self.engine.with(post));
    }

    /// False if the receive needs a request.
    #[inline(always)]
    fn receive_next(&self, from: Process, buffer: &Buffer) -> bool {
        self.engine.receive_expected(self.key(from), self.signature, buffer)
            || self.engine.receive_next(self.key(from), self.signature, buffer).is_some()
    }

    /// Posts a receive that is about to be waited for, unless it can be done with no request.
    pub(super) fn recv_or_post(&mut self, from: Process, buffer: &Buffer) {
        let is_free = self.attentive && self.pending.is_empty();
        if !is_free || !self.receive_next(from, buffer) {
            self.post_recv(from, buffer);
        }
    }

    /// [`Self::recv_or_post`] for a message of one frame, which also makes the copy.
    #[inline]
    pub(super) fn recv_beside(&mut self, from: Process, buffer: &Buffer, mut copy: SideCopy) {
        let (key, signature) = (self.key(from), self.signature);
        let receive = |state: &mut State, polls| {
            state.receive_beside(key, signature, buffer, &mut copy, polls)
        };
        if !self.pending.is_empty() || !self.engine.with_polls(receive) {
            self.post_recv(from, buffer);
            copy.finish();
        }
    }

    /// Receives from every other rank, among too few CPUs, and posts what does not come in their
    /// next turn. They all wait for this rank, and so for each request that it makes.
    pub(super) fn collect<'b>(&mut self, room: impl Fn(usize) -> &'b Buffer) {
        let mut has_come: SmallVec<[bool; 64]> = (0..self.size).map(|it| it == self.rank).collect();
        let pattern = Key::new(self.comm.context(), self.class, None, Some(self.tag));
        let (mut is_unusual, mut looks) = (false, 0);
        self.linger(|state| {
            looks += 1;
            if looks == 2 {
                // The others have had their turn. Their lines now travel together.
                let awaited = (0..self.size).filter(|&rank| !has_come[rank]);
                awaited.for_each(|rank| state.transport.will_trade(self.member(rank)));
            }
            while !is_unusual && has_come.contains(&false) {
                let awaited = |from| self.group.rank_of(from).filter(|&rank| !has_come[rank]);
                let room = |from| awaited(from).map(|rank| (rank, room(rank)));
                match state.receive_from_any(pattern, self.signature, room) {
                    Ok(rank) => has_come[rank] = true,
                    Err(Miss::NotYet) => return false,
                    Err(Miss::Unusual) => is_unusual = true,
                }
            }
            true
        });
        for rank in (0..self.size).filter(|&rank| !has_come[rank]) {
            self.post_recv(self.member(rank), room(rank));
        }
        if is_unusual {
            self.linger(|state| {
                (0..self.size).all(|_| state.receive_event());
                self.pending.iter().all(|&index| state.requests[index].phase == Phase::Done)
            });
        }
    }

    fn linger(&self, mut is_over: impl FnMut(&mut State) -> bool) {
        if self.attentive {
            self.engine.patience.linger(|| self.engine.with(&mut is_over));
        }
    }

    /// Waits for everything that has been posted.
    #[inline]
    pub(super) async fn wait(&mut self) {
        while let Some(&index) = self.pending.last() {
            if let Some(failure) = self.engine.outcome(index).await.failure {
                self.fail(failure.error);
            }
            self.pending.pop();
        }
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        // What it passes on from here is wrong, and must fail its receivers too.
        if matches!(error, Error::Mismatch { .. }) {
            self.signature = Signature::of(Call::Spoilt);
        }
        self.engine.with(|state| state.excuses_leftovers = true);
        self.error.get_or_insert(error);
    }

    /// Whether some rank has turned out to be in another call.
    pub(super) fn is_spoilt(&self) -> bool {
        self.signature == Signature::of(Call::Spoilt)
    }

    #[inline]
    pub(super) fn send(
        &mut self,
        to: usize,
        buffer: &Buffer,
    ) -> impl Future<Output = ()> + use<'_, 'a> {
        self.post(self.member(to), buffer, Presence::Idle);
        self.wait()
    }

    #[inline]
    pub(super) fn recv(
        &mut self,
        from: usize,
        buffer: &Buffer,
    ) -> impl Future<Output = ()> + use<'_, 'a> {
        self.recv_or_post(self.member(from), buffer);
        self.wait()
    }

    #[inline]
    pub(super) fn sendrecv(
        &mut self,
        to: usize,
        outgoing: &Buffer,
        from: usize,
        incoming: &Buffer,
    ) -> impl Future<Output = ()> + use<'_, 'a> {
        self.post_send(self.member(to), outgoing);
        self.recv(from, incoming)
    }

    /// [`Self::sendrecv`] with nothing pending, for a caller that is no future.
    #[inline(always)]
    pub(super) fn block_on_sendrecv(
        &mut self,
        to: usize,
        outgoing: &Buffer,
        from: usize,
        incoming: &Buffer,
    ) {
        let (to, from, signature) = (self.member(to), self.member(from), self.signature);
        let is_sent = self.engine.with(
            #[inline(always)]
            |state| state.send_at_once(self.comm, self.key(to), outgoing, signature),
        );
        self.has_posted = true;
        if !is_sent || !self.receive_next(from, incoming) {
            self.block_on_rest((!is_sent).then_some((to, outgoing)), from, incoming);
        }
    }

    #[inline(never)]
    fn block_on_rest(&mut self, send: Option<(Process, &Buffer)>, from: Process, buffer: &Buffer) {
        if let Some((to, outgoing)) = send {
            self.post_send(to, outgoing);
        }
        self.post_recv(from, buffer);
        self.engine.block_on(self.wait());
    }

    /// [`Self::wait`] for a caller that is no future.
    #[inline]
    pub(super) fn block_on_pending(&mut self) {
        if !self.pending.is_empty() {
            self.engine.block_on(self.wait());
        }
    }

    /// Copies this rank's own block, as a message to itself would.
    pub(super) fn copy(&mut self, from: &Buffer, to: &Buffer) {
        let (rank, size, capacity) = (self.rank as u32, from.size(), to.size());
        if size > capacity {
            self.fail(Error::CollectiveTruncated { rank, size, capacity });
        }
        to.copy_from(from);
    }

    /// See [`Reduction::combine`]. After an error the operands may be garbage, and nothing is done.
    #[inline]
    pub(super) fn combine(&self, op: &Reduction, left: &Buffer, right: &Buffer, out: &Buffer) {
        if self.error.is_none() {
            op.combine(left, right, out);
        }
    }

    /// Ends what is pending, and gives the first error.
    #[inline]
    pub(super) async fn finish(&mut self, result: Result<()>) -> Result<()> {
        if let Err(error) = result {
            let pending = &self.pending;
            self.engine.with(|state| pending.iter().for_each(|&index| state.withdraw(index, None)));
            self.fail(error);
        }
        self.wait().await;
        if !self.has_posted && self.error.is_none() {
            let key = self.key(self.member(self.rank));
            self.error = self.engine.with(|state| state.doom(self.comm.slot, key));
        }
        self.result()
    }

    /// The first error.
    #[inline(always)]
    pub(super) fn result(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }
}

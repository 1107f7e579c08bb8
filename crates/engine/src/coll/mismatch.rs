//! Collectives that differ between ranks.
//!
//! A message that meets a receive of another call fails it. One that no receive wants, as when two
//! ranks both take themselves for the root, shows only once the call has ended. It is then too late
//! for an error, so the [critic](Engine::set_critic) is told.

use std::sync::atomic::Ordering::Relaxed;

use super::signature::{REMEMBERED, Signature};
use crate::p2p::{Class, Envelope, Key};
use crate::state::State;
use crate::watch::Complaint;
use crate::{Comm, Engine, Error};

impl State {
    /// Names both calls and both ranks. `ours` is missing if it is forgotten.
    pub(crate) fn mismatch(
        &self,
        comm: &Comm,
        theirs: &Envelope,
        ours: Option<Signature>,
    ) -> String {
        let (class, me) = (theirs.key.class(), comm.member(self.config.process));
        let ours = ours.map_or("another".into(), |it| it.describe(class).to_string());
        format!(
            "{} on {} differs between ranks: {} called {}, and {me} called {ours}",
            comm.place(theirs.key),
            comm.venue(),
            comm.member(theirs.key.process()),
            theirs.signature.describe(class),
        )
    }

    /// Sets the error of a receive that a collective's message of another call or size has matched.
    #[cold]
    pub(crate) fn object_to(&mut self, theirs: Envelope, receive: u32) {
        let request = &self.requests[receive];
        let (comm, ours) = (&self.comms[request.comm].comm, request.signature);
        let (size, capacity) = (theirs.size, request.region.len());
        let sender = comm.member(theirs.key.process());
        let error = match self.checks_collectives {
            _ if request.released => None,
            false => (size > capacity).then_some(Error::CollectiveTruncated {
                rank: sender.rank,
                size,
                capacity,
            }),
            true => {
                let mut text = self.mismatch(comm, &theirs, Some(ours));
                if theirs.signature == ours {
                    text +=
                        &format!(", but {sender} sends {size} bytes where {capacity} are expected");
                }
                let is_truncation = size > capacity && theirs.signature.is_like(ours);
                Some(Error::Mismatch { text, is_truncation })
            }
        };
        self.requests[receive].error = error.map(Box::new);
    }

    /// Complains if a collective's message is for a call that has ended here, or if it `is_final`
    /// that no call will come. After an error, a death or a revocation such leftovers are in order.
    pub(crate) fn review_held(&mut self, held: Envelope, is_final: bool) {
        let (class, tag) = (held.key.class(), held.key.tag());
        if !self.checks_collectives || self.excuses_leftovers {
            return;
        }
        let Some(slot) = self.comms.slot_of(held.key.context) else {
            return if is_final {
                self.warn_of_skipped(held, "a communicator that it has freed".into())
            };
        };
        let comm = &self.comms[slot].comm;
        comm.ledger.has_held.store(true, Relaxed);
        let ours = match comm.calls_since(class, tag) {
            Some(..=REMEMBERED) => comm.ledger.read(class, tag).map(Some),
            Some(_) if class == Class::Collective => Some(None),
            _ => None,
        };
        match ours {
            Some(ours) => self.complain_of(slot, held, ours),
            None if is_final => self.warn_of_skipped(held, comm.venue().to_string()),
            None => {}
        }
    }

    /// Looks at what is left of the collectives of a communicator that can have no more.
    #[inline]
    pub(crate) fn review_freed(&mut self, slot: u32) {
        let comm = &self.comms[slot].comm;
        if comm.ledger.has_held.load(Relaxed) {
            let any = |class| Key::new(comm.context(), class, None, None);
            for pattern in [Class::Collective, Class::Nonblocking].map(any) {
                if let Some(arrival) = self.unexpected.find(pattern) {
                    self.review_held(self.arrivals[arrival as usize].envelope, true);
                }
            }
        }
    }

    #[cold]
    fn complain_of(&mut self, slot: u32, held: Envelope, ours: Option<Signature>) {
        let mut text = self.mismatch(&self.comms[slot].comm, &held, ours);
        if ours == Some(held.signature) {
            text += &format!(", but expects none of the {} bytes that it is sent", held.size);
        }
        self.complain_of_mismatch(Complaint::Fatal(text));
    }

    #[cold]
    fn warn_of_skipped(&mut self, held: Envelope, venue: String) {
        let (me, sender) = (self.config.process, held.key.process());
        let call = held.signature.describe(held.key.class());
        self.complain_of_mismatch(Complaint::Warning(format!(
            "{me} never took part in the {call} that {sender} called on {venue}"
        )));
    }

    /// Where ranks may die, another may have heard of a death first, and left the call out. Only
    /// `MPI_Finalize` can tell that nobody has died.
    pub(crate) fn complain_of_mismatch(&mut self, complaint: Complaint) {
        self.excuses_leftovers = true;
        match self.expects_deaths {
            true => _ = self.withheld.get_or_insert(complaint),
            false => self.complain(complaint),
        }
    }
}

impl Engine {
    /// Enters a call that has ended in its communicator's ledger.
    #[inline]
    pub(super) fn close_collective(&self, comm: &Comm, class: Class, tag: i32, ours: Signature) {
        if matches!(comm.calls_since(class, tag), Some(..=REMEMBERED)) {
            comm.ledger.write(class, tag, ours);
            if comm.ledger.has_held.load(Relaxed) {
                self.look_for_leftover(comm, class, tag);
            }
        }
    }

    #[inline(never)]
    fn look_for_leftover(&self, comm: &Comm, class: Class, tag: i32) {
        if std::thread::panicking() {
            return;
        }
        self.with(|state| {
            let mut find =
                |class, tag| state.unexpected.find(Key::new(comm.context(), class, None, tag));
            let leftover = find(class, Some(tag));
            let any = find(Class::Collective, None).or_else(|| find(Class::Nonblocking, None));
            comm.ledger.has_held.store(any.is_some(), Relaxed);
            if let Some(arrival) = leftover {
                state.review_held(state.arrivals[arrival as usize].envelope, false);
            }
        });
    }
}

//! Gets rid of messages that nothing will receive, so that they hold neither memory nor credit.

use super::{Class, Key};
use crate::buffer::Region;
use crate::comm::WORLD_SLOT;
use crate::request::Phase;
use crate::state::State;

impl State {
    /// Receives into nothing a message that is not in the unexpected queue.
    pub(super) fn discard(&mut self, arrival: u32) {
        let receive =
            self.requests.insert(Phase::Moving, WORLD_SLOT, Key::default(), Region::default());
        self.requests[receive].released = true;
        self.deliver(arrival, receive);
    }

    /// Discards a queued message if its communicator is gone or closed to it.
    #[cold]
    pub(super) fn discard_if_unwanted(&mut self, arrival: u32) {
        let message = &self.arrivals[arrival as usize];
        let (key, envelope) = (message.key(), message.envelope);
        let unwanted = match self.comms.slot_of(key.context) {
            None => !self.comms.may_appear(key.context),
            // A live sender recalls its announcement. Taking it would tell of a receive.
            Some(slot) => {
                self.is_closed(slot, key)
                    && (message.announced_send().is_none() || self.peers.is_dead(key.process()))
            }
        };
        if unwanted {
            if envelope.is_signed() {
                self.review_held(envelope, true);
            }
            self.unexpected.remove(arrival);
            self.discard(arrival);
        }
    }

    /// Looks again at the queued messages with this context.
    pub(crate) fn discard_unwanted(&mut self, context: u64) {
        for class in Class::ALL {
            let pattern = Key::new(context, class, None, None);
            if self.unexpected.find(pattern).is_some() {
                let queued: Vec<_> = self.unexpected.accepted_by(pattern).collect();
                queued.into_iter().for_each(|arrival| self.discard_if_unwanted(arrival));
            }
        }
    }
}

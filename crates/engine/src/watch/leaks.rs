//! What a program has left behind at its end.

use super::Complaint;
use crate::Source;
use crate::p2p::Key;
use crate::request::{Phase, Request};
use crate::state::State;

const MOST_LISTED: usize = 10;

impl State {
    /// Call this once all ranks are finalizing.
    pub(crate) fn review_leftovers(&mut self) {
        while self.catch_up() && self.is_strict {}
        let held = self.arrivals.iter().map(|(_, arrival)| arrival.envelope);
        for envelope in Vec::from_iter(held.filter(|it| it.is_signed())) {
            self.review_held(envelope, true);
        }
        if !self.is_strict {
            return;
        }
        let requests = self.all_requests().filter_map(|request| self.leak(request));
        let mut leaks = requests.chain(self.unreceived().map(|it| format!("never received {it}")));
        let warn =
            |leak| self.complain(Complaint::Warning(format!("{} {leak}", self.config.process)));
        leaks.by_ref().take(MOST_LISTED).for_each(warn);
        if let more @ 1.. = leaks.count() {
            warn(format!("left {more} more requests and messages"));
        }
    }

    fn leak(&self, request: &Request) -> Option<String> {
        if matches!(request.phase, Phase::Free | Phase::Claimed) {
            return None;
        }
        let (comm, key) = (&self.comms[request.comm].comm, request.key);
        if !comm.is_programs(key)
            || request.waiter.is_some()
            || request.released && request.phase != Phase::Posted
        {
            return None;
        }
        let peer = key.peer().map_or("any rank".into(), |peer| comm.member(peer).to_string());
        let tag = if key.tag() < 0 { "any tag".into() } else { format!("tag {}", key.tag()) };
        let is_receive = request.phase == Phase::Posted || request.status.source != Source::Any;
        let what = match is_receive {
            _ if key == Key::default() => "a nonblocking operation".into(),
            true => format!("a receive from {peer} with {tag}"),
            false => format!("a send to {peer} with {tag}"),
        };
        Some(format!("never completed the request of {what} on {}", comm.venue()))
    }
}

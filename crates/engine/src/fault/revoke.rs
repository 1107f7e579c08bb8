//! Spreads a revocation to every survivor, whoever dies meanwhile.
//!
//! On first hearing of it, a member tells those 1, 2, 4 and so on places ahead, which makes it
//! fast. It also tells its next living successor, anew whenever that one dies, which makes it sure.
//! One that lacks the communicator may not know the members of other worlds, and passes over them.
//! So those that have it tell all such members.

use std::sync::Arc;

use super::notice::Notice;
use super::roster::Roster;
use crate::state::State;
use crate::{Comm, Engine, Process};

pub(crate) struct Revocation {
    pub(super) roster: Roster,
    told_successor: Option<Process>,
}

impl Engine {
    /// Ends the pending and later operations on `comm` with an error, at all its members.
    pub fn revoke(&self, comm: &Comm) {
        self.with(|state| state.on_revoke(comm.context(), Roster::of(comm, &state.worlds)));
    }

    pub fn is_revoked(&self, comm: &Comm) -> bool {
        self.test_state(|state| state.is_revoked(comm.slot).then_some(())).is_some()
    }
}

impl State {
    pub(crate) fn mark_revoked(&mut self, comm: u32) {
        (self.troubled, self.excuses_leftovers) = (true, true);
        self.comms[comm].revoked = true;
        self.comms[comm].comm.stop();
        let comm = Arc::clone(&self.comms[comm].comm);
        if comm.spans_worlds() {
            let notice = Notice::Revoke(comm.context(), Roster::of(&comm, &self.worlds));
            comm.members().filter(|it| it.is_foreign()).for_each(|to| self.notify(to, &notice));
        }
        self.end_doomed_requests();
    }

    pub(super) fn on_revoke(&mut self, context: u64, roster: Roster) {
        if self.revocations.contains_key(&context) || self.releases.is_forgotten(context) {
            return;
        }
        let notice = Notice::Revoke(context, roster.clone());
        let far = std::iter::successors(Some(2), |steps| Some(steps * 2));
        let far: Vec<_> = self.ahead(&roster, far).collect();
        self.revocations.insert(context, Revocation { roster, told_successor: None });
        self.tell_successor(context);
        far.into_iter().for_each(|to| self.notify(to, &notice));
        match self.comms.find(context) {
            // A communicator that has been freed may still have requests.
            Some(slot) => self.mark_revoked(slot),
            None if self.comms.may_appear(context) => {}
            None => self.let_go(context),
        }
    }

    /// The members that are these rising numbers of places ahead, short of a full round.
    fn ahead(
        &self,
        roster: &Roster,
        steps: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = Process> {
        let place = roster.place(self.config.process).expect("only members hear of a revocation");
        let steps = steps.take_while(|&steps| steps < roster.len());
        steps.map(move |steps| roster.process((place + steps) % roster.len()))
    }

    fn tell_successor(&mut self, context: u64) {
        let Revocation { roster, told_successor } = &self.revocations[&context];
        let can_hear = |&it: &Process| !self.peers.is_dead(it) && !self.ties.is_stranger(it);
        let successor = self.ahead(roster, 1..).find(can_hear);
        if let Some(to) = successor.filter(|_| successor != *told_successor) {
            let roster = roster.clone();
            self.notify(to, &Notice::Revoke(context, roster.clone()));
            self.revocations.insert(context, Revocation { roster, told_successor: successor });
        }
    }

    pub(super) fn mend_revocations(&mut self) {
        let contexts: Vec<_> = self.revocations.keys().copied().collect();
        contexts.into_iter().for_each(|context| self.tell_successor(context));
    }
}

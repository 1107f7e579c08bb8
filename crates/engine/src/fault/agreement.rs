//! One agreement over both groups, which stays right whoever dies: after the early-returning
//! agreement of Herault and others (SC15).
//!
//! Values are combined up a [`Tree`], and the root's decision goes back down. A member returns as
//! soon as it has the decision, and keeps it for orphans that ask again.
//!
//! A decision enters a subtree only through its top, and no frame follows the news of its sender's
//! death. So a contribution proves that its whole subtree has no decision, and a root that has
//! heard from all its children may make one. A child that has one already hands it up instead.
//!
//! Two members need no way back down. Each is the other's only child, and both decide: if they
//! survive they have the same two values, and if one does not there is nobody to differ from.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::notice::{Name, Notice, Value};
use super::roster::{Processes, Roster, Tree};
use crate::request::Keeper;
use crate::state::State;
use crate::{Comm, Engine, Process};

#[derive(Default)]
struct Agreement {
    /// What has been combined so far, or the decision.
    value: Option<Value>,
    decided: bool,
    /// Those who wait for the decision from here.
    heard: Processes,
    /// The parent, or the other of a pair, that knows all that this process does.
    told: Option<Process>,
    /// That of the last contribution.
    offered_ticket: Option<u64>,
    /// The caller's request, until it is completed.
    request: Option<u32>,
    /// The caller has read the decision.
    taken: bool,
}

/// The agreements on one communicator. They outlive it until it is released, since orphans may
/// still ask.
#[derive(Default)]
struct Series {
    /// Missing until this process has entered one.
    roster: Option<Roster>,
    /// This process's parent and children, until the next death.
    neighbours: Option<(Option<Process>, Processes)>,
    entered: u64,
    /// Everyone has finished the agreements before this one, which is the first that is kept.
    finished: u64,
    kept: VecDeque<Agreement>,
}

impl Series {
    /// `None` if nobody can need it any more.
    #[inline]
    fn get(&mut self, number: u64) -> Option<&mut Agreement> {
        let index = number.checked_sub(self.finished)? as usize;
        while self.kept.len() <= index {
            self.kept.push_back(Agreement::default());
        }
        Some(&mut self.kept[index])
    }
}

/// By context.
#[derive(Default)]
pub(crate) struct Agreements(FxHashMap<u64, Series>);

impl Agreements {
    /// The members, if this process has entered an agreement with them.
    pub(super) fn roster(&self, context: u64) -> Option<&Roster> {
        self.0.get(&context)?.roster.as_ref()
    }

    pub(super) fn remove(&mut self, context: u64) {
        self.0.remove(&context);
    }
}

impl Engine {
    /// Agrees with the survivors of `comm`. The call takes its turn when it is first polled.
    pub(super) async fn reach_agreement(&self, comm: &Comm, flag: u32, ticket: u64) -> Value {
        self.await_decision(self.with(|state| state.enter_agreement(comm, flag, ticket))).await
    }

    pub(super) async fn await_decision(&self, (name, request): (Name, u32)) -> Value {
        self.outcome(request).await;
        self.with(|state| state.take_decision(name))
    }

    /// The agreements, decided or not, the revocations and the releases that this engine holds.
    pub fn records_kept(&self) -> usize {
        self.with(|state| {
            let agreements = state.agreements.0.values().map(|series| series.kept.len().max(1));
            agreements.sum::<usize>() + state.revocations.len() + state.releases.len()
        })
    }
}

impl State {
    pub(super) fn enter_agreement(&mut self, comm: &Comm, flag: u32, ticket: u64) -> (Name, u32) {
        let request = self.requests.insert_kept(comm.slot, Keeper::Agreement);
        (self.contribute(comm, [flag, u32::MAX], ticket, Some(request)), request)
    }

    /// `flags` are for this process's side of the roster, and for the other.
    pub(super) fn contribute(
        &mut self,
        comm: &Comm,
        flags: [u32; 2],
        ticket: u64,
        request: Option<u32>,
    ) -> Name {
        let acknowledged = match self.comms[comm.slot].acknowledged {
            0 => Vec::new(),
            count => self.dead_members(comm).take(count).collect(),
        };
        let series = self.agreements.0.entry(comm.context()).or_default();
        let (name, me) = ((comm.context(), series.entered), self.config.process);
        series.entered += 1;
        let taken = series.kept.iter().take_while(|agreement| agreement.taken).count();
        let finished = series.finished + taken as u64;
        let roster = series.roster.get_or_insert_with(|| Roster::of(comm, &self.worlds));
        let flags = if roster.0[0].contains(me) { flags } else { [flags[1], flags[0]] };
        let mut own = Value { flags, ticket, finished, dead: Vec::new(), acknowledged };
        let agreement = series.get(name.1).expect("nobody finishes before this process enters");
        agreement.request = request;
        if let Some(early) = &agreement.value {
            own.combine(early);
        }
        agreement.value = Some(own);
        self.advance_agreement(name);
        name
    }

    fn take_decision(&mut self, (context, number): Name) -> Value {
        let kept = "a decision is kept until it is taken";
        let series = self.agreements.0.get_mut(&context).expect(kept);
        let agreement = series.get(number).expect(kept);
        agreement.taken = true;
        let value = agreement.value.clone().expect(kept);
        while series.finished < value.finished {
            series.kept.pop_front();
            series.finished += 1;
        }
        value
    }

    pub(super) fn on_contribution(&mut self, from: Process, name: Name, value: Value) {
        if self.releases.is_forgotten(name.0) {
            return;
        }
        let Some(agreement) = self.agreements.0.entry(name.0).or_default().get(name.1) else {
            return;
        };
        agreement.heard.push(from);
        agreement.offered_ticket = Some(value.ticket);
        match &mut agreement.value {
            _ if agreement.decided => {}
            Some(so_far) => so_far.combine(&value),
            None => agreement.value = Some(value),
        }
        self.advance_agreement(name);
    }

    pub(super) fn on_decision(&mut self, name: Name, value: Value) {
        // There is no decision before every survivor has entered, so a missing series is released.
        let agreement = self.agreements.0.get_mut(&name.0).and_then(|series| series.get(name.1));
        if let Some(agreement) = agreement.filter(|agreement| !agreement.decided) {
            (agreement.value, agreement.decided) = (Some(value), true);
            self.advance_agreement(name);
        }
    }

    pub(super) fn mend_agreements(&mut self) {
        let mut names = Vec::new();
        self.agreements.0.retain(|&context, series| {
            series.neighbours = None;
            names.extend((series.finished..series.entered).map(|number| (context, number)));
            // What only the dead have begun may be on a communicator that this process never
            // gets. Their orphans contribute again.
            let mut children = series.kept.iter().flat_map(|agreement| &agreement.heard);
            series.entered > 0 || children.any(|&child| !self.peers.is_dead(child))
        });
        names.into_iter().for_each(|name| self.advance_agreement(name));
    }

    /// Does whatever the agreement's state and the known deaths now call for.
    fn advance_agreement(&mut self, name: Name) {
        let series = self.agreements.0.get_mut(&name.0).filter(|series| name.1 < series.entered);
        let Some(Series { roster: Some(roster), neighbours, finished, kept, .. }) = series else {
            return;
        };
        let Agreement { value: Some(value), decided, heard, told, offered_ticket, request, .. } =
            &mut kept[(name.1 - *finished) as usize]
        else {
            unreachable!("this process has given its value");
        };
        let is_dead = |process| self.peers.is_dead(process);
        let (me, is_pair) = (self.config.process, roster.len() == 2);
        let &mut (parent, ref children) = neighbours.get_or_insert_with(|| {
            let tree = Tree::new(roster, me, self.is_one_crowd, is_dead);
            let others = (0..2).map(|place| roster.process(place)).filter(|&it| it != me);
            match is_pair {
                true => (None, others.filter(|&it| !is_dead(it)).collect()),
                false => (tree.parent(), tree.children()),
            }
        });
        if let (true, None, Some(&other)) = (is_pair, *told, children.first()) {
            *told = Some(other);
            let notice = Notice::Contribution(name, value.clone());
            self.notify(other, &notice);
            return self.advance_agreement(name);
        }
        let mut recipients = Processes::new();
        if !*decided {
            if !children.iter().all(|child| heard.contains(child)) {
                return;
            }
            let members = self.peers.dead.iter().filter(|&&dead| roster.place(dead).is_some());
            value.add_dead(members.copied());
            *decided = parent.is_none();
            // What the other sends with this ticket follows its contribution, and cannot outlive it.
            if let Some(ticket) = offered_ticket.filter(|_| is_pair) {
                value.ticket = value.ticket.min(ticket);
            }
        }
        // The caller must find each of these deaths among those that it knows of.
        if let Some(request) =
            request.take_if(|_| *decided && value.dead.iter().copied().all(is_dead))
        {
            self.requests.complete(request);
        }
        if is_pair {
            return;
        }
        if *decided {
            recipients = std::mem::take(heard);
        }
        if std::mem::replace(told, parent) != parent {
            recipients.extend(parent);
        }
        if !recipients.is_empty() {
            let notice = match decided {
                true => Notice::Decision(name, value.clone()),
                false => Notice::Contribution(name, value.clone()),
            };
            recipients.iter().for_each(|&to| self.notify(to, &notice));
        }
    }
}

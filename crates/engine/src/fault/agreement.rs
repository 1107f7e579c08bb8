//! One agreement over both groups, which stays right whoever dies: after the early-returning
//! agreement of Herault and others (SC15).
//!
//! Values are combined up a [`Tree`], and the root's decision goes back down. A member returns as
//! soon as it has the decision, and keeps it for orphans that ask again.
//!
//! A decision enters a subtree only through its top, and no frame follows the news of its sender's
//! death. So a contribution proves that its whole subtree has no decision, and a root that has
//! heard from all its children may make one. A child that has one already hands it up instead.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::notice::{Name, Notice, Value};
use super::roster::{Roster, Tree};
use crate::buffer::Region;
use crate::p2p::Key;
use crate::request::Phase;
use crate::state::State;
use crate::{Comm, Engine, Process};

#[derive(Default)]
struct Agreement {
    /// Missing until this process has entered.
    roster: Option<Roster>,
    /// What has been combined so far, or the decision.
    value: Option<Value>,
    decided: bool,
    /// Those who wait for the decision from here.
    heard: SmallVec<[Process; 2]>,
    /// The parent that knows all that this process does.
    told: Option<Process>,
    /// The caller's request, until it is completed.
    request: Option<u32>,
    /// The caller has read the decision.
    taken: bool,
}

/// The agreements on one communicator. They outlive it, since orphans may still ask.
#[derive(Default)]
struct Series {
    entered: u64,
    /// Everyone has finished the agreements before this one.
    finished: u64,
    kept: BTreeMap<u64, Agreement>,
}

/// By context.
#[derive(Default)]
pub(crate) struct Agreements(FxHashMap<u64, Series>);

impl Agreements {
    /// `None` if nobody can need it any more.
    fn get(&mut self, (context, number): Name) -> Option<&mut Agreement> {
        let series = self.0.entry(context).or_default();
        (number >= series.finished).then(|| series.kept.entry(number).or_default())
    }

    fn names(&self) -> Vec<Name> {
        let of_series = |(&context, series): (&u64, &Series)| {
            series.kept.keys().map(|&number| (context, number)).collect::<Vec<_>>()
        };
        self.0.iter().flat_map(of_series).collect()
    }
}

impl Engine {
    /// Agrees with the survivors of `comm`. The call takes its turn when it is first polled.
    pub(super) async fn reach_agreement(&self, comm: &Comm, flag: u32, ticket: u64) -> Value {
        let (name, request) = self.with(|state| state.enter_agreement(comm, flag, ticket));
        self.outcome(request).await;
        self.with(|state| state.take_decision(name))
    }

    /// The agreements, decided or not, that this engine holds.
    pub fn agreements_kept(&self) -> usize {
        self.with(|state| state.agreements.names().len())
    }
}

impl State {
    fn enter_agreement(&mut self, comm: &Comm, flag: u32, ticket: u64) -> (Name, u32) {
        let (roster, me) = (Roster::of(comm), self.config.process);
        let dead: Vec<_> = self.dead_members(comm).collect();
        let acknowledged = dead[..self.comms[comm.slot].acknowledged].to_vec();
        let series = self.agreements.0.entry(comm.context()).or_default();
        let name = (comm.context(), series.entered);
        series.entered += 1;
        let open = series.kept.iter().find(|(_, agreement)| !agreement.taken);
        let finished = open.map_or(name.1, |(&number, _)| number.min(name.1));
        let flags = roster.0.each_ref().map(|side| if side.contains(me) { flag } else { u32::MAX });
        let mut own = Value { flags, ticket, finished, dead: Vec::new(), acknowledged };

        let request =
            self.requests.insert(Phase::External, comm.slot, Key::default(), Region::default());
        let agreement = series.kept.entry(name.1).or_default();
        (agreement.roster, agreement.request) = (Some(roster), Some(request));
        if let Some(early) = &agreement.value {
            own.combine(early);
        }
        agreement.value = Some(own);
        self.advance_agreement(name);
        (name, request)
    }

    fn take_decision(&mut self, name: Name) -> Value {
        let agreement = self.agreements.get(name).expect("a decision is kept until it is taken");
        agreement.taken = true;
        let value = agreement.value.clone().expect("it is decided");
        let series = self.agreements.0.entry(name.0).or_default();
        series.finished = series.finished.max(value.finished);
        series.kept.retain(|&number, _| number >= value.finished);
        value
    }

    pub(super) fn on_contribution(&mut self, from: Process, name: Name, value: Value) {
        let Some(agreement) = self.agreements.get(name) else { return };
        agreement.heard.push(from);
        if !agreement.decided {
            agreement.value.get_or_insert_with(|| value.clone()).combine(&value);
        }
        self.advance_agreement(name);
    }

    pub(super) fn on_decision(&mut self, name: Name, value: Value) {
        if let Some(agreement) = self.agreements.get(name).filter(|agreement| !agreement.decided) {
            (agreement.value, agreement.decided) = (Some(value), true);
            self.advance_agreement(name);
        }
    }

    pub(super) fn mend_agreements(&mut self) {
        // What only the dead have begun may be on a communicator that this process never gets.
        // Their orphans contribute again.
        self.agreements.0.retain(|_, series| {
            series.kept.retain(|_, agreement| {
                agreement.roster.is_some()
                    || agreement.heard.iter().any(|&child| !self.peers.is_dead(child))
            });
            series.entered > 0 || !series.kept.is_empty()
        });
        self.agreements.names().into_iter().for_each(|name| self.advance_agreement(name));
    }

    /// Does whatever the agreement's state and the known deaths now call for.
    fn advance_agreement(&mut self, name: Name) {
        let Some(Agreement {
            roster: Some(roster),
            value: Some(value),
            decided,
            heard,
            told,
            request,
            ..
        }) = self.agreements.get(name)
        else {
            return;
        };
        let is_dead = |process| self.peers.is_dead(process);
        let tree = Tree { roster, me: self.config.process, is_dead };
        let (parent, mut recipients) = (tree.parent(), SmallVec::<[Process; 3]>::new());
        if !*decided {
            if !tree.all_children(|child| heard.contains(&child)) {
                return;
            }
            let members = self.peers.dead.iter().filter(|&&dead| roster.place(dead).is_some());
            value.add_dead(members.copied());
            *decided = parent.is_none();
        }
        if std::mem::replace(told, parent) != parent {
            recipients.extend(parent);
        }
        let mut notice = Notice::Contribution as fn(_, _) -> _;
        if *decided {
            notice = Notice::Decision;
            recipients.extend(heard.drain(..));
            // The caller must find each of these deaths among those that it knows of.
            if let Some(request) = request.take_if(|_| value.dead.iter().copied().all(is_dead)) {
                self.requests.complete(request);
            }
        }
        if !recipients.is_empty() {
            let bytes = notice(name, value.clone()).encode();
            recipients.into_iter().for_each(|to| self.send_notice(to, bytes.clone()));
        }
    }
}

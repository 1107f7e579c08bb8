//! Drops the decisions and the revocation of a communicator once no survivor can need them.
//!
//! Each member that has such records reports up the [`Tree`] when it, and all below it, have let go
//! of the communicator. The root then tells all to forget. Those that have forgotten do not report
//! to a new parent, so after a death a parent asks the children that it has not heard from.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::notice::Notice;
use super::roster::{Roster, Tree};
use crate::Process;
use crate::state::State;

/// How many forgotten contexts are recognised. A notice that is later than that does no harm but
/// to leave a record behind.
const REMEMBERED: usize = 4096;

#[derive(Default)]
struct Release {
    /// Missing until this process has let go.
    roster: Option<Roster>,
    /// The children whose subtrees have let go.
    heard: Vec<Process>,
    /// Those who are to be told when to forget.
    waiting: Vec<Process>,
    asked: Vec<Process>,
    told: Option<Process>,
}

#[derive(Default)]
pub(crate) struct Releases {
    /// By context.
    open: FxHashMap<u64, Release>,
    forgotten: FxHashSet<u64>,
    /// The same, oldest first.
    order: VecDeque<u64>,
}

impl Releases {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn is_forgotten(&self, context: u64) -> bool {
        self.forgotten.contains(&context)
    }
}

impl State {
    /// Notes that this process does not have the communicator, and never will again.
    pub(crate) fn let_go(&mut self, context: u64) {
        let revoked = || self.revocations.get(&context).map(|revocation| &revocation.roster);
        // Whoever has either record knows that every survivor has or will have one.
        if let Some(roster) = self.agreements.roster(context).or_else(revoked) {
            self.releases.open.entry(context).or_default().roster = Some(roster.clone());
            self.advance_release(context);
        }
    }

    /// `from` wants to know when to forget. If `is_report`, its subtree has let go.
    pub(super) fn on_release(&mut self, from: Process, context: u64, is_report: bool) {
        if self.releases.is_forgotten(context) {
            return self.notify(from, &Notice::Forget(context));
        }
        let release = self.releases.open.entry(context).or_default();
        release.waiting.push(from);
        release.heard.extend(is_report.then_some(from));
        self.advance_release(context);
    }

    pub(super) fn forget(&mut self, context: u64) {
        let Releases { open, forgotten, order } = &mut self.releases;
        let Some(release) = open.remove(&context) else { return };
        if order.len() == REMEMBERED {
            order.pop_front().map(|oldest| forgotten.remove(&oldest));
        }
        forgotten.insert(context);
        order.push_back(context);
        self.agreements.remove(context);
        self.revocations.remove(&context);
        release.waiting.into_iter().for_each(|to| self.notify(to, &Notice::Forget(context)));
    }

    pub(super) fn mend_releases(&mut self) {
        // A revocation may have died with all who knew of it.
        self.releases.open.retain(|_, release| {
            release.roster.is_some() || release.waiting.iter().any(|&it| !self.peers.is_dead(it))
        });
        let contexts: Vec<_> = self.releases.open.keys().copied().collect();
        contexts.into_iter().for_each(|context| self.advance_release(context));
    }

    fn advance_release(&mut self, context: u64) {
        let Some(Release { roster: Some(roster), heard, asked, told, .. }) =
            self.releases.open.get_mut(&context)
        else {
            return;
        };
        let is_dead = |process| self.peers.is_dead(process);
        let tree = Tree::new(roster, self.config.process, self.is_one_crowd, is_dead);
        let (parent, mut silent) = (tree.parent(), tree.children());
        silent.retain(|child| !heard.contains(child));
        if !silent.is_empty() {
            let has_deaths = self.peers.dead.iter().any(|&dead| roster.place(dead).is_some());
            silent.retain(|child| has_deaths && !asked.contains(child));
            asked.extend(&silent);
            silent.into_iter().for_each(|child| self.notify(child, &Notice::Inquiry(context)));
        } else if let Some(parent) = parent {
            if told.replace(parent) != Some(parent) {
                self.notify(parent, &Notice::Released(context));
            }
        } else {
            self.forget(context);
        }
    }
}

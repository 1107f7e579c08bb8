//! Passes questions to this host's ranks, and their news to the head.

use muster_watch::{Absence, News, Question};

use super::Daemon;
use super::rank::{Life, Rank};
use crate::events::{Event, Watch, readable};
use crate::protocol::Report;

/// The batches of a trace that may be on their way to the disk. Beyond that, ranks wait.
const MOST_UNWRITTEN: usize = 32;

impl Rank {
    fn ask(&self, question: &Question) -> Result<(), Absence> {
        match &self.member {
            _ if self.lost || self.process().is_none() => Err(Absence::Ended),
            None => Err(Absence::BeforeInit),
            Some(member) if member.finalized => Err(Absence::AfterFinalize),
            Some(member) if member.life != Life::Running => Err(Absence::Ended),
            Some(member) => member.line.ask(question),
        }
    }

    /// Reports all that is left on the line of a member that has ended.
    pub(super) fn drain_line(&mut self, local: usize, reports: &mut Vec<Report>) {
        let all = self.member.iter_mut().flat_map(|member| member.line.drain());
        reports.extend(
            all.chain([News::Blocked(None)]).map(|news| Report::News { local: local as u32, news }),
        );
    }
}

impl Daemon<'_> {
    pub(super) fn watch_lines(&self) -> impl Iterator<Item = Watch<'_>> {
        let members = self.ranks.iter().enumerate().filter(|_| self.unwritten < MOST_UNWRITTEN);
        members.filter_map(|(local, rank)| {
            Some(readable(Event::Line(local), rank.member.as_ref()?.line.descriptor()?))
        })
    }

    pub(super) fn read_line(&mut self, local: usize) {
        match self.ranks[local].member.as_mut().and_then(|member| member.line.read()) {
            None | Some(News::Ready) => {}
            Some(news) => {
                self.unwritten += usize::from(matches!(news, News::Trace(_)));
                self.report(Report::News { local: local as u32, news });
            }
        }
    }

    pub(super) fn ask(&mut self, question: &Question) {
        for local in 0..self.ranks.len() {
            if question.ranks.contains(self.plan.ranks[local].number)
                && let Err(absence) = self.ranks[local].ask(question)
            {
                let news = News::Answer(question.serial, Err(absence));
                self.report(Report::News { local: local as u32, news });
            }
        }
    }
}

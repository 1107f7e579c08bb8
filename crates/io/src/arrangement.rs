//! What the hints and the file system come to for a file's collective calls.

use std::sync::Arc;

use muster_engine::{Comm, Engine};

use crate::domains::choose_aggregators;
use crate::hints::{Tuning, quota};
use crate::layout::Component;
use crate::verdict::first_text;
use crate::{FileSystem, Hints, Kind, Result};

/// How collective calls use the file. The same on every rank.
#[derive(Clone)]
pub(crate) struct Arrangement {
    pub tuning: Tuning,
    pub kind: Kind,
    pub on_one_host: bool,
    pub aggregators: Arc<[u32]>,
    /// Lustre's own, which hints do not change.
    layout: Option<Vec<Component>>,
    pub config_list: String,
}

impl Arrangement {
    pub fn new(layout: Option<Vec<Component>>) -> Self {
        let (tuning, aggregators, config_list) = Default::default();
        Self { tuning, kind: Kind::Plain, on_one_host: true, aggregators, layout, config_list }
    }

    pub fn layout(&self) -> Vec<Component> {
        let stripes = self.tuning.stripes.unwrap_or_default();
        self.layout.clone().unwrap_or_else(|| vec![Component { end: u64::MAX, stripes }])
    }

    /// Collective. The hints of the first rank that has any count for all.
    pub async fn revise(
        &mut self,
        engine: &Engine,
        comm: &Comm,
        system: &dyn FileSystem,
        kind: Kind,
        hints: &Hints,
    ) -> Result {
        self.tuning.apply(&Hints::decode(&first_text(engine, comm, &hints.encode()).await?));
        // One client of a network file system fills its link, and more of them fight over locks.
        let default = match (self.tuning.cb_nodes, kind) {
            (Some(_), _) => "*:*",
            (None, Kind::Plain) => "*:4",
            (None, _) => "*:1",
        };
        self.config_list = self.tuning.cb_config_list.clone().unwrap_or(default.into());
        let quota = quota(&self.config_list, &system.host_name()).unwrap_or(0);
        let words =
            engine.gather_words(comm, &[engine.host_in(comm).into(), quota, kind as u64]).await?;
        let (ranks, _) = words.as_chunks::<3>();
        self.on_one_host = ranks.iter().all(|rank| rank[0] == ranks[0][0]);
        // A server sees as plain what its clients see as NFS.
        let is_anywhere = |kind: &Kind| ranks.iter().any(|rank| rank[2] == *kind as u64);
        self.kind = [Kind::Lustre, Kind::Nfs].into_iter().find(is_anywhere).unwrap_or(Kind::Plain);
        let most = self.tuning.cb_nodes.unwrap_or(u64::MAX);
        self.aggregators = choose_aggregators(ranks.iter().map(|it| (it[0], it[1])), most).into();
        Ok(())
    }
}

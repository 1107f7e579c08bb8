//! Communicators that have no parent.
//!
//! Their members meet on `MPI_COMM_SELF`, whose context every process has and no other can revoke.

use std::sync::Arc;

use super::Comm;
use super::create::tag_of;
use crate::{Bridge, Engine, Error, Group, Process, Result};

impl Engine {
    /// A foreigner's death counts only where it is a member, and here no communicator says so.
    fn heed_deaths(&self, of_foreigners: bool) {
        self.with(|state| state.troubled |= of_foreigners);
    }

    /// `MPI_Comm_create_from_group`.
    pub async fn create_from_group(
        &self,
        group: &Group,
        label: &[u8],
    ) -> Result<Option<Arc<Comm>>> {
        self.heed_deaths(group.has_foreigners());
        self.create_group(self.own(), group, tag_of(label)).await
    }

    /// `MPI_Intercomm_create_from_groups`. Only the leader names the `other`.
    pub async fn intercomm_from_groups(
        &self,
        local: &Group,
        leader: usize,
        other: Option<Process>,
        label: &[u8],
    ) -> Result<Option<Arc<Comm>>> {
        if let Some(shared) = other.filter(|&other| local.contains(other)) {
            return Err(Error::GroupsOverlap(shared));
        }
        let Some(side) = self.create_from_group(local, label).await? else { return Ok(None) };
        self.heed_deaths(other.is_some_and(Process::is_foreign));
        let bridge =
            other.map(|other| Bridge::Comm { comm: self.own(), other, tag: tag_of(label) });
        let made = self.meet(&side, leader, bridge).await;
        self.free(side);
        made.map(Some)
    }
}

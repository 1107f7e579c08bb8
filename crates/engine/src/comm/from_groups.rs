//! Communicators that have no parent.
//!
//! Their members meet on `MPI_COMM_SELF`, whose context every process has and no other can revoke.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::Comm;
use crate::{Engine, Error, Group, Process, Result};

fn tag_of(label: &[u8]) -> i32 {
    (FxBuildHasher.hash_one(label) >> 33) as i32
}

impl Engine {
    /// `MPI_Comm_create_from_group`.
    pub async fn create_from_group(
        &self,
        group: &Group,
        label: &[u8],
    ) -> Result<Option<Arc<Comm>>> {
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
        let bridge = other.map(|other| (&**self.own(), other));
        let made = self.intercomm_between(&side, leader, bridge, tag_of(label)).await;
        self.free(side);
        made.map(Some)
    }
}

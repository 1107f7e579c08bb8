//! Groups.

use muster_engine::Group;

use super::session::Ancestor;
use crate::abi::*;
use crate::arg::Arg;
use crate::error::Result;
use crate::table::{Kind, Table};

pub static GROUPS: Table<(Group, Ancestor)> =
    Table::new(Kind { number: 2, noun: "a group", class: MPI_ERR_GROUP, null: MPI_GROUP_NULL });

pub fn get(handle: Arg<MPI_Group>) -> Result<Group> {
    match handle.get() {
        MPI_GROUP_EMPTY => Ok(Group::EMPTY),
        _ => Ok(GROUPS.get(handle)?.0.clone()),
    }
}

pub fn session(handle: Arg<MPI_Group>) -> Ancestor {
    GROUPS.find(handle.get())?.1.clone()
}

pub fn adopt(group: Group, session: Ancestor) -> Result<MPI_Group> {
    if group.size() == 0 { Ok(MPI_GROUP_EMPTY) } else { GROUPS.insert((group, session)) }
}

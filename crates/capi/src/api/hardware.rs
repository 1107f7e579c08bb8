//! Splitting communicators by the hardware that their ranks share.
//!
//! A rank that gives `MPI_UNDEFINED` cannot know what the others asked for. So every type begins
//! with one split of the parent, and goes on among those who are left.

use std::sync::Arc;

use muster_engine::{Comm, Split};

use super::prelude::*;
use super::session::find_process_set;
use crate::hardware::{PROVIDER, RESOURCES, Resource};
use crate::object::comm::{self, extras};
use crate::object::info::{self, INFOS, Info};

pub(super) const RESOURCE_TYPE: &str = "mpi_hw_resource_type";

pub fn get_hw_resource_info(hw_info: Out<MPI_Info>) -> Result {
    let mut info = Info::default();
    for (resource, names) in RESOURCES.into_iter().filter(|entry| entry.0.exists()) {
        info.set(format!("{PROVIDER}{}", names[0]), resource.instance().is_some().to_string());
    }
    hw_info.put(INFOS.insert(info.into())?)
}

fn split(comm: &Comm, color: Option<u32>, key: c_int) -> Result<Option<Arc<Comm>>> {
    Ok(engine().block_on(engine().split(comm, Split { color, key }))?)
}

/// Splits further, by the colour that `choose` gives, a communicator that is then freed.
fn refine(
    coarse: Option<Arc<Comm>>,
    choose: impl FnOnce(&Comm) -> Result<Option<u32>>,
) -> Result<Option<Arc<Comm>>> {
    let Some(coarse) = coarse else { return Ok(None) };
    let fine = choose(&coarse).and_then(|color| split(&coarse, color, 0));
    engine().free(coarse);
    fine
}

/// Ranks that name different resources do not meet.
fn guided(parent: &Comm, resource: Option<Resource>, key: c_int) -> Result<Option<Arc<Comm>>> {
    let kind = RESOURCES.iter().position(|entry| Some(entry.0) == resource);
    let color = kind.zip(resource.and_then(Resource::instance));
    let color = color.map(|(kind, instance)| instance * RESOURCES.len() as u32 + kind as u32);
    refine(split(parent, color.map(|_| engine().host_in(parent)), key)?, |_| Ok(color))
}

/// The largest kind of resource that divides the group, as a place in [`RESOURCES`], and this
/// rank's colour in it.
fn first_division(comm: &Comm) -> Result<Option<(usize, u32)>> {
    const UNBOUND: u64 = u64::MAX;
    let host = u64::from(engine().host_in(comm)) << 32;
    let own = RESOURCES.map(|(it, _)| it.instance().map_or(UNBOUND, |it| host | u64::from(it)));
    let all = engine().block_on(engine().gather_words(comm, &own))?;
    let column = |kind: usize| all.iter().skip(kind).step_by(own.len());
    let kind = (0..own.len()).find(|&kind| column(kind).any(|&other| other != own[kind]));
    Ok(kind
        .filter(|&kind| own[kind] != UNBOUND)
        .and_then(|kind| Some((kind, column(kind).position(|&other| other == own[kind])? as u32))))
}

pub fn comm_split_type(
    comm: CommArg,
    split_type: Arg<c_int>,
    key: Arg<c_int>,
    info: Arg<MPI_Info>,
    newcomm: Out<MPI_Comm>,
) -> Result {
    let (parent, hints, key) = (comm::hold(comm)?, info::hints(info)?, key.get());
    newcomm.set(MPI_COMM_NULL);
    let mut kind = None;
    let made = match split_type.get() {
        MPI_UNDEFINED => split(&parent, None, key)?,
        MPI_COMM_TYPE_SHARED => split(&parent, Some(engine().host_in(&parent)), key)?,
        MPI_COMM_TYPE_RESOURCE_GUIDED if let Some(name) = hints.get("mpi_pset_name") => {
            // Only a session has process sets. One is told by its first member.
            let set = comm::session(&parent).and_then(|_| find_process_set(name));
            let first =
                set.and_then(|set| set.processes().find_map(|it| parent.group().rank_of(it)));
            split(&parent, first.map(|rank| rank as u32), key)?
        }
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            kind = hints.get(RESOURCE_TYPE).map(<[u8]>::to_vec);
            guided(&parent, kind.as_deref().and_then(Resource::named), key)?
        }
        MPI_COMM_TYPE_HW_UNGUIDED => {
            // The two groups of an intercommunicator have no division in common.
            let takes_part = parent.remote_group().is_none().then_some(0);
            refine(split(&parent, takes_part, key)?, |all| {
                let Some((found, color)) = first_division(all)? else { return Ok(None) };
                let name = format!("{PROVIDER}{}", RESOURCES[found].1[0]).into_bytes();
                if info.get() != MPI_INFO_NULL {
                    info::get(info)?.lock().set(RESOURCE_TYPE, &name[..]);
                }
                kind = Some(name);
                Ok(Some(color))
            })?
        }
        other => return Err(error!(MPI_ERR_ARG, "split_type is {other}, which is no split type")),
    };
    let handle = comm::adopt(made.clone(), &parent)?;
    if let Some((made, kind)) = made.zip(kind) {
        extras(&made).hints.lock().set(RESOURCE_TYPE, kind);
    }
    newcomm.put(handle)
}

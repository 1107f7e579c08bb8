//! Communicators.

use std::sync::Arc;

use muster_engine::{Comm, Group, Similarity, Split};

use super::hardware::RESOURCE_TYPE;
use super::prelude::*;
use crate::check;
use crate::object::comm::{self, COMMS, extras};
use crate::object::info::{self, Info};
use crate::object::{group, request};

/// The hints that the standard defines for communicators. They are kept, and change nothing.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

#[inline]
pub fn comm_rank(comm: CommArg, rank: Out<c_int>) -> Result {
    rank.put(comm::local(comm)?.rank() as c_int)
}

#[inline]
pub fn comm_size(comm: CommArg, size: Out<c_int>) -> Result {
    size.put(comm::local(comm)?.size() as c_int)
}

pub fn comm_remote_size(comm: CommArg, size: Out<c_int>) -> Result {
    size.put(comm::inter(comm)?.peers().size() as c_int)
}

pub fn comm_group(comm: CommArg, group: Out<MPI_Group>) -> Result {
    let comm = comm::local(comm)?;
    group.put(group::adopt(comm.group().clone(), comm::session(&comm).cloned())?)
}

pub fn comm_remote_group(comm: CommArg, group: Out<MPI_Group>) -> Result {
    let comm = comm::inter(comm)?;
    group.put(group::adopt(comm.peers().clone(), comm::session(&comm).cloned())?)
}

pub fn comm_test_inter(comm: CommArg, flag: Out<c_int>) -> Result {
    flag.put(comm::local(comm)?.remote_group().is_some().into())
}

pub fn comm_compare(comm1: CommArg, comm2: CommArg, result: Out<c_int>) -> Result {
    let (one, other) = (comm::local(comm1)?, comm::local(comm2)?);
    result.put(match one.group().compare(other.group()).max(one.peers().compare(other.peers())) {
        _ if comm1.get() == comm2.get() => MPI_IDENT,
        Similarity::Identical => MPI_CONGRUENT,
        Similarity::Similar => MPI_SIMILAR,
        Similarity::Unequal => MPI_UNEQUAL,
    })
}

pub fn comm_set_name(comm: CommArg, name: Text) -> Result {
    comm::set_name(&*comm::local(comm)?, name.bytes()?);
    Ok(())
}

pub fn comm_get_name(comm: CommArg, name: Arg<*mut c_char>, resultlen: Out<c_int>) -> Result {
    let text = match comm.get() {
        MPI_COMM_NULL => b"MPI_COMM_NULL".to_vec(),
        _ => extras(&*comm::local(comm)?).name.lock().clone(),
    };
    resultlen.put(name.write_text(&text, MPI_MAX_OBJECT_NAME)?)
}

pub(super) fn keep_hints(comm: &Comm, hints: &Info) {
    for key in ASSERTIONS {
        if let Some(value @ (b"true" | b"false")) = hints.get(key) {
            extras(comm).hints.lock().set(key, value);
        }
    }
}

pub fn comm_set_info(comm: CommArg, hints: Arg<MPI_Info>) -> Result {
    keep_hints(&*comm::local(comm)?, &info::hints(hints)?);
    Ok(())
}

pub fn comm_get_info(comm: CommArg, info_used: Out<MPI_Info>) -> Result {
    let (kept, mut used) = (extras(&*comm::local(comm)?).hints.lock().clone(), Info::default());
    ASSERTIONS.iter().for_each(|&key| used.set(key, kept.get(key).unwrap_or(b"false")));
    kept.get(RESOURCE_TYPE).inspect(|&kind| used.set(RESOURCE_TYPE, kind));
    info_used.put(info::adopt_used(used)?)
}

/// Gives a duplicate its handle, hints and attributes.
fn adopt_duplicate(copy: Arc<Comm>, parent: &Comm, hints: &Info, newcomm: Out<MPI_Comm>) -> Result {
    newcomm.set(MPI_COMM_NULL);
    let (handle, parent) = (comm::adopt(Some(Arc::clone(&copy)), parent)?, extras(parent));
    keep_hints(&copy, hints);
    if let Some(placement) = parent.placement.get() {
        extras(&copy).placement.get_or_init(|| Arc::clone(placement));
    }
    let copied = parent.attributes.copy_to(parent.handle, &extras(&copy).attributes, handle);
    copied.inspect_err(|_| comm::release(handle))?;
    newcomm.put(handle)
}

fn dup(comm: CommArg, hints: &Info, newcomm: Out<MPI_Comm>) -> Result {
    let parent = comm::hold(comm)?;
    adopt_duplicate(engine().block_on(engine().dup(&parent))?, &parent, hints, newcomm)
}

pub fn comm_dup(comm: CommArg, newcomm: Out<MPI_Comm>) -> Result {
    dup(comm, &Info::default(), newcomm)
}

pub fn comm_dup_with_info(comm: CommArg, hints: Arg<MPI_Info>, newcomm: Out<MPI_Comm>) -> Result {
    dup(comm, &info::hints(hints)?, newcomm)
}

fn idup(comm: CommArg, hints: &Info, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>) -> Result {
    let parent = comm::hold(comm)?;
    let (copy, id) = engine().idup(&parent)?;
    adopt_duplicate(copy, &parent, hints, newcomm).inspect_err(|_| _ = engine().release(id))?;
    request.put(request::plain(id))
}

pub fn comm_idup(comm: CommArg, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>) -> Result {
    idup(comm, &Info::default(), newcomm, request)
}

pub fn comm_idup_with_info(
    comm: CommArg,
    hints: Arg<MPI_Info>,
    newcomm: Out<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result {
    idup(comm, &info::hints(hints)?, newcomm, request)
}

/// Waits for a new communicator, and gives it a handle.
fn make<C: Into<Option<Arc<Comm>>>>(
    parent: &Comm,
    making: impl Future<Output = muster_engine::Result<C>>,
    newcomm: Out<MPI_Comm>,
) -> Result {
    newcomm.set(MPI_COMM_NULL);
    newcomm.put(comm::adopt(engine().block_on(making)?.into(), parent)?)
}

pub fn comm_split(
    comm: CommArg,
    color: Arg<c_int>,
    key: Arg<c_int>,
    newcomm: Out<MPI_Comm>,
) -> Result {
    let parent = comm::hold(comm)?;
    let color = match color.get() {
        MPI_UNDEFINED => None,
        _ => Some(color.natural(MPI_ERR_ARG)? as u32),
    };
    make(&parent, engine().split(&parent, Split { color, key: key.get() }), newcomm)
}

fn subgroup(handle: GroupArg, parent: &Comm) -> Result<Group> {
    let (group, name) = (group::get(handle)?, handle.name());
    let inside = group.processes().all(|process| parent.group().contains(process));
    ensure!(inside, MPI_ERR_GROUP, "{name} has members that the communicator lacks");
    Ok(group)
}

pub fn comm_create(comm: CommArg, group: GroupArg, newcomm: Out<MPI_Comm>) -> Result {
    let parent = comm::hold(comm)?;
    make(&parent, engine().create(&parent, &subgroup(group, &parent)?), newcomm)
}

pub fn comm_create_group(
    comm: CommArg,
    group: GroupArg,
    tag: Arg<c_int>,
    newcomm: Out<MPI_Comm>,
) -> Result {
    let parent = comm::intra(comm)?;
    make(
        &parent,
        engine().create_group(&parent, &subgroup(group, &parent)?, check::tag(tag)?),
        newcomm,
    )
}

pub fn intercomm_create(
    local_comm: CommArg,
    local_leader: Arg<c_int>,
    peer_comm: CommArg,
    remote_leader: Arg<c_int>,
    tag: Arg<c_int>,
    newintercomm: Out<MPI_Comm>,
) -> Result {
    let (local, tag) = (comm::intra(local_comm)?, check::tag(tag)?);
    let leader = check::rank(local_leader, local.group(), MPI_ERR_RANK)?;
    let peer = (local.rank() == leader).then(|| comm::hold(peer_comm)).transpose()?;
    let bridge = match peer.as_deref() {
        Some(peer) => Some((peer, check::rank(remote_leader, peer.peers(), MPI_ERR_RANK)?)),
        None => None,
    };
    make(&local, engine().intercomm_create(&local, leader, bridge, tag), newintercomm)
}

pub fn intercomm_merge(
    intercomm: CommArg,
    high: Arg<c_int>,
    newintracomm: Out<MPI_Comm>,
) -> Result {
    let parent = comm::inter(intercomm)?;
    make(&parent, engine().merge(&parent, high.get() != 0), newintracomm)
}

/// A communicator that the program may free.
pub(super) fn freeable(comm: CommArg) -> Result<Arc<Comm>> {
    if let Some(predefined) = comm::find(comm.get()).filter(|_| COMMS.find(comm.get()).is_none()) {
        return Err(error!(MPI_ERR_COMM, "{} is predefined, and cannot be freed", comm.name())
            .on(&predefined));
    }
    Ok(Arc::clone(&*COMMS.get(comm)?))
}

pub fn comm_free(comm: Out<MPI_Comm>) -> Result {
    let (held, handle) = (freeable(comm.get())?, comm.get().get());
    extras(&held).attributes.clear(handle).map_err(|error| error.on(&held))?;
    drop(held);
    comm::release(handle);
    comm.put(MPI_COMM_NULL)
}

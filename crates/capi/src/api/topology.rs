//! What the three kinds of virtual topology share.

use muster_engine::coll::topology::Topology;
use muster_engine::{Comm, Group};

use super::prelude::*;
use crate::object::comm::{self, Placement, extras};

pub(super) type Ints = Arg<*const c_int>;
pub(super) type IntsOut = Arg<*mut c_int>;

pub fn topo_test(comm: CommArg, status: Out<c_int>) -> Result {
    let comm = comm::local(comm)?;
    status.put(match extras(&comm).placement.get().map(|placement| &placement.topology) {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}

/// Calls `act` with the topology and this process's rank. It gives `None` unless that is a `kind`.
pub(super) fn with_topology<R>(
    handle: CommArg,
    kind: &str,
    act: impl FnOnce(&Topology, usize) -> Option<Result<R>>,
) -> Result<R> {
    let (comm, name) = (comm::local(handle)?, handle.name());
    let result = extras(&comm).placement.get().and_then(|it| act(&it.topology, comm.rank()));
    result.unwrap_or_else(|| Err(error!(MPI_ERR_TOPOLOGY, "{name} has no {kind} topology")))
}

/// Makes a communicator of `group` that has `topology`.
pub(super) fn give(
    parent: &Comm,
    group: &Group,
    topology: Topology,
    newcomm: Out<MPI_Comm>,
) -> Result {
    let made = engine().block_on(engine().create(parent, group))?;
    let handle = comm::adopt(made.clone(), parent)?;
    if let Some(made) = made {
        let neighbors = topology.neighbors(made.rank());
        extras(&made).placement.get_or_init(|| Placement { topology, neighbors }.into());
    }
    newcomm.put(handle)
}

fn check_fits(nodes: usize, comm: &Comm) -> Result {
    let size = comm.size();
    ensure!(nodes <= size, MPI_ERR_ARG, "the topology needs {nodes} ranks, but there are {size}");
    Ok(())
}

/// As [`give`], for the first `nodes` ranks.
pub(super) fn create_on_first(
    nodes: usize,
    parent: &Comm,
    topology: Topology,
    newcomm: Out<MPI_Comm>,
) -> Result {
    check_fits(nodes, parent)?;
    give(parent, &parent.group().include(0..nodes as i64)?, topology, newcomm)
}

/// The rank that [`create_on_first`] would give.
pub(super) fn map_to_first(nodes: usize, comm: &Comm, newrank: Out<c_int>) -> Result {
    check_fits(nodes, comm)?;
    newrank.put_or_undefined((comm.rank() < nodes).then_some(comm.rank() as i64))
}

/// Writes as many of the `values` as there is `room` for.
pub(super) fn fill(
    room: Arg<c_int>,
    out: IntsOut,
    values: impl ExactSizeIterator<Item = usize>,
) -> Result {
    let out = out.array(values.len().min(room.natural(MPI_ERR_ARG)?))?;
    (0..out.0.len()).zip(values).for_each(|(index, value)| out.set(index, value as c_int));
    Ok(())
}

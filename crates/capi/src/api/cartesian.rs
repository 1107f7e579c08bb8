//! Cartesian topologies.

use muster_engine::coll::topology::{Cartesian, Dimension, Topology};

use super::prelude::*;
use super::topology::{Ints, IntsOut, create_on_first, fill, give, map_to_first, with_topology};
use crate::check;
use crate::object::comm;

fn grid(ndims: Arg<c_int>, dims: Ints, periods: Ints) -> Result<Cartesian> {
    let len = ndims.natural(MPI_ERR_DIMS)?;
    let dimension = |(size, period): (Arg<c_int>, Arg<c_int>)| {
        let (name, size) = (size.name(), size.get());
        ensure!(size > 0, MPI_ERR_DIMS, "{name} is {size}, but must be positive");
        Ok(Dimension { size: size as usize, periodic: period.get() != 0 })
    };
    let dimensions = dims.array(len)?.iter().zip(periods.array(len)?.iter()).map(dimension);
    dimensions.collect::<Result<_>>().map(Cartesian)
}

/// Calls `act` with a communicator's grid and this process's rank.
fn with_grid<R>(comm: CommArg, act: impl FnOnce(&Cartesian, usize) -> Result<R>) -> Result<R> {
    with_topology(comm, "Cartesian", |topology, rank| match topology {
        Topology::Cartesian(grid) => Some(act(grid, rank)),
        _ => None,
    })
}

pub fn cart_create(
    comm_old: CommArg,
    ndims: Arg<c_int>,
    dims: Ints,
    periods: Ints,
    _reorder: Arg<c_int>,
    comm_cart: Out<MPI_Comm>,
) -> Result {
    comm_cart.set(MPI_COMM_NULL);
    let (parent, grid) = (comm::intra(comm_old)?, grid(ndims, dims, periods)?);
    create_on_first(grid.size(), &parent, Topology::Cartesian(grid), comm_cart)
}

pub fn cart_map(
    comm: CommArg,
    ndims: Arg<c_int>,
    dims: Ints,
    periods: Ints,
    newrank: Out<c_int>,
) -> Result {
    let comm = comm::intra(comm)?;
    // As in MPICH, a grid with no room is no error here.
    if dims.array(ndims.natural(MPI_ERR_DIMS)?)?.iter().map(Arg::get).min() == Some(0) {
        return newrank.put(MPI_UNDEFINED);
    }
    map_to_first(grid(ndims, dims, periods)?.size(), &comm, newrank)
}

pub fn cart_sub(comm: CommArg, remain_dims: Ints, newcomm: Out<MPI_Comm>) -> Result {
    newcomm.set(MPI_COMM_NULL);
    let parent = comm::hold(comm)?;
    let (sub, members) = with_grid(comm, |grid, rank| {
        let remain = remain_dims.array(grid.0.len())?.iter().map(|flag| flag.get() != 0);
        Ok(grid.sub(rank, &Vec::from_iter(remain)))
    })?;
    let group = parent.group().include(members.into_iter().map(|rank| rank as i64))?;
    give(&parent, &group, Topology::Cartesian(sub), newcomm)
}

pub fn cartdim_get(comm: CommArg, ndims: Out<c_int>) -> Result {
    with_grid(comm, |grid, _| ndims.put(grid.0.len() as c_int))
}

fn check_room(maxdims: Arg<c_int>, grid: &Cartesian) -> Result {
    let (room, needed) = (maxdims.natural(MPI_ERR_ARG)?, grid.0.len());
    ensure!(room >= needed, MPI_ERR_ARG, "maxdims is {room}, but there are {needed} dimensions");
    Ok(())
}

pub fn cart_get(
    comm: CommArg,
    maxdims: Arg<c_int>,
    dims: IntsOut,
    periods: IntsOut,
    coords: IntsOut,
) -> Result {
    with_grid(comm, |grid, rank| {
        check_room(maxdims, grid)?;
        fill(maxdims, dims, grid.0.iter().map(|dimension| dimension.size))?;
        fill(maxdims, periods, grid.0.iter().map(|dimension| dimension.periodic.into()))?;
        fill(maxdims, coords, grid.coordinates(rank).into_iter())
    })
}

pub fn cart_coords(
    comm: CommArg,
    rank: Arg<c_int>,
    maxdims: Arg<c_int>,
    coords: IntsOut,
) -> Result {
    with_grid(comm, |grid, _| {
        let rank = check::rank(rank, comm::local(comm)?.group(), MPI_ERR_RANK)?;
        check_room(maxdims, grid)?;
        fill(maxdims, coords, grid.coordinates(rank).into_iter())
    })
}

pub fn cart_rank(comm: CommArg, coords: Ints, rank: Out<c_int>) -> Result {
    let wrap = |(at, dimension): (Arg<c_int>, &Dimension)| {
        let (name, at, size) = (at.name(), at.get(), dimension.size);
        dimension.wrap(at.into()).ok_or_else(|| {
            error!(
                MPI_ERR_ARG,
                "{name} is {at}, outside a dimension of {size} that is not periodic"
            )
        })
    };
    with_grid(comm, |grid, _| {
        let coordinates = coords.array(grid.0.len())?.iter().zip(&grid.0).map(wrap);
        rank.put(grid.rank(&coordinates.collect::<Result<Vec<_>>>()?) as c_int)
    })
}

pub fn cart_shift(
    comm: CommArg,
    direction: Arg<c_int>,
    disp: Arg<c_int>,
    rank_source: Out<c_int>,
    rank_dest: Out<c_int>,
) -> Result {
    with_grid(comm, |grid, rank| {
        let (axis, count) = (direction.natural(MPI_ERR_ARG)?, grid.0.len());
        ensure!(axis < count, MPI_ERR_ARG, "direction is {axis}, but there are {count} dimensions");
        let shifted =
            |steps| grid.shifted(rank, axis, steps).map_or(MPI_PROC_NULL, |it| it as c_int);
        rank_source.set(shifted(-i64::from(disp.get())));
        rank_dest.put(shifted(disp.get().into()))
    })
}

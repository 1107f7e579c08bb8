//! The buffers of collectives that have a block for each of some `peers`.

use muster_engine::{Blocks, Buffer};

use super::prelude::*;
use crate::memory::Base;
use crate::object::datatype;

pub type Types = Arg<*const MPI_Datatype>;

/// A block of `count` items for each peer.
#[inline]
pub fn equal(base: Base, count: Count, datatype: TypeArg, peers: usize) -> Result<Blocks> {
    let (each, map) = (count.natural(MPI_ERR_COUNT)?, datatype::committed(datatype)?);
    let total = total(each.checked_mul(peers), count.name())?;
    Ok(Blocks::Equal { all: base.items(0, total, &map)?, each })
}

/// The items of all blocks. Those of an empty datatype can overflow though their bytes do not.
#[inline]
pub fn total(sum: Option<usize>, name: impl std::fmt::Display) -> Result<usize> {
    sum.ok_or_else(|| error!(MPI_ERR_COUNT, "{name}: the sum over all ranks overflows"))
}

/// The blocks of a `v` form, whose displacements count items.
pub fn varying(
    base: Base,
    counts: Arg<*const impl Int>,
    displs: Arg<*const impl Int>,
    datatype: TypeArg,
    peers: usize,
) -> Result<Blocks> {
    let map = datatype::committed(datatype)?;
    let blocks =
        counts.array(peers)?.iter().zip(displs.array(peers)?.iter()).map(|(count, displ)| {
            let offset = map.extent().wrapping_mul(displ.widen().get() as isize);
            base.items(offset, count.natural(MPI_ERR_COUNT)?, &map)
        });
    blocks.collect::<Result<_>>().map(Blocks::Varying)
}

/// The blocks of a `w` form, whose displacements count bytes. An empty one needs no datatype.
pub fn mixed(
    base: Base,
    counts: Arg<*const impl Int>,
    displs: Arg<*const impl Int>,
    types: Types,
    peers: usize,
) -> Result<Blocks> {
    let (counts, displs, types) = (counts.array(peers)?, displs.array(peers)?, types.array(peers)?);
    let blocks = (0..peers).map(|peer| match counts.get(peer).natural(MPI_ERR_COUNT)? {
        0 => Ok(Buffer::empty()),
        count => base.items(
            displs.get(peer).widen().get() as isize,
            count,
            &*datatype::committed(types.get(peer))?,
        ),
    });
    blocks.collect::<Result<_>>().map(Blocks::Varying)
}
